package github

import (
	"context"
	"time"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice-ci/sluice/internal/forge"
)

// Posts implements forge.Issues.
func (c *Client) Posts(ctx context.Context, since time.Time) ([]forge.Post, error) {
	since = since.UTC()
	opened, err := list(func(page gh.ListOptions) ([]*gh.Issue, *gh.Response, error) {
		return c.api().Issues.ListByRepo(ctx, c.owner, c.name, &gh.IssueListByRepoOptions{State: "all", Since: since, ListOptions: page})
	}, func(i *gh.Issue) (forge.Post, bool) {
		return forge.Post{By: person(i.GetUser()), At: i.GetCreatedAt().UTC(), Body: i.GetBody()}, !i.GetCreatedAt().Before(since)
	})
	if err != nil {
		return nil, err
	}
	comments, err := list(func(page gh.ListOptions) ([]*gh.IssueComment, *gh.Response, error) {
		return c.api().Issues.ListComments(ctx, c.owner, c.name, 0, &gh.IssueListCommentsOptions{Since: &since, ListOptions: page})
	}, func(m *gh.IssueComment) (forge.Post, bool) {
		return forge.Post{By: person(m.GetUser()), At: m.GetCreatedAt().UTC(), Body: m.GetBody()}, !m.GetCreatedAt().Before(since)
	})
	return append(opened, comments...), err
}
