package gitea

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/forge/rest"
)

// Issue implements forge.Issues.
func (c *Client) Issue(ctx context.Context, number int) (forge.Issue, error) {
	i, _, err := c.api(ctx).GetIssue(c.owner, c.name, int64(number))
	if err != nil {
		return forge.Issue{}, err
	}
	if i.PullRequest != nil {
		return forge.Issue{}, fmt.Errorf("%w: #%d is a pull request, not an issue", forge.ErrNotFound, number)
	}
	return issue(i), nil
}

// OpenIssues implements forge.Issues. It does not use Gitea's filter, which lets
// everything through for an unknown label, and nothing where two labels share a
// name: that would hide a halt.
func (c *Client) OpenIssues(ctx context.Context, label string) ([]forge.Issue, error) {
	open, err := c.issues(ctx, sdk.ListIssueOption{State: sdk.StateOpen})
	return slices.DeleteFunc(open, func(i forge.Issue) bool { return !i.HasLabel(label) }), err
}

// ClosedIssues implements forge.Issues, as OpenIssues does.
func (c *Client) ClosedIssues(ctx context.Context, label string) ([]forge.Issue, error) {
	closed, err := c.issues(ctx, sdk.ListIssueOption{State: sdk.StateClosed})
	return slices.DeleteFunc(closed, func(i forge.Issue) bool { return !i.HasLabel(label) }), err
}

// RecentIssues implements forge.Issues.
func (c *Client) RecentIssues(ctx context.Context, since time.Time) ([]forge.Issue, error) {
	return c.issues(ctx, sdk.ListIssueOption{State: sdk.StateAll, Since: since.UTC()})
}

func (c *Client) issues(ctx context.Context, filter sdk.ListIssueOption) ([]forge.Issue, error) {
	filter.Type = sdk.IssueTypeIssue
	return list(func(page sdk.ListOptions) ([]*sdk.Issue, *sdk.Response, error) {
		filter.ListOptions = page
		return c.api(ctx).ListRepoIssues(c.owner, c.name, filter)
	}, func(i *sdk.Issue) (forge.Issue, bool) { return issue(i), i.PullRequest == nil })
}

// CreateIssue implements forge.Issues.
func (c *Client) CreateIssue(ctx context.Context, title, body string, labels ...string) (forge.Issue, error) {
	return c.create(ctx, title, body, labels, false)
}

// CreateClosedIssue is CreateIssue for one that is closed in the same call, which GitHub does not offer.
func (c *Client) CreateClosedIssue(ctx context.Context, title, body string, labels ...string) (forge.Issue, error) {
	return c.create(ctx, title, body, labels, true)
}

func (c *Client) create(ctx context.Context, title, body string, labels []string, closed bool) (forge.Issue, error) {
	ids, err := c.labelIDs(ctx, labels)
	if err != nil {
		return forge.Issue{}, err
	}
	i, _, err := c.api(ctx).CreateIssue(c.owner, c.name, sdk.CreateIssueOption{Title: rest.Title(title), Body: rest.Body(body), Labels: ids, Closed: closed})
	if err != nil {
		return forge.Issue{}, err
	}
	made := issue(i)
	return made, rest.CheckLabels(made, labels)
}

// labelIDs makes the labels that are missing, and leaves out those that it may not make.
func (c *Client) labelIDs(ctx context.Context, names []string) ([]int64, error) {
	if len(names) == 0 {
		return nil, nil
	}
	known, err := list(func(page sdk.ListOptions) ([]*sdk.Label, *sdk.Response, error) {
		return c.api(ctx).ListRepoLabels(c.owner, c.name, sdk.ListLabelsOptions{ListOptions: page})
	}, func(l *sdk.Label) (*sdk.Label, bool) { return l, true })
	if err != nil {
		return nil, err
	}
	var ids []int64
	for _, name := range names {
		if i := slices.IndexFunc(known, func(l *sdk.Label) bool { return strings.EqualFold(l.Name, name) }); i >= 0 {
			ids = append(ids, known[i].ID)
			continue
		}
		label, _, err := c.api(ctx).CreateLabel(c.owner, c.name, sdk.CreateLabelOption{Name: name, Color: "#ededed"})
		if errors.Is(err, forge.ErrForbidden) {
			continue
		}
		if err != nil {
			return nil, err
		}
		known, ids = append(known, label), append(ids, label.ID)
	}
	return ids, nil
}

// EditIssue implements forge.Issues.
func (c *Client) EditIssue(ctx context.Context, number int, title, body string) error {
	_, _, err := c.api(ctx).EditIssue(c.owner, c.name, int64(number), sdk.EditIssueOption{Title: rest.Title(title), Body: new(rest.Body(body))})
	return err
}

// SetIssueOpen implements forge.Issues.
func (c *Client) SetIssueOpen(ctx context.Context, number int, open bool) error {
	state := sdk.StateClosed
	if open {
		state = sdk.StateOpen
	}
	_, _, err := c.api(ctx).EditIssue(c.owner, c.name, int64(number), sdk.EditIssueOption{State: &state})
	return err
}

// Comments implements forge.Issues.
func (c *Client) Comments(ctx context.Context, number int) ([]forge.Comment, error) {
	return list(func(page sdk.ListOptions) ([]*sdk.Comment, *sdk.Response, error) {
		return c.api(ctx).ListIssueComments(c.owner, c.name, int64(number), sdk.ListIssueCommentOptions{ListOptions: page})
	}, func(m *sdk.Comment) (forge.Comment, bool) {
		return forge.Comment{ID: m.ID, Author: person(m.Poster), Body: m.Body}, true
	})
}

// CreateComment implements forge.Issues.
func (c *Client) CreateComment(ctx context.Context, number int, body string) error {
	_, _, err := c.api(ctx).CreateIssueComment(c.owner, c.name, int64(number), sdk.CreateIssueCommentOption{Body: rest.Body(body)})
	return err
}

// EditComment implements forge.Issues.
func (c *Client) EditComment(ctx context.Context, id int64, body string) error {
	_, _, err := c.api(ctx).EditIssueComment(c.owner, c.name, id, sdk.EditIssueCommentOption{Body: rest.Body(body)})
	return err
}

func issue(i *sdk.Issue) forge.Issue {
	out := forge.Issue{
		Number: int(i.Index), URL: i.HTMLURL, Title: i.Title, Body: i.Body, Author: person(i.Poster),
		Open: i.State == sdk.StateOpen, CreatedAt: i.Created.UTC(), ClosedAt: utc(i.Closed),
	}
	for _, label := range i.Labels {
		if label != nil {
			out.Labels = append(out.Labels, label.Name)
		}
	}
	return out
}
