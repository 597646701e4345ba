package evidence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
)

// maxLag is how long after a merge GitHub may plausibly not know of it yet.
const maxLag = 5 * time.Minute

// awaitRecord asks GitHub's record of the branch, and asks again while that may
// only be lagging. It is forge.ErrUnsupported where there is no record.
func (t *trail) awaitRecord(ctx context.Context) (landing, error) {
	now := t.Repo.Clock
	if now.IsZero() {
		now = time.Now()
	}
	deadline := time.Now().Add(t.Wait)
	var update *forge.Update
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 8*time.Second) {
		var err error
		if update == nil {
			if update, err = t.update(ctx); err != nil {
				return landing{}, err
			}
		}
		happened := t.commits[0].Time
		if update != nil {
			if !update.Merge {
				return landing{}, pushedDirectly()
			}
			if found, err := t.pullOf(ctx, *update); err != nil || found.pull.Merged {
				return found, err
			}
			happened = update.At
		}
		left := time.Until(deadline)
		if left <= 0 || now.Sub(happened).Abs() > maxLag {
			return landing{}, &Refusal{Cause: "the forge does not show a merged pull request that brought it", Pending: true}
		}
		select {
		case <-ctx.Done():
			return landing{}, ctx.Err()
		case <-time.After(min(pause, left)):
		}
	}
}

// update returns the latest move of the branch onto the trail, or nil.
func (t *trail) update(ctx context.Context) (*forge.Update, error) {
	brought := func(u forge.Update) bool { return t.includes(u.After) && !t.includes(u.Before) }
	var earlier map[string]bool
	var walkErr error
	updates, err := t.Forge.Updates(ctx, t.Repo.DefaultBranch, func(u forge.Update) bool {
		if t.includes(u.After) {
			return brought(u)
		}
		// Either the branch has moved on, or the record has not caught up, and
		// then the rest of it is not worth the quota.
		if earlier == nil {
			earlier = map[string]bool{}
			walkErr = t.Git.Walk(ctx, t.commits[0].Hash, func(c git.Commit) (bool, error) {
				earlier[c.Hash] = true
				return len(earlier) <= maxSpan, nil
			})
		}
		return walkErr != nil || earlier[u.After]
	})
	if err := errors.Join(err, walkErr); err != nil {
		return nil, fmt.Errorf("read the record of branch %s: %w", t.Repo.DefaultBranch, err)
	}
	if i := slices.IndexFunc(updates, brought); i >= 0 {
		return &updates[i], nil
	}
	return nil, nil
}

// pullOf finds the pull request whose merge brought the bytes; a queue merges
// several in one update. It returns nothing while the forge names none.
func (t *trail) pullOf(ctx context.Context, u forge.Update) (landing, error) {
	last := t.position[u.After]
	for _, c := range t.commits[:min(last+1, maxSpan)] {
		pulls, err := t.Forge.MergedPulls(ctx, c.Hash)
		if err != nil {
			return landing{}, fmt.Errorf("find the pull request of commit %s: %w", c.Hash, err)
		}
		pulls = slices.DeleteFunc(pulls, func(p forge.Pull) bool { return !t.made(p, last) })
		switch len(pulls) {
		case 0:
			continue
		case 1:
			p := pulls[0]
			own, err := t.between(ctx, u.Before, p.Head)
			if err != nil {
				return landing{}, fmt.Errorf("read the commits of pull request #%d: %w", p.Number, err)
			}
			return landing{p, u.Before, u.After}, t.checkAdded(ctx, p, u.Before, own)
		}
		// One was merged and the other only shows so, with reviews of its own.
		a, b := pulls[0].Number, pulls[1].Number
		return landing{}, refuse("pull requests #%d and #%d both show as having merged it, so whose reviews count cannot be told", min(a, b), max(a, b))
	}
	return landing{}, nil
}

// made tells a pull request whose merge made the trail's start, and ended by
// commit number last, from one that shows as merged because another's merge
// included its head.
func (t *trail) made(p forge.Pull, last int) bool {
	at, ok := t.position[p.MergeCommit]
	if !ok || at > last || p.Base != t.Repo.DefaultBranch {
		return false
	}
	if head, forwarded := t.position[p.Head]; forwarded {
		return head == last && at == last
	}
	if parents := t.commits[at].Parents; len(parents) > 1 {
		return at == 0 && parents[1] == p.Head
	}
	return true
}
