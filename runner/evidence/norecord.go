package evidence

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
)

// withoutRecord is for Gitea, which knows only the last commit of each merge. The
// first merge to end at or after the trail's start is the only one that can
// have brought the bytes.
func (t *trail) withoutRecord(ctx context.Context) (landing, error) {
	refusal := pushedDirectly()
	for at, c := range t.commits[:min(len(t.commits), maxSpan)] {
		pulls, err := t.Forge.MergedPulls(ctx, c.Hash)
		if err != nil {
			return landing{}, fmt.Errorf("find the pull request of commit %s: %w", c.Hash, err)
		}
		for _, p := range pulls {
			switch {
			case p.MergeCommit != c.Hash:
			case p.Base == t.Repo.DefaultBranch:
				return t.span(ctx, p, at, refusal)
			case at == 0:
				refusal = refuse("pull request #%d merged it into another branch, and from there it was pushed directly", p.Number)
			}
		}
	}
	return landing{}, refusal
}

// span finds where the merge that ends at commit number at began, and returns
// tooLate if the bytes were there by then.
func (t *trail) span(ctx context.Context, p forge.Pull, at int, tooLate error) (landing, error) {
	own, err := t.between(ctx, p.MergeBase, p.Head)
	if err != nil {
		return landing{}, fmt.Errorf("read the commits of pull request #%d: %w", p.Number, err)
	}
	end := t.commits[at]
	found := landing{pull: p, after: end.Hash}
	switch {
	case end.Hash == p.Head: // fast-forward
		found.before = p.MergeBase
	case len(end.Parents) == 0:
		return landing{}, tooLate
	case len(end.Parents) > 1: // a merge commit, perhaps of rebased commits
		found.before = end.Parents[0]
	default:
		if found.before, err = t.beforeCopies(ctx, end, own, p.MergeBase); err != nil {
			return landing{}, err
		}
	}
	if t.includes(found.before) {
		return landing{}, tooLate
	}
	return found, t.checkAdded(ctx, p, p.MergeBase, own)
}

// beforeCopies returns the commit that a squash or a rebase was put on. A rebase
// keeps each commit's author and author time; a squash is one commit with new ones.
func (t *trail) beforeCopies(ctx context.Context, end git.Commit, own map[string]git.Commit, mergeBase string) (string, error) {
	left := map[authorship]int{}
	for _, c := range own {
		if len(c.Parents) == 1 { // a rebase drops merges
			left[authorOf(c)]++
		}
	}
	if left[authorOf(end)] == 0 {
		return end.Parents[0], nil
	}
	var before string
	err := t.Git.Walk(ctx, end.Hash, func(c git.Commit) (bool, error) {
		before = c.Hash
		left[authorOf(c)]--
		return c.Hash != mergeBase && len(c.Parents) == 1 && left[authorOf(c)] >= 0, nil
	})
	return before, err
}

type authorship struct {
	email string
	time  int64
}

// authorOf keeps only what git cannot tidy or re-encode on the way. A copy that
// went unrecognised would pass for part of the branch before the pull request.
func authorOf(c git.Commit) authorship {
	email := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, c.AuthorEmail)
	return authorship{email, c.AuthorTime.Unix()}
}
