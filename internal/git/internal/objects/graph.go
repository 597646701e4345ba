package objects

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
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
func (db *DB) Holds(commit plumbing.Hash, level Level) (bool, error) {
	err := db.Copy(nil, commit, level)
	if errors.Is(err, ErrMissing) {
		return false, nil
	}
	return err == nil, err
}

// Copy takes from another store whatever a commit lacks down to that level.
func (db *DB) Copy(from *DB, commit plumbing.Hash, level Level) error {
	if err := db.take(from, commit); err != nil {
		return err
	}
	links, err := db.Commit(commit)
	if err != nil {
		return err
	}
	if from == nil && db.disk != nil && db.disk.whole(commit) {
		db.complete.put(links.TreeHash, Blobs, 1)
	}
	var like plumbing.Hash
	if latest := db.latest[level].Load(); latest != nil {
		like = *latest
	}
	if err = db.fill(from, links.TreeHash, like, level, 0); err == nil {
		db.latest[level].Store(&links.TreeHash)
	}
	return err
}

// fill checks a tree where it differs from like, a complete one, and takes what
// is missing from the other store, if any.
func (db *DB) fill(from *DB, tree, like plumbing.Hash, level Level, nesting int) error {
	if have, _ := db.complete.get(tree); have >= level {
		return nil
	}
	if nesting > MaxNesting {
		return ErrNesting
	}
	if err := db.take(from, tree); err != nil {
		return err
	}
	err := db.Differences(like, tree, func(before, after object.TreeEntry) error {
		if after.Mode == filemode.Dir {
			return db.fill(from, after.Hash, before.Hash, level, nesting+1)
		}
		if level == Blobs && after.Mode.IsFile() {
			return db.take(from, after.Hash)
		}
		return nil
	})
	if err == nil {
		db.complete.put(tree, level, 1)
	}
	return err
}

func (db *DB) take(from *DB, id plumbing.Hash) error {
	if db.Has(id) {
		return nil
	}
	if from == nil {
		return ErrMissing
	}
	o, err := from.Get(id, plumbing.AnyObject)
	if err == nil {
		db.Put(o)
	}
	return err
}

// Ancestry lists tips and their ancestors breadth first, to a depth (0 for
// all). It leaves out the commits for which skip is true, and goes no further there.
func (db *DB) Ancestry(tips []plumbing.Hash, depth int, skip func(plumbing.Hash) bool) ([]plumbing.Hash, error) {
	var commits []plumbing.Hash
	seen := map[plumbing.Hash]bool{}
	for level := 1; len(tips) > 0 && (depth == 0 || level <= depth); level++ {
		var next []plumbing.Hash
		for _, id := range tips {
			if seen[id] || skip != nil && skip(id) {
				continue
			}
			seen[id] = true
			links, err := db.Commit(id)
			if err != nil {
				return nil, err
			}
			commits, next = append(commits, id), append(next, links.ParentHashes...)
		}
		tips = next
	}
	return commits, nil
}

// Descends reports whether ancestor is commit or is behind it, as far as the
// store can tell.
func (db *DB) Descends(commit, ancestor plumbing.Hash) (found bool, err error) {
	_, err = db.Ancestry([]plumbing.Hash{commit}, 0, func(id plumbing.Hash) bool {
		found = found || id == ancestor
		return found || !db.Has(id)
	})
	return found, err
}

// Differences calls fn for each name at which two trees differ, with a zero
// entry for the side that lacks it. A file and a subtree are different names.
func (db *DB) Differences(from, to plumbing.Hash, fn func(before, after object.TreeEntry) error) error {
	if from == to {
		return nil
	}
	a, errFrom := db.Tree(from)
	b, errTo := db.Tree(to)
	err := cmp.Or(errFrom, errTo)
	for err == nil && len(a)+len(b) > 0 {
		switch {
		case len(a) > 0 && len(b) > 0 && a[0] == b[0]:
			a, b = a[1:], b[1:]
		case len(b) == 0 || len(a) > 0 && Compare(a[0], b[0]) < 0:
			err, a = fn(a[0], object.TreeEntry{}), a[1:]
		case len(a) == 0 || Compare(a[0], b[0]) > 0:
			err, b = fn(object.TreeEntry{}, b[0]), b[1:]
		default:
			err, a, b = fn(a[0], b[0]), a[1:], b[1:]
		}
	}
	return err
}

// A Selection gathers the objects to send to another party, each once.
type Selection struct {
	DB     *DB
	Level  Level
	Hashes []plumbing.Hash
	seen   map[plumbing.Hash]bool
}

// Object adds one object, and reports whether it is new to the selection.
func (s *Selection) Object(id plumbing.Hash) bool {
	if s.seen[id] {
		return false
	}
	if s.seen == nil {
		s.seen = map[plumbing.Hash]bool{}
	}
	s.seen[id], s.Hashes = true, append(s.Hashes, id)
	return true
}

// Commit adds a commit and what its tree adds over that of base, a commit that
// the receiver has or gets. With a zero base it adds the whole tree.
func (s *Selection) Commit(commit, base plumbing.Hash) error {
	links, err := s.DB.Commit(commit)
	baseLinks := &object.Commit{}
	if err == nil && !base.IsZero() {
		baseLinks, err = s.DB.Commit(base)
	}
	if err != nil {
		return err
	}
	s.Object(commit)
	return s.Tree(links.TreeHash, baseLinks.TreeHash, 0)
}

// Tree adds what a tree, at that nesting, adds over base. Add ancestors first:
// a tree is looked into only once.
func (s *Selection) Tree(tree, base plumbing.Hash, nesting int) error {
	if tree == base || !s.Object(tree) {
		return nil
	}
	if nesting > MaxNesting {
		return ErrNesting
	}
	return s.DB.Differences(base, tree, func(before, after object.TreeEntry) error {
		if after.Mode == filemode.Dir {
			return s.Tree(after.Hash, before.Hash, nesting+1)
		}
		if s.Level == Blobs && after.Mode.IsFile() && after.Hash != before.Hash {
			s.Object(after.Hash)
		}
		return nil
	})
}

// History adds commits, listed newest first, each over its first parent if the
// receiver has that or it was added already, and otherwise over fallback.
func (s *Selection) History(commits []plumbing.Hash, has func(plumbing.Hash) bool, fallback plumbing.Hash) error {
	for i := len(commits) - 1; i >= 0; i-- {
		links, err := s.DB.Commit(commits[i])
		if err != nil {
			return err
		}
		base := fallback
		if p := links.ParentHashes; len(p) > 0 && (s.seen[p[0]] || has(p[0]) && s.DB.Has(p[0])) {
			base = p[0]
		}
		if err := s.Commit(commits[i], base); err != nil {
			return err
		}
	}
	return nil
}
