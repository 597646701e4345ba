package sim

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
)

// Posts leaves out pull requests, whose times this forge does not keep.
func (c *client) Posts(ctx context.Context, since time.Time) ([]forge.Post, error) {
	return ask(ctx, c, Call{Op: "Posts"}, func() ([]forge.Post, error) {
		posts := slices.Clone(c.posts)
		for _, i := range c.issues {
			posts = append(posts, forge.Post{By: i.Author, At: i.CreatedAt, Body: i.Body})
		}
		return slices.DeleteFunc(posts, func(p forge.Post) bool { return p.At.Before(since) }), nil
	})
}
