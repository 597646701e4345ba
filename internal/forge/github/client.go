// Package github adapts GitHub and GitHub Enterprise to package forge.
package github

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/forge/rest"
	"github.com/sluice-ci/sluice/policy"
)

const pageSize = 100

// A Client reaches one repository. It is safe for concurrent use.
type Client struct {
	http        *http.Client
	base        *url.URL
	owner, name string
}

var _ forge.Client = (*Client)(nil)

// New returns a client for repo, "owner/name". It makes no request.
func New(apiURL, repo, token string) (*Client, error) {
	owner, name, err := forge.SplitRepo(repo)
	if err != nil {
		return nil, err
	}
	client, base, err := rest.NewClient(apiURL, "Bearer", token)
	if err != nil {
		return nil, err
	}
	base.Path += "/"
	return &Client{http: client, base: base, owner: owner, name: name}, nil
}

// api is new for each call: one that had seen the quota run out would refuse the
// next call by itself, where rest would wait for the reset.
func (c *Client) api() *gh.Client {
	api := gh.NewClient(c.http)
	api.BaseURL = c.base
	return api
}

// list reads every page, and keeps the entries that convert accepts.
func list[From, To any](fetch func(gh.ListOptions) ([]From, *gh.Response, error), convert func(From) (To, bool)) ([]To, error) {
	return rest.Pages(func(page int) ([]To, bool, error) {
		entries, resp, err := fetch(gh.ListOptions{Page: page, PerPage: pageSize})
		if err != nil {
			return nil, false, err
		}
		var kept []To
		for _, entry := range entries {
			if to, ok := convert(entry); ok {
				kept = append(kept, to)
			}
		}
		return kept, hasNext(resp), nil
	})
}

func hasNext(resp *gh.Response) bool {
	return strings.Contains(strings.Join(resp.Header.Values("Link"), ","), `rel="next"`)
}

// Repo implements forge.Repos.
func (c *Client) Repo(ctx context.Context) (forge.Repo, error) {
	r, resp, err := c.api().Repositories.Get(ctx, c.owner, c.name)
	if err != nil {
		return forge.Repo{}, err
	}
	if r.GetID() == 0 || r.Private == nil {
		return forge.Repo{}, errors.New("the forge's answer does not describe a repository")
	}
	return forge.Repo{
		ID: r.GetID(), Name: r.GetFullName(), URL: r.GetHTMLURL(), DefaultBranch: r.GetDefaultBranch(),
		Private: r.GetPrivate(), HasIssues: r.GetHasIssues(), Clock: rest.Clock(resp.Response),
	}, nil
}

// Self implements forge.Repos.
func (c *Client) Self(ctx context.Context) (policy.Person, error) {
	user, _, err := c.api().Users.Get(ctx, "")
	// An app's token, as Actions' is, may not ask who it is.
	if errors.Is(err, forge.ErrForbidden) && strings.Contains(err.Error(), "not accessible by integration") {
		return policy.Person{Login: "github-actions[bot]", Bot: true}, nil
	}
	return person(user), err
}

// person gives ID 0 for a deleted account, which comes as null.
func person(u *gh.User) policy.Person {
	return policy.Person{ID: u.GetID(), Login: u.GetLogin(), Bot: u.GetType() == "Bot"}
}
