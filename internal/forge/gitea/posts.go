package gitea

import (
	"context"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/sluice-ci/sluice/internal/forge"
)

// Posts implements forge.Issues.
func (c *Client) Posts(ctx context.Context, since time.Time) ([]forge.Post, error) {
	since = since.UTC()
	opened, err := list(func(page sdk.ListOptions) ([]*sdk.Issue, *sdk.Response, error) {
		return c.api(ctx).ListRepoIssues(c.owner, c.name, sdk.ListIssueOption{State: sdk.StateAll, Since: since, ListOptions: page})
	}, func(i *sdk.Issue) (forge.Post, bool) {
		return forge.Post{By: person(i.Poster), At: i.Created.UTC(), Body: i.Body}, !i.Created.Before(since)
	})
	if err != nil {
		return nil, err
	}
	comments, err := list(func(page sdk.ListOptions) ([]*sdk.Comment, *sdk.Response, error) {
		return c.api(ctx).ListRepoIssueComments(c.owner, c.name, sdk.ListIssueCommentOptions{Since: since, ListOptions: page})
	}, func(m *sdk.Comment) (forge.Post, bool) {
		return forge.Post{By: person(m.Poster), At: m.Created.UTC(), Body: m.Body}, !m.Created.Before(since)
	})
	return append(opened, comments...), err
}
