package server

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/git/internal/odb"
)

// ErrConflict means that both sides changed one file. Lines are never merged.
var ErrConflict = errors.New("merge conflict")

// A Merger writes commits in one person's name.
type Merger struct {
	Store       *git.Store
	Name, Email string
	Time        time.Time
}

func parsePair(a, b string) (odb.ID, odb.ID, error) {
	first, errFirst := odb.ParseID(a)
	second, errSecond := odb.ParseID(b)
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
func diverge(db *odb.DB, base, head string) (commits []odb.ID, fork odb.ID, err error) {
	baseID, headID, err := parsePair(base, head)
	if err != nil {
		return nil, fork, err
	}
	behind, err := db.Ancestry([]odb.ID{baseID}, 0, nil)
	if err != nil {
		return nil, fork, err
	}
	shared, seen := setOf(behind), map[odb.ID]bool{}
	var visit func(id odb.ID) error
	visit = func(id odb.ID) error {
		if seen[id] {
			return nil
		}
		if seen[id] = true; shared[id] {
			later, err := db.Descends(id, fork)
			if later || fork == (odb.ID{}) {
				fork = id
			}
			return err
		}
		links, err := db.Links(id)
		for i := 0; i < len(links.Parents) && err == nil; i++ {
			err = visit(links.Parents[i])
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
	tip, _ := odb.ParseID(base) // diverge has parsed it
	for _, id := range commits {
		c, err := m.Store.Commit(id.String())
		if err == nil && len(c.Parents) == 1 {
			parent, _ := odb.ParseID(c.Parents[0])
			tip, err = m.apply(parent, tip, id, c.Message, 1)
		}
		if err != nil {
			return "", err
		}
	}
	return tip.String(), nil
}

// apply commits on ours what changed from fork to theirs.
func (m Merger) apply(fork, ours, theirs odb.ID, message string, parents int) (odb.ID, error) {
	db := m.Store.Objects()
	if fork == (odb.ID{}) {
		return fork, fmt.Errorf("%w: the branches have no history in common", ErrConflict)
	}
	var trees [3]odb.ID
	for i, commit := range []odb.ID{fork, ours, theirs} {
		links, err := db.Links(commit)
		if err != nil {
			return odb.ID{}, err
		}
		trees[i] = links.Tree
	}
	tree, err := mergeTrees(db, trees, "")
	if err != nil {
		return odb.ID{}, err
	}
	if tree == (odb.ID{}) {
		tree = db.Put(odb.EncodeTree(nil))
	}
	data := fmt.Appendf(nil, "tree %s\n", tree)
	for _, parent := range []odb.ID{ours, theirs}[:parents] {
		data = fmt.Appendf(data, "parent %s\n", parent)
	}
	// The committer differs from any author, so that a rebase always makes new commits.
	data = fmt.Appendf(data, "author %s <%s> %d +0000\ncommitter Forge <forge@localhost> %[3]d +0000\n\n%s", m.Name, m.Email, m.Time.Unix(), message)
	return db.Put(odb.Object{Kind: odb.KindCommit, Data: data}), nil
}

// mergeTrees takes the fork's tree, ours and theirs. The zero ID is an empty tree.
func mergeTrees(db *odb.DB, trees [3]odb.ID, dir string) (odb.ID, error) {
	sides := map[string][3]odb.Entry{}
	for i, tree := range trees {
		entries, err := db.Tree(tree)
		if err != nil {
			return odb.ID{}, err
		}
		for _, e := range entries {
			side := sides[e.Name]
			side[i] = e
			sides[e.Name] = side
		}
	}
	var merged []odb.Entry
	for _, name := range slices.Sorted(maps.Keys(sides)) {
		side := sides[name]
		e := side[1]
		switch {
		case side[0] == side[1]:
			e = side[2]
		case side[0] == side[2] || side[1] == side[2]:
		case slices.ContainsFunc(side[:], func(e odb.Entry) bool { return e.Mode != 0 && e.Mode != odb.ModeTree }):
			return odb.ID{}, fmt.Errorf("%w in %s", ErrConflict, dir+name)
		default:
			id, err := mergeTrees(db, [3]odb.ID{side[0].ID, side[1].ID, side[2].ID}, dir+name+"/")
			if err != nil {
				return odb.ID{}, err
			}
			e = odb.Entry{Name: name, Mode: odb.ModeTree, ID: id}
		}
		if e.ID != (odb.ID{}) {
			merged = append(merged, e)
		}
	}
	if len(merged) == 0 {
		return odb.ID{}, nil
	}
	return db.Put(odb.EncodeTree(merged)), nil
}
