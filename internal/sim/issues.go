package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
)

type issue struct {
	forge.Issue
	updated time.Time
}

// Issues lists every issue, open or closed, oldest first.
func (f *Forge) Issues() []forge.Issue {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.issuesWhere(func(*issue) bool { return true })
}

func (f *Forge) issuesWhere(keep func(*issue) bool) (issues []forge.Issue) {
	for _, i := range f.issues {
		if keep(i) {
			issues = append(issues, i.Issue)
		}
	}
	return issues
}

func (f *Forge) editIssue(number int, edit func(*issue)) error {
	i := slices.IndexFunc(f.issues, func(i *issue) bool { return i.Number == number })
	if i < 0 {
		return forge.ErrNotFound
	}
	f.issues[i].updated = f.now()
	edit(f.issues[i])
	return nil
}

func (c *client) Issue(ctx context.Context, number int) (forge.Issue, error) {
	return ask(ctx, c, Call{Op: "Issue"}, func() (forge.Issue, error) {
		if found := c.issuesWhere(func(i *issue) bool { return i.Number == number }); len(found) > 0 {
			return found[0], nil
		}
		return forge.Issue{}, forge.ErrNotFound
	})
}

func (c *client) OpenIssues(ctx context.Context, label string) ([]forge.Issue, error) {
	return ask(ctx, c, Call{"OpenIssues", label}, func() ([]forge.Issue, error) {
		return c.issuesWhere(func(i *issue) bool { return i.Open && i.HasLabel(label) }), nil
	})
}

func (c *client) ClosedIssues(ctx context.Context, label string) ([]forge.Issue, error) {
	return ask(ctx, c, Call{"ClosedIssues", label}, func() ([]forge.Issue, error) {
		return c.issuesWhere(func(i *issue) bool { return !i.Open && i.HasLabel(label) }), nil
	})
}

func (c *client) RecentIssues(ctx context.Context, since time.Time) ([]forge.Issue, error) {
	return ask(ctx, c, Call{Op: "RecentIssues"}, func() ([]forge.Issue, error) {
		return c.issuesWhere(func(i *issue) bool { return !i.updated.Before(since) }), nil
	})
}

func (c *client) CreateIssue(ctx context.Context, title, body string, labels ...string) (forge.Issue, error) {
	return ask(ctx, c, Call{Op: "CreateIssue"}, func() (forge.Issue, error) {
		c.serial++
		created := forge.Issue{Number: c.serial, URL: fmt.Sprintf("%s/issues/%d", webURL, c.serial), Title: title, Body: body,
			Author: c.self, Labels: labels, Open: true, CreatedAt: c.now()}
		c.issues = append(c.issues, &issue{created, c.now()})
		return created, nil
	})
}

func (c *client) EditIssue(ctx context.Context, number int, title, body string) error {
	return c.tell(ctx, "EditIssue", func() error { return c.editIssue(number, func(i *issue) { i.Title, i.Body = title, body }) })
}

// SetIssueOpen takes a pull request's number too.
func (c *client) SetIssueOpen(ctx context.Context, number int, open bool) error {
	return c.tell(ctx, "SetIssueOpen", func() error {
		if c.editPull(number, func(p *forge.Pull) { p.Open = open }) == nil {
			return nil
		}
		return c.editIssue(number, func(i *issue) {
			if i.Open, i.ClosedAt = open, (time.Time{}); !open {
				i.ClosedAt = c.now()
			}
		})
	})
}

func (c *client) Comments(ctx context.Context, number int) ([]forge.Comment, error) {
	return ask(ctx, c, Call{Op: "Comments"}, func() ([]forge.Comment, error) { return slices.Clone(c.threads[number]), nil })
}

func (c *client) CreateComment(ctx context.Context, number int, body string) error {
	return c.tell(ctx, "CreateComment", func() error {
		id := int64(number)<<20 + int64(len(c.threads[number]))
		c.threads[number] = append(c.threads[number], forge.Comment{ID: id, Author: c.self, Body: body})
		c.posts = append(c.posts, forge.Post{By: c.self, At: c.now(), Body: body})
		return nil
	})
}

func (c *client) EditComment(ctx context.Context, id int64, body string) error {
	return c.tell(ctx, "EditComment", func() error {
		for _, thread := range c.threads {
			if i := slices.IndexFunc(thread, func(c forge.Comment) bool { return c.ID == id }); i >= 0 {
				thread[i].Body = body
				return nil
			}
		}
		return forge.ErrNotFound
	})
}
