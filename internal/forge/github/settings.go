package github

import (
	"context"
	"net/http"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/policy"
)

var _ forge.Settings = (*Client)(nil)

// send calls a path below the repository's, where the library lacks or mistypes
// fields. Body and answer may be nil.
func (c *Client) send(ctx context.Context, method, path string, body, answer any) (*gh.Response, error) {
	req, err := c.api().NewRequest(method, "repos/"+c.owner+"/"+c.name+path, body)
	if err != nil {
		return nil, err
	}
	return c.api().Do(ctx, req, answer)
}

// Admin implements forge.Settings.
func (c *Client) Admin(ctx context.Context) (bool, error) {
	r, _, err := c.api().Repositories.Get(ctx, c.owner, c.name)
	return r.GetPermissions()["admin"], err
}

// Login implements forge.Settings.
func (c *Client) Login(ctx context.Context, id int64) (string, error) {
	user, _, err := c.api().Users.GetByID(ctx, id)
	return user.GetLogin(), err
}

// LastPusher implements forge.Settings.
func (c *Client) LastPusher(ctx context.Context, branch string) (policy.Person, error) {
	updates, err := c.Updates(ctx, branch, func(forge.Update) bool { return true })
	if len(updates) == 0 {
		return policy.Person{}, err
	}
	return updates[0].By, err
}

// WorkflowState implements forge.Switches.
func (c *Client) WorkflowState(ctx context.Context, file string) (string, error) {
	workflow, _, err := c.api().Actions.GetWorkflowByFileName(ctx, c.owner, c.name, file)
	return workflow.GetState(), err
}

// ActionsMayOpenPulls implements forge.Switches.
func (c *Client) ActionsMayOpenPulls(ctx context.Context) (bool, error) {
	rights, _, err := c.api().Repositories.GetDefaultWorkflowPermissions(ctx, c.owner, c.name)
	return rights.GetCanApprovePullRequestReviews(), err
}

// EnableIssues implements forge.Switches.
func (c *Client) EnableIssues(ctx context.Context) error {
	_, err := c.send(ctx, http.MethodPatch, "", map[string]bool{"has_issues": true}, nil)
	return err
}

// DisableManualMerge implements forge.Switches. GitHub has no such way to merge.
func (*Client) DisableManualMerge(context.Context) error { return forge.ErrUnsupported }
