package gitea

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/policy"
)

var _ forge.Settings = (*Client)(nil)

// fields are the settings that a request changes. Gitea keeps the others.
type fields map[string]any

func (c *Client) send(ctx context.Context, method, path string, body fields) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, method, c.server+apiPath+"/repos/"+c.owner+"/"+c.name+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// Admin implements forge.Settings.
func (c *Client) Admin(ctx context.Context) (bool, error) {
	r, _, err := get[struct{ Permissions sdk.Permission }](ctx, c, "")
	return r.Permissions.Admin, err
}

// Login implements forge.Settings.
func (c *Client) Login(ctx context.Context, id int64) (string, error) {
	users, _, err := c.api(ctx).SearchUsers(sdk.SearchUsersOption{UID: id})
	if err != nil {
		return "", err
	}
	if len(users) != 1 || person(users[0]).ID != id {
		return "", forge.ErrNotFound
	}
	return users[0].UserName, nil
}

// LastPusher implements forge.Settings, from the latest pages of the repository's feed.
func (c *Client) LastPusher(ctx context.Context, branch string) (policy.Person, error) {
	for page := 1; page <= 5; page++ {
		feed, _, err := get[[]struct {
			Kind string    `json:"op_type"`
			Ref  string    `json:"ref_name"`
			By   *sdk.User `json:"act_user"`
		}](ctx, c, fmt.Sprintf("/activities/feeds?page=%d&limit=%d", page, pageSize))
		if err != nil || len(feed) == 0 {
			return policy.Person{}, err
		}
		for _, entry := range feed {
			if entry.Kind == "commit_repo" && strings.TrimPrefix(entry.Ref, "refs/heads/") == branch {
				return person(entry.By), nil
			}
		}
	}
	return policy.Person{}, nil
}

// EnvironmentRefs implements forge.Vault. Gitea has no environments.
func (*Client) EnvironmentRefs(context.Context, string) ([]string, error) {
	return nil, forge.ErrUnsupported
}

// RestrictEnvironment implements forge.Vault.
func (*Client) RestrictEnvironment(context.Context, string, string) error {
	return forge.ErrUnsupported
}

// Secrets implements forge.Vault. It cannot see those of the repository's owner.
func (c *Client) Secrets(ctx context.Context, environment string) ([]string, error) {
	if environment != "" {
		return nil, forge.ErrUnsupported
	}
	return list(func(o sdk.ListOptions) ([]*sdk.Secret, *sdk.Response, error) {
		return c.api(ctx).ListRepoActionSecret(c.owner, c.name, sdk.ListRepoActionSecretOption{ListOptions: o})
	}, func(s *sdk.Secret) (string, bool) { return strings.ToUpper(s.Name), true })
}

// SetSecret implements forge.Vault.
func (c *Client) SetSecret(ctx context.Context, environment, name, value string) error {
	if environment != "" {
		return forge.ErrUnsupported
	}
	return c.send(ctx, http.MethodPut, "/actions/secrets/"+name, fields{"data": value})
}

// WorkflowState implements forge.Switches.
func (c *Client) WorkflowState(ctx context.Context, file string) (string, error) {
	r, _, err := get[struct {
		Actions bool `json:"has_actions"`
	}](ctx, c, "")
	if err != nil || !r.Actions {
		return "disabled_with_actions", err
	}
	workflow, _, err := get[struct{ State string }](ctx, c, "/actions/workflows/"+file)
	return workflow.State, err
}

// ActionsMayOpenPulls implements forge.Switches. The runner's own account may.
func (*Client) ActionsMayOpenPulls(context.Context) (bool, error) { return true, nil }

// EnableIssues implements forge.Switches.
func (c *Client) EnableIssues(ctx context.Context) error {
	return c.send(ctx, http.MethodPatch, "", fields{"has_issues": true})
}

// DisableManualMerge implements forge.Switches.
func (c *Client) DisableManualMerge(ctx context.Context) error {
	// Without the first, Gitea passes over the other two.
	return c.send(ctx, http.MethodPatch, "", fields{"has_pull_requests": true, "allow_manual_merge": false, "autodetect_manual_merge": false})
}
