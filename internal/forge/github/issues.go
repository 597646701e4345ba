package github

import (
	"context"
	"fmt"
	"time"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/forge/rest"
)

// Issue implements forge.Issues.
func (c *Client) Issue(ctx context.Context, number int) (forge.Issue, error) {
	i, _, err := c.api().Issues.Get(ctx, c.owner, c.name, number)
	if err != nil {
		return forge.Issue{}, err
	}
	if i.IsPullRequest() {
		return forge.Issue{}, fmt.Errorf("%w: #%d is a pull request, not an issue", forge.ErrNotFound, number)
	}
	return issue(i), nil
}

// OpenIssues implements forge.Issues.
func (c *Client) OpenIssues(ctx context.Context, label string) ([]forge.Issue, error) {
	return c.issues(ctx, gh.IssueListByRepoOptions{State: "open", Labels: []string{label}})
}

// ClosedIssues implements forge.Issues.
func (c *Client) ClosedIssues(ctx context.Context, label string) ([]forge.Issue, error) {
	return c.issues(ctx, gh.IssueListByRepoOptions{State: "closed", Labels: []string{label}})
}

// RecentIssues implements forge.Issues.
func (c *Client) RecentIssues(ctx context.Context, since time.Time) ([]forge.Issue, error) {
	return c.issues(ctx, gh.IssueListByRepoOptions{State: "all", Since: since.UTC()})
}

func (c *Client) issues(ctx context.Context, filter gh.IssueListByRepoOptions) ([]forge.Issue, error) {
	return list(func(page gh.ListOptions) ([]*gh.Issue, *gh.Response, error) {
		filter.ListOptions = page
		return c.api().Issues.ListByRepo(ctx, c.owner, c.name, &filter)
	}, func(i *gh.Issue) (forge.Issue, bool) { return issue(i), !i.IsPullRequest() })
}

// CreateIssue implements forge.Issues. GitHub makes the missing labels itself.
func (c *Client) CreateIssue(ctx context.Context, title, body string, labels ...string) (forge.Issue, error) {
	request := &gh.IssueRequest{Title: new(rest.Title(title)), Body: new(rest.Body(body))}
	if len(labels) > 0 {
		request.Labels = &labels
	}
	i, _, err := c.api().Issues.Create(ctx, c.owner, c.name, request)
	if err != nil {
		return forge.Issue{}, err
	}
	made := issue(i)
	return made, rest.CheckLabels(made, labels)
}

// EditIssue implements forge.Issues.
func (c *Client) EditIssue(ctx context.Context, number int, title, body string) error {
	_, _, err := c.api().Issues.Edit(ctx, c.owner, c.name, number, &gh.IssueRequest{Title: new(rest.Title(title)), Body: new(rest.Body(body))})
	return err
}

// SetIssueOpen implements forge.Issues.
func (c *Client) SetIssueOpen(ctx context.Context, number int, open bool) error {
	state := "closed"
	if open {
		state = "open"
	}
	_, _, err := c.api().Issues.Edit(ctx, c.owner, c.name, number, &gh.IssueRequest{State: &state})
	return err
}

// Comments implements forge.Issues.
func (c *Client) Comments(ctx context.Context, number int) ([]forge.Comment, error) {
	return list(func(page gh.ListOptions) ([]*gh.IssueComment, *gh.Response, error) {
		return c.api().Issues.ListComments(ctx, c.owner, c.name, number, &gh.IssueListCommentsOptions{ListOptions: page})
	}, func(m *gh.IssueComment) (forge.Comment, bool) {
		return forge.Comment{ID: m.GetID(), Author: person(m.GetUser()), Body: m.GetBody()}, true
	})
}

// CreateComment implements forge.Issues.
func (c *Client) CreateComment(ctx context.Context, number int, body string) error {
	_, _, err := c.api().Issues.CreateComment(ctx, c.owner, c.name, number, &gh.IssueComment{Body: new(rest.Body(body))})
	return err
}

// EditComment implements forge.Issues.
func (c *Client) EditComment(ctx context.Context, id int64, body string) error {
	_, _, err := c.api().Issues.EditComment(ctx, c.owner, c.name, id, &gh.IssueComment{Body: new(rest.Body(body))})
	return err
}

func issue(i *gh.Issue) forge.Issue {
	out := forge.Issue{
		Number: i.GetNumber(), URL: i.GetHTMLURL(), Title: i.GetTitle(), Body: i.GetBody(), Author: person(i.GetUser()),
		Open: i.GetState() == "open", CreatedAt: i.GetCreatedAt().UTC(), ClosedAt: i.GetClosedAt().UTC(),
	}
	for _, label := range i.Labels {
		out.Labels = append(out.Labels, label.GetName())
	}
	return out
}
