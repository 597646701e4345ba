package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/policy"
)

// Pulls lists every pull request, oldest first.
func (f *Forge) Pulls() []forge.Pull {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.pullsWhere(func(*forge.Pull) bool { return true })
}

func (f *Forge) pullsWhere(keep func(*forge.Pull) bool) (pulls []forge.Pull) {
	for _, p := range f.pulls {
		if head := f.repo.Git.Branch(p.Branch); p.Open && head != "" {
			p.Head = head
		}
		if keep(p) {
			pulls = append(pulls, *p)
		}
	}
	return pulls
}

func (f *Forge) editPull(number int, edit func(*forge.Pull)) error {
	i := slices.IndexFunc(f.pulls, func(p *forge.Pull) bool { return p.Number == number })
	if i < 0 {
		return forge.ErrNotFound
	}
	edit(f.pulls[i])
	return nil
}

func (f *Forge) merged(number int, commit string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.repo.check(f.editPull(number, func(p *forge.Pull) {
		p.Open, p.Merged, p.MergeCommit, p.MergedAt, p.MergedBy = false, true, commit, f.now(), Bo
	}))
}

func (c *client) Pull(ctx context.Context, number int) (forge.Pull, error) {
	return ask(ctx, c, Call{Op: "Pull"}, func() (forge.Pull, error) {
		if found := c.pullsWhere(func(p *forge.Pull) bool { return p.Number == number }); len(found) > 0 {
			return found[0], nil
		}
		return forge.Pull{}, forge.ErrNotFound
	})
}

func (c *client) OpenPulls(ctx context.Context) ([]forge.Pull, error) {
	return ask(ctx, c, Call{Op: "OpenPulls"}, func() ([]forge.Pull, error) {
		return c.pullsWhere(func(p *forge.Pull) bool { return p.Open }), nil
	})
}

func (c *client) MergedPulls(ctx context.Context, commit string) ([]forge.Pull, error) {
	return ask(ctx, c, Call{Op: "MergedPulls"}, func() ([]forge.Pull, error) {
		return c.pullsWhere(func(p *forge.Pull) bool { return p.MergeCommit == commit }), nil
	})
}

func (c *client) CreatePull(ctx context.Context, head, base, title, body string) (forge.Pull, error) {
	return ask(ctx, c, Call{Op: "CreatePull"}, func() (forge.Pull, error) {
		c.serial++
		p := &forge.Pull{Number: c.serial, URL: fmt.Sprintf("%s/pull/%d", webURL, c.serial), Title: title, Body: body,
			Author: c.self, Open: true, Base: base, Branch: head, Head: c.repo.Git.Branch(head)}
		c.pulls = append(c.pulls, p)
		return *p, nil
	})
}

func (c *client) EditPull(ctx context.Context, number int, title, body string) error {
	return c.tell(ctx, "EditPull", func() error { return c.editPull(number, func(p *forge.Pull) { p.Title, p.Body = title, body }) })
}

func (c *client) Reviews(ctx context.Context, _ int) ([]policy.Review, error) {
	return nil, c.tell(ctx, "Reviews", func() error { return nil })
}

func (c *client) LastForcePush(ctx context.Context, _ int) (time.Time, error) {
	return time.Time{}, c.tell(ctx, "LastForcePush", func() error { return nil })
}

func (c *client) BranchPull(ctx context.Context, head, base string) (forge.Pull, error) {
	return ask(ctx, c, Call{Op: "BranchPull"}, func() (forge.Pull, error) {
		if found := c.pullsWhere(func(p *forge.Pull) bool { return p.Branch == head && p.Base == base }); len(found) > 0 {
			return found[len(found)-1], nil
		}
		return forge.Pull{}, nil
	})
}
