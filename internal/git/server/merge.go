package server

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// ErrConflict means that both sides changed one file. Lines are never merged.
var ErrConflict = errors.New("merge conflict")

// A Merger writes commits in one person's name.
type Merger struct {
	Store       *git.Store
	Name, Email string
	Time        time.Time
}

func parsePair(a, b string) (plumbing.Hash, plumbing.Hash, error) {
	first, errFirst := objects.ParseHash(a)
	second, errSecond := objects.ParseHash(b)
	return first, second, errors.Join(errFirst, errSecond)
}

// Descends reports whether ancestor is commit or is behind it.
func Descends(s *git.Store, commit, ancestor string) (bool, error) {
	a, b, err := parsePair(commit, ancestor)
	if err != nil {
		return false, err
	}
	return s.Objects().Descends(a, b)
}

// Between lists the commits that head has and base lacks, parents first.
func Between(s *git.Store, base, head string) ([]string, error) {
	commits, _, err := diverge(s.Objects(), base, head)
	hashes := make([]string, len(commits))
	for i, id := range commits {
		hashes[i] = id.String()
	}
	return hashes, err
}

// diverge is Between, and also finds the latest commit that both have, if any.
func diverge(db *objects.DB, base, head string) (commits []plumbing.Hash, fork plumbing.Hash, err error) {
	baseID, headID, err := parsePair(base, head)
	if err != nil {
		return nil, fork, err
	}
	behind, err := db.Ancestry([]plumbing.Hash{baseID}, 0, nil)
	if err != nil {
		return nil, fork, err
	}
	shared, seen := setOf(behind), map[plumbing.Hash]bool{}
	var visit func(id plumbing.Hash) error
	visit = func(id plumbing.Hash) error {
		if seen[id] {
			return nil
		}
		if seen[id] = true; shared[id] {
			later, err := db.Descends(id, fork)
			if later || fork.IsZero() {
				fork = id
			}
			return err
		}
		links, err := db.Commit(id)
		if err != nil {
			return err
		}
		for i := 0; i < len(links.ParentHashes) && err == nil; i++ {
			err = visit(links.ParentHashes[i])
		}
		commits = append(commits, id)
		return err
	}
	err = visit(headID)
	return commits, fork, err
}

// Merge joins head into base with a commit of two parents.
func (m Merger) Merge(base, head, message string) (string, error) {
	return m.join(base, head, message, 2)
}

// Squash puts head's changes on base as one commit.
func (m Merger) Squash(base, head, message string) (string, error) {
	return m.join(base, head, message, 1)
}

func (m Merger) join(base, head, message string, parents int) (string, error) {
	_, fork, err := diverge(m.Store.Objects(), base, head)
	if err != nil {
		return "", err
	}
	baseID, headID, _ := parsePair(base, head) // diverge has parsed them
	id, err := m.apply(fork, baseID, headID, message, parents)
	return id.String(), err
}

// Rebase repeats each of head's commits on base, leaving out merges, and returns the last.
func (m Merger) Rebase(base, head string) (string, error) {
	commits, _, err := diverge(m.Store.Objects(), base, head)
	if err != nil {
		return "", err
	}
	tip, _ := objects.ParseHash(base) // diverge has parsed it
	for _, id := range commits {
		c, err := m.Store.Commit(id.String())
		if err == nil && len(c.Parents) == 1 {
			parent, _ := objects.ParseHash(c.Parents[0])
			tip, err = m.apply(parent, tip, id, c.Message, 1)
		}
		if err != nil {
			return "", err
		}
	}
	return tip.String(), nil
}

// apply commits on ours what changed from fork to theirs.
func (m Merger) apply(fork, ours, theirs plumbing.Hash, message string, parents int) (plumbing.Hash, error) {
	db := m.Store.Objects()
	if fork.IsZero() {
		return fork, fmt.Errorf("%w: the branches have no history in common", ErrConflict)
	}
	var trees [3]plumbing.Hash
	for i, commit := range []plumbing.Hash{fork, ours, theirs} {
		links, err := db.Commit(commit)
		if err != nil {
			return plumbing.ZeroHash, err
		}
		trees[i] = links.TreeHash
	}
	tree, err := mergeTrees(db, trees, "")
	if err == nil && tree.IsZero() {
		tree, err = db.PutTree(nil)
	}
	if err != nil {
		return plumbing.ZeroHash, err
	}
	return db.PutCommit(&object.Commit{
		TreeHash: tree, ParentHashes: []plumbing.Hash{ours, theirs}[:parents], Message: message,
		Author: object.Signature{Name: m.Name, Email: m.Email, When: m.Time.UTC()},
		// The committer differs from any author, so that a rebase always makes new commits.
		Committer: object.Signature{Name: "Forge", Email: "forge@localhost", When: m.Time.UTC()},
	})
}

// mergeTrees takes the fork's tree, ours and theirs. The zero hash is an empty tree.
func mergeTrees(db *objects.DB, trees [3]plumbing.Hash, dir string) (plumbing.Hash, error) {
	sides := map[string][3]object.TreeEntry{}
	for i, tree := range trees {
		entries, err := db.Tree(tree)
		if err != nil {
			return plumbing.ZeroHash, err
		}
		for _, e := range entries {
			side := sides[e.Name]
			side[i] = e
			sides[e.Name] = side
		}
	}
	var merged []object.TreeEntry
	for _, name := range slices.Sorted(maps.Keys(sides)) {
		side := sides[name]
		e := side[1]
		switch {
		case side[0] == side[1]:
			e = side[2]
		case side[0] == side[2] || side[1] == side[2]:
		case slices.ContainsFunc(side[:], func(e object.TreeEntry) bool { return e.Mode != 0 && e.Mode != filemode.Dir }):
			return plumbing.ZeroHash, fmt.Errorf("%w in %s", ErrConflict, dir+name)
		default:
			id, err := mergeTrees(db, [3]plumbing.Hash{side[0].Hash, side[1].Hash, side[2].Hash}, dir+name+"/")
			if err != nil {
				return plumbing.ZeroHash, err
			}
			e = object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: id}
		}
		if !e.Hash.IsZero() {
			merged = append(merged, e)
		}
	}
	if len(merged) == 0 {
		return plumbing.ZeroHash, nil
	}
	return db.PutTree(merged)
}
