package audit

import (
	"context"
	"iter"
	"slices"

	"github.com/sluice-ci/sluice/internal/git"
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
	had, err := b.policiesOf(stretch)
	if err != nil {
		return err
	}
	for at := from; at < to; at++ {
		if _, hash, err := b.dir(b.commits[at], policyDir); err != nil {
			return err
		} else if had[hash] {
			b.places[b.commits[at]] = at
		}
	}
	b.detours = append(b.detours, b.commits[to])
	b.bypassed[to] = stretch
	return nil
}

// policiesOf returns the hashes of the commits' policy directories.
func (b *branch) policiesOf(commits []string) (map[string]bool, error) {
	had := map[string]bool{}
	for _, commit := range commits {
		_, hash, err := b.dir(commit, policyDir)
		if err != nil {
			return nil, err
		}
		had[hash] = true
	}
	return had, nil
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
	had, err := b.policiesOf(slices.DeleteFunc(slices.Clone(b.commits[fork:at+1]), func(commit string) bool { return !b.inForce(commit) }))
	if err != nil {
		return nil, err
	}
	for _, commit := range side {
		if _, hash, err := b.dir(commit, policyDir); err != nil {
			return nil, err
		} else if had[hash] {
			found = append(found, commit)
		}
	}
	return found, nil
}

// A graph remembers the parents of the default branch's commits.
type graph struct {
	ctx   context.Context
	store *git.Store
	known map[string][]string
}

func (g graph) parents(commit string) ([]string, error) {
	parents, ok := g.known[commit]
	if !ok {
		c, err := g.store.Commit(commit)
		if err != nil {
			return nil, err
		}
		parents, g.known[commit] = c.Parents, c.Parents
	}
	return parents, g.ctx.Err()
}

// firstParents returns commit's line, oldest first.
func (g graph) firstParents(commit string) (line []string, err error) {
	for next := []string{commit}; len(next) > 0; {
		line = append(line, next[0])
		if next, err = g.parents(next[0]); err != nil {
			return nil, err
		}
	}
	slices.Reverse(line)
	return line, nil
}

// through returns the line, oldest first, that ends at tip and passes each of named
// that it can. The earlier one wins, so that the audit blames the commit that strayed.
func (g graph) through(tip string, named []string) (line []string, err error) {
	passed := map[string]bool{}
	for _, want := range append(slices.Clip(named), tip) {
		if passed[want] {
			continue
		}
		if inBranch, err := g.holds(tip, want); err != nil {
			return nil, err
		} else if !inBranch {
			continue
		}
		var more []string
		if len(line) == 0 {
			more, err = g.firstParents(want)
		} else {
			more, err = g.path(want, line[len(line)-1])
		}
		if err != nil {
			return nil, err
		}
		for _, commit := range more {
			passed[commit] = true
		}
		line = append(line, more...)
	}
	return line, nil
}

// holds reports whether commit is in tip's history, of which alone g has read anything.
func (g graph) holds(tip, commit string) (bool, error) {
	if _, read := g.known[commit]; read {
		return true, nil
	}
	path, err := g.path(tip, commit)
	return len(path) > 0, err
}

// path returns the commits that lead from an ancestor, itself left out, up to
// commit, by first parents wherever it can. It is nil if there is no such way.
func (g graph) path(commit, ancestor string) ([]string, error) {
	seen := map[string]bool{}
	for path := []string{commit}; len(path) > 0; {
		parents, err := g.parents(path[len(path)-1])
		if err != nil {
			return nil, err
		}
		switch i := slices.IndexFunc(parents, func(p string) bool { return !seen[p] }); {
		case i < 0:
			path = path[:len(path)-1]
		case parents[i] == ancestor:
			slices.Reverse(path)
			return path, nil
		default:
			seen[parents[i]], path = true, append(path, parents[i])
		}
	}
	return nil, nil
}
