package odb

import (
	"errors"
	"fmt"
)

// MaxNesting bounds the depth of directories.
const MaxNesting = 256

// ErrNesting is a tree past MaxNesting.
var ErrNesting = fmt.Errorf("directories are nested more than %d deep", MaxNesting)

// A Level says how much of a commit's tree is there, or is wanted.
type Level byte

// Each level includes the one before.
const (
	Trees Level = 1 + iota
	Blobs
)

// Holds reports whether the commit is readable down to that level. It looks at
// the objects, since a partial clone has commits without them.
func (db *DB) Holds(commit ID, level Level) (bool, error) {
	err := db.Copy(nil, commit, level)
	if errors.Is(err, ErrMissing) {
		return false, nil
	}
	return err == nil, err
}

// Copy takes from another store whatever a commit lacks down to that level.
func (db *DB) Copy(from *DB, commit ID, level Level) error {
	if err := db.take(from, commit); err != nil {
		return err
	}
	links, err := db.Links(commit)
	if err != nil {
		return err
	}
	var like ID
	if latest := db.latest[level].Load(); latest != nil {
		like = *latest
	}
	if err = db.fill(from, links.Tree, like, level, 0); err == nil {
		db.latest[level].Store(&links.Tree)
	}
	return err
}

// fill checks a tree where it differs from like, a complete one, and takes what
// is missing from the other store, if any.
func (db *DB) fill(from *DB, tree, like ID, level Level, nesting int) error {
	if have, _ := db.complete.get(tree); have >= level {
		return nil
	}
	if nesting > MaxNesting {
		return ErrNesting
	}
	if err := db.take(from, tree); err != nil {
		return err
	}
	err := db.Differences(like, tree, func(before, after Entry) error {
		if after.Mode == ModeTree {
			return db.fill(from, after.ID, before.ID, level, nesting+1)
		}
		if level == Blobs && after.isBlob() {
			return db.take(from, after.ID)
		}
		return nil
	})
	if err == nil {
		db.complete.put(tree, level, 1)
	}
	return err
}

func (db *DB) take(from *DB, id ID) error {
	if db.Has(id) {
		return nil
	}
	if from == nil {
		return ErrMissing
	}
	o, err := from.Get(id)
	if err == nil {
		db.put(id, o)
	}
	return err
}

// Ancestry lists tips and their ancestors breadth first, to a depth (0 for
// all). It leaves out the commits for which skip is true, and goes no further there.
func (db *DB) Ancestry(tips []ID, depth int, skip func(ID) bool) ([]ID, error) {
	var commits []ID
	seen := map[ID]bool{}
	for level := 1; len(tips) > 0 && (depth == 0 || level <= depth); level++ {
		var next []ID
		for _, id := range tips {
			if seen[id] || skip != nil && skip(id) {
				continue
			}
			seen[id] = true
			links, err := db.Links(id)
			if err != nil {
				return nil, err
			}
			commits, next = append(commits, id), append(next, links.Parents...)
		}
		tips = next
	}
	return commits, nil
}

// Descends reports whether ancestor is commit or is behind it, as far as the
// store can tell.
func (db *DB) Descends(commit, ancestor ID) (found bool, err error) {
	_, err = db.Ancestry([]ID{commit}, 0, func(id ID) bool {
		found = found || id == ancestor
		return found || !db.Has(id)
	})
	return found, err
}

// Differences calls fn for each name at which two trees differ, with a zero
// Entry for the side that lacks it. A file and a subtree are different names.
func (db *DB) Differences(from, to ID, fn func(before, after Entry) error) error {
	if from == to {
		return nil
	}
	a, err := db.rawTree(from)
	if err != nil {
		return err
	}
	b, err := db.rawTree(to)
	for err == nil && len(a)+len(b) > 0 {
		a, b = skipShared(a, b)
		before, restA, errA := cutEntry(a)
		after, restB, errB := cutEntry(b)
		switch order := Compare(before, after); {
		case errA != nil || errB != nil:
			return errors.Join(errA, errB)
		case order == 0:
			a, b = restA, restB
		case b == "" || a != "" && order < 0:
			a, after = restA, Entry{}
		default:
			b, before = restB, Entry{}
		}
		if before != after {
			err = fn(before, after)
		}
	}
	return err
}

// A Selection gathers the objects to send to another party, each once.
type Selection struct {
	DB    *DB
	Level Level
	IDs   []ID
	seen  map[ID]bool
}

// Object adds one object, and reports whether it is new to the selection.
func (s *Selection) Object(id ID) bool {
	if s.seen[id] {
		return false
	}
	if s.seen == nil {
		s.seen = map[ID]bool{}
	}
	s.seen[id], s.IDs = true, append(s.IDs, id)
	return true
}

// Commit adds a commit and what its tree adds over that of base, a commit that
// the receiver has or gets. With a zero base it adds the whole tree.
func (s *Selection) Commit(commit, base ID) error {
	links, err := s.DB.Links(commit)
	var baseLinks Links
	if err == nil && base != (ID{}) {
		baseLinks, err = s.DB.Links(base)
	}
	if err != nil {
		return err
	}
	s.Object(commit)
	return s.Tree(links.Tree, baseLinks.Tree, 0)
}

// Tree adds what a tree, at that nesting, adds over base. Add ancestors first:
// a tree is looked into only once.
func (s *Selection) Tree(tree, base ID, nesting int) error {
	if tree == base || !s.Object(tree) {
		return nil
	}
	if nesting > MaxNesting {
		return ErrNesting
	}
	return s.DB.Differences(base, tree, func(before, after Entry) error {
		if after.Mode == ModeTree {
			return s.Tree(after.ID, before.ID, nesting+1)
		}
		if s.Level == Blobs && after.isBlob() && after.ID != before.ID {
			s.Object(after.ID)
		}
		return nil
	})
}

// History adds commits, listed newest first, each over its first parent if the
// receiver has that or it was added already, and otherwise over fallback.
func (s *Selection) History(commits []ID, has func(ID) bool, fallback ID) error {
	for i := len(commits) - 1; i >= 0; i-- {
		links, err := s.DB.Links(commits[i])
		if err != nil {
			return err
		}
		base := fallback
		if p := links.Parents; len(p) > 0 && (s.seen[p[0]] || has(p[0]) && s.DB.Has(p[0])) {
			base = p[0]
		}
		if err := s.Commit(commits[i], base); err != nil {
			return err
		}
	}
	return nil
}
