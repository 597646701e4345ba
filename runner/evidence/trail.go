package evidence

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
)

const (
	// maxSpan is the most commits that one merge may add along first parents.
	maxSpan = 250
	// maxCompared is the most commits read to tell a pull request's from its base's.
	maxCompared = 20_000
)

// A trail is the stretch of the default branch that has held a file's bytes.
type trail struct {
	Source
	path, blob string
	// commits runs along first parents, from the one that last brought the bytes to the tip.
	commits  []git.Commit
	position map[string]int // in commits
}

func follow(ctx context.Context, src Source, path string) (*trail, error) {
	t := &trail{Source: src, path: path, position: map[string]int{}}
	err := src.Git.Walk(ctx, src.Tip, func(c git.Commit) (bool, error) {
		blob, err := t.hashAt(c.Hash, path)
		if c.Hash == src.Tip {
			t.blob = blob
		}
		if err != nil || blob == "" || blob != t.blob {
			return false, err
		}
		t.commits = append(t.commits, c)
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	if len(t.commits) == 0 {
		return nil, fs.ErrNotExist
	}
	slices.Reverse(t.commits)
	for i, c := range t.commits {
		t.position[c.Hash] = i
	}
	return t, nil
}

func (t *trail) includes(commit string) bool {
	_, ok := t.position[commit]
	return ok
}

// hashAt is "" where a commit has no such file or directory.
func (t *trail) hashAt(commit, path string) (string, error) {
	tree, err := t.Git.Tree(commit)
	if err != nil || path == "" {
		return "", err
	}
	blob, err := tree.Hash(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return blob, err
}

// commit fetches a commit and its directories if need be, but not its files.
func (t *trail) commit(ctx context.Context, hash string) (found git.Commit, err error) {
	err = t.Git.Walk(ctx, hash, func(c git.Commit) (bool, error) {
		found = c
		return false, nil
	})
	return found, err
}

// holds reports whether a commit has the same bytes at the same path.
func (t *trail) holds(ctx context.Context, commit string) (bool, error) {
	if _, err := t.commit(ctx, commit); err != nil {
		return false, err
	}
	blob, err := t.hashAt(commit, t.path)
	return blob == t.blob, err
}

// checkAdded refuses unless a pull request's own commits, those that base lacks,
// add the bytes. Otherwise its reviewers were not shown them.
func (t *trail) checkAdded(ctx context.Context, pull forge.Pull, base string, own map[string]git.Commit) error {
	want := map[string]bool{base: false}
	for _, c := range own {
		for _, parent := range c.Parents {
			if _, isOwn := own[parent]; !isOwn {
				want[parent] = false
			}
		}
	}
	want[pull.Head] = true
	added := len(own) > 0
	for commit, should := range want {
		does, err := t.holds(ctx, commit)
		if err != nil {
			return fmt.Errorf("read the commits of pull request #%d: %w", pull.Number, err)
		}
		added = added && does == should
	}
	if !added {
		return refuse("it came with the merge of pull request #%d, but was not among that pull request's changes", pull.Number)
	}
	return nil
}

// between is git rev-list base..head: it goes down both histories, newest first,
// until all that is left is base's and older than any commit of head's own.
func (t *trail) between(ctx context.Context, base, head string) (map[string]git.Commit, error) {
	var (
		own     = map[string]git.Commit{}
		inBase  = map[string]bool{} // has a key for each commit seen
		queue   []git.Commit        // oldest first
		oldest  time.Time           // in own
		waiting = map[string]bool{} // in queue, and not known to be base's
	)
	visit := func(hash string, fromBase bool) error {
		if was, seen := inBase[hash]; was || seen && !fromBase {
			return nil
		}
		if inBase[hash] = fromBase; len(inBase) > maxCompared {
			return fmt.Errorf("it and its base are over %d commits apart", maxCompared)
		}
		c, err := t.commit(ctx, hash)
		if err != nil {
			return err
		}
		if fromBase {
			delete(own, hash)
			delete(waiting, hash)
		} else {
			own[hash], waiting[hash] = c, true
			if oldest.IsZero() || c.Time.Before(oldest) {
				oldest = c.Time
			}
		}
		at, _ := slices.BinarySearchFunc(queue, c, func(a, b git.Commit) int { return a.Time.Compare(b.Time) })
		queue = slices.Insert(queue, at, c)
		return nil
	}
	if err := errors.Join(visit(base, true), visit(head, false)); err != nil {
		return nil, err
	}
	for len(queue) > 0 {
		c := queue[len(queue)-1]
		if len(waiting) == 0 && (len(own) == 0 || c.Time.Before(oldest)) {
			break
		}
		queue = queue[:len(queue)-1]
		delete(waiting, c.Hash)
		for _, parent := range c.Parents {
			if err := visit(parent, inBase[c.Hash]); err != nil {
				return nil, err
			}
		}
	}
	return own, nil
}
