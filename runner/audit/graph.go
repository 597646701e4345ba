package audit

import (
	"context"
	"slices"

	"github.com/sluice-ci/sluice/internal/git"
)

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
