package audit

import (
	"context"
	"iter"
	"slices"
)

// trace finds the commits that were in force: the tip's first parents, unless the
// ledger rests on the other side of a merge. `git pull` and a direct push leave the
// branch's earlier tips there, and git cannot tell them from a pull request's commits.
func (b *branch) trace(ctx context.Context, tip string, named []string) error {
	g := graph{ctx: ctx, store: b.store, known: map[string][]string{}}
	main, err := g.firstParents(tip)
	if err != nil {
		return err
	}
	if b.commits, err = g.through(tip, named); err != nil {
		return err
	}
	onMain := make(map[string]int, len(main))
	for i, commit := range main {
		onMain[commit] = i
	}
	fork, from := 0, 0 // where the line last left main, and its first commit since
	for at, commit := range b.commits {
		i, rejoined := onMain[commit]
		if !rejoined {
			continue
		}
		if from < at {
			if err := b.admitDetour(from, at, main[fork:i+1]); err != nil {
				return err
			}
		}
		b.places[commit], fork, from = at, i, at+1
	}
	return nil
}

// admitDetour gives places to the commits from..to that stand in for a stretch of
// first parents, but only under a policy which that stretch has had too. So one
// that never left a pull request vouches for nothing.
func (b *branch) admitDetour(from, to int, stretch []string) error {
	admitted, err := b.underPolicyOf(stretch, b.commits[from:to])
	if err != nil {
		return err
	}
	for _, i := range admitted {
		b.places[b.commits[from+i]] = from + i
	}
	b.detours = append(b.detours, b.commits[to])
	b.bypassed[to] = stretch
	return nil
}

// underPolicyOf returns the indexes of the commits whose policy one in stretch has too.
func (b *branch) underPolicyOf(stretch, commits []string) (found []int, err error) {
	had := map[string]bool{}
	for _, commit := range stretch {
		_, hash, err := b.dir(commit, policyDir)
		if err != nil {
			return nil, err
		}
		had[hash] = true
	}
	for i, commit := range commits {
		if _, hash, err := b.dir(commit, policyDir); err != nil {
			return nil, err
		} else if had[hash] {
			found = append(found, i)
		}
	}
	return found, nil
}

// An earlierTip is a commit that a run may have begun on. If it is off the line, detour is the merge that brought it.
type earlierTip struct{ commit, detour string }

// earlierTips yields the line from a place back, and only then its merges' other
// sides: the ledger does not name a tip that was replaced before its run wrote.
func (b *branch) earlierTips(ctx context.Context, from int) iter.Seq2[earlierTip, error] {
	return func(yield func(earlierTip, error) bool) {
		for _, commit := range slices.Backward(b.commits[:from+1]) {
			if b.inForce(commit) && !yield(earlierTip{commit: commit}, nil) {
				return
			}
		}
		g := graph{ctx: ctx, store: b.store, known: map[string][]string{}}
		for at := from; at >= 0; at-- {
			side, err := b.mergedSide(g, at)
			if err != nil {
				yield(earlierTip{}, err)
				return
			}
			for _, commit := range side {
				if !yield(earlierTip{commit, b.commits[at]}, nil) {
					return
				}
			}
		}
	}
}

// mergedSide returns what a merge brought, newest first, as far as it is under a
// policy that was in force between the fork and the merge.
func (b *branch) mergedSide(g graph, at int) ([]string, error) {
	parents, err := g.parents(b.commits[at])
	if err != nil || len(parents) < 2 {
		return nil, err
	}
	var side, found []string
	next, fork := parents[1:], 0
	for len(next) > 0 && !b.inForce(next[0]) {
		side = append(side, next[0])
		if next, err = g.parents(next[0]); err != nil {
			return nil, err
		}
	}
	if len(next) > 0 {
		fork = b.places[next[0]]
	}
	stretch := slices.DeleteFunc(slices.Clone(b.commits[fork:at+1]), func(commit string) bool { return !b.inForce(commit) })
	admitted, err := b.underPolicyOf(stretch, side)
	for _, i := range admitted {
		found = append(found, side[i])
	}
	return found, err
}
