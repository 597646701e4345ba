// Package gitea adapts Gitea and Forgejo to package forge.
package gitea

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/forge/rest"
	"github.com/sluice-ci/sluice/policy"
)

const (
	apiPath   = "/api/v1"
	pageSize  = 50
	actionsID = -2 // the account behind Actions' token
)

// A Client reaches one repository. It is safe for concurrent use.
type Client struct {
	http        *http.Client
	server      string
	owner, name string
}

var _ forge.Client = (*Client)(nil)

// New returns a client for repo, "owner/name". It makes no request.
func New(apiURL, repo, token string) (*Client, error) {
	owner, name, err := forge.SplitRepo(repo)
	if err != nil {
		return nil, err
	}
	client, base, err := rest.NewClient(apiURL, "token", token)
	if err != nil {
		return nil, err
	}
	return &Client{http: client, server: strings.TrimSuffix(base.String(), apiPath), owner: owner, name: name}, nil
}

// api is new for each call, since the SDK keeps the context in its client.
func (c *Client) api(ctx context.Context) *sdk.Client {
	// Told to ignore the server's version, it asks for nothing and cannot fail.
	api, _ := sdk.NewClient(c.server, sdk.SetGiteaVersion(""), sdk.SetHTTPClient(c.http), sdk.SetContext(ctx))
	return api
}

// get reads a path below the repository's, where the SDK lacks or mistypes
// fields. It also returns the forge's time.
func get[T any](ctx context.Context, c *Client, path string) (answer T, clock time.Time, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server+apiPath+"/repos/"+c.owner+"/"+c.name+path, nil)
	if err != nil {
		return answer, clock, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return answer, clock, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&answer)
	return answer, rest.Clock(resp), err
}

// list reads every page, and keeps the entries that convert accepts. A short page
// is not the end: a server may have smaller pages, and leaves out entries, such
// as others' unfinished reviews, after it has counted them.
func list[From, To any](fetch func(sdk.ListOptions) ([]*From, *sdk.Response, error), convert func(*From) (To, bool)) ([]To, error) {
	longest := 1 // so the server's pages hold at least this many
	return rest.Pages(func(page int) ([]To, bool, error) {
		entries, resp, err := fetch(sdk.ListOptions{Page: page, PageSize: pageSize})
		if err != nil {
			return nil, false, err
		}
		var kept []To
		for _, entry := range entries {
			if entry == nil {
				return nil, false, errors.New("the forge could not describe an entry in its list")
			}
			if to, ok := convert(entry); ok {
				kept = append(kept, to)
			}
		}
		longest = max(longest, len(entries))
		more := len(entries) > 0
		if total, err := strconv.Atoi(resp.Header.Get("X-Total-Count")); err == nil {
			more = page*longest < total
		}
		return kept, more, nil
	})
}

// Repo implements forge.Repos.
func (c *Client) Repo(ctx context.Context) (forge.Repo, error) {
	r, clock, err := get[struct {
		sdk.Repository
		Claimed  *bool `json:"allow_manual_merge"`
		Detected *bool `json:"autodetect_manual_merge"`
	}](ctx, c, "")
	if err != nil {
		return forge.Repo{}, err
	}
	if r.ID == 0 {
		return forge.Repo{}, errors.New("the forge's answer does not describe a repository")
	}
	return forge.Repo{
		ID: r.ID, Name: r.FullName, URL: r.HTMLURL, DefaultBranch: r.DefaultBranch, Private: r.Private,
		HasIssues:   r.HasIssues && r.ExternalTracker == nil,
		ManualMerge: r.Claimed == nil || *r.Claimed || r.Detected == nil || *r.Detected,
		Clock:       clock,
	}, nil
}

// Self implements forge.Repos.
func (c *Client) Self(ctx context.Context) (policy.Person, error) {
	user, _, err := c.api(ctx).GetMyUserInfo()
	if err != nil {
		return policy.Person{}, err
	}
	return person(user), nil
}

func person(u *sdk.User) policy.Person {
	if u == nil {
		return policy.Person{}
	}
	return policy.Person{ID: u.ID, Login: u.UserName, Bot: u.ID == actionsID}
}

func utc(t *time.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.UTC()
}
