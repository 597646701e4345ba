package git

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// A NewCommit describes a commit to write.
type NewCommit struct {
	Parent        string            // "" for a first commit
	Merge         string            // a second parent, to whose files Changes then apply
	Changes       map[string]Change // by path
	Message       string            // gains a final newline if it has none
	Author, Email string
	Time          time.Time
	// Sign, if set, returns an armoured signature over the payload.
	Sign func(payload []byte) ([]byte, error)
}

// A Change sets or removes one path.
type Change struct {
	Data       []byte
	Blob       string // a blob or subtree of the store, in place of Data
	Executable bool
	Delete     bool // removes a file or a subtree, before changes below it apply
}

// Write adds a commit to the store and returns its hash.
func (s *Store) Write(c NewCommit) (string, error) {
	if strings.ContainsAny(c.Author+c.Email, "<>\n\x00") || strings.Contains(c.Message, "\x00") {
		return "", errors.New("a commit's author may hold no angle bracket or line break, and no part of it a NUL")
	}
	for name := range c.Changes {
		if !safePath(name) {
			return "", fmt.Errorf("git does not allow a file named %q", name)
		}
	}
	tree, err := s.treeOf(cmp.Or(c.Merge, c.Parent))
	if err == nil {
		tree, err = s.edit(tree, "", slices.Sorted(maps.Keys(c.Changes)), c.Changes)
	}
	if err == nil && tree.IsZero() {
		tree, err = s.db.PutTree(nil)
	}
	if err != nil {
		return "", err
	}
	person := object.Signature{Name: c.Author, Email: c.Email, When: c.Time.UTC()}
	commit := &object.Commit{TreeHash: tree, Author: person, Committer: person, Message: strings.TrimSuffix(c.Message, "\n") + "\n"}
	for _, parent := range []string{c.Parent, c.Merge} {
		if id, err := optionalID(parent); err != nil {
			return "", err
		} else if parent != "" {
			commit.ParentHashes = append(commit.ParentHashes, id)
		}
	}
	if c.Sign != nil {
		payload, err := payloadOf(commit)
		if err != nil {
			return "", err
		}
		signature, err := c.Sign(payload)
		if err != nil {
			return "", fmt.Errorf("sign the commit: %w", err)
		}
		commit.PGPSignature = string(signature)
	}
	id, err := s.db.PutCommit(commit)
	return id.String(), err
}

// edit applies the changes at paths, which are sorted and all start with dir,
// to that directory's tree. The zero hash is an empty tree, both ways.
func (s *Store) edit(tree plumbing.Hash, dir string, paths []string, changes map[string]Change) (plumbing.Hash, error) {
	old, err := s.db.Tree(tree)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	changed := map[string]object.TreeEntry{} // a zero hash removes the name
	current := func(name string) object.TreeEntry {
		if e, ok := changed[name]; ok {
			return e
		}
		e, _ := findEntry(old, name)
		return e
	}
	for len(paths) > 0 {
		name, _, nested := strings.Cut(paths[0][len(dir):], "/")
		was, n := current(name), 1
		now := object.TreeEntry{Mode: filemode.Dir}
		if nested {
			for n < len(paths) && strings.HasPrefix(paths[n], dir+name+"/") {
				n++
			}
			var subtree plumbing.Hash
			if was.Mode == filemode.Dir {
				subtree = was.Hash
			}
			if now.Hash, err = s.edit(subtree, dir+name+"/", paths[:n], changes); now.Hash == subtree {
				now = was
			}
		} else {
			now, err = s.entry(changes[paths[0]])
		}
		if err != nil {
			return plumbing.ZeroHash, err
		}
		if !was.Hash.IsZero() && !now.Hash.IsZero() && (was.Mode == filemode.Dir) != (now.Mode == filemode.Dir) {
			return plumbing.ZeroHash, fmt.Errorf("%q cannot be both a file and a directory", dir+name)
		}
		now.Name = name
		changed[name], paths = now, paths[n:]
	}
	entries := slices.DeleteFunc(slices.Clone(old), func(e object.TreeEntry) bool { return changed[e.Name].Name != "" })
	for _, e := range changed {
		if !e.Hash.IsZero() {
			entries = append(entries, e)
		}
	}
	if len(entries) == 0 {
		return plumbing.ZeroHash, nil
	}
	return s.db.PutTree(entries)
}

func findEntry(entries []object.TreeEntry, name string) (object.TreeEntry, bool) {
	for _, mode := range []filemode.FileMode{filemode.Regular, filemode.Dir} {
		if i, ok := slices.BinarySearchFunc(entries, object.TreeEntry{Name: name, Mode: mode}, objects.Compare); ok {
			return entries[i], true
		}
	}
	return object.TreeEntry{}, false
}

func (s *Store) entry(c Change) (e object.TreeEntry, err error) {
	if e.Mode = filemode.Regular; c.Executable {
		e.Mode = filemode.Executable
	}
	switch {
	case c.Delete:
		return object.TreeEntry{}, nil
	case len(c.Data) > objects.MaxObject:
		return e, fmt.Errorf("a file is over the limit of %d MiB", objects.MaxObject>>20)
	case c.Blob == "":
		e.Hash = s.db.Put(objects.Encoded(plumbing.BlobObject, c.Data))
		return e, nil
	}
	if e.Hash, err = objects.ParseHash(c.Blob); err != nil {
		return e, err
	}
	o, err := s.db.Get(e.Hash, plumbing.AnyObject)
	if err == nil && o.Type() == plumbing.TreeObject {
		e.Mode = filemode.Dir
	} else if err == nil && o.Type() != plumbing.BlobObject {
		err = fmt.Errorf("%s is a %s, not a file", c.Blob, o.Type())
	}
	return e, err
}

// safePath refuses what git fsck does: among others, every spelling that NTFS
// or HFS+ takes for .git. It refuses .gitmodules too, whose content fsck judges.
func safePath(name string) bool {
	if !fs.ValidPath(name) || name == "." || strings.Contains(name, "\x00") || strings.Count(name, "/") >= objects.MaxNesting {
		return false
	}
	folded := strings.Map(func(r rune) rune {
		switch {
		case r == '\\':
			return '/'
		case r >= 0x200c && r <= 0x200f, r >= 0x202a && r <= 0x202e, r >= 0x206a && r <= 0x206f, r == 0xfeff:
			return -1
		}
		return r
	}, strings.ToLower(name))
	for part := range strings.SplitSeq(folded, "/") {
		part, _, _ = strings.Cut(part, ":")
		switch strings.TrimRight(part, ". ") {
		case ".git", "git~1", ".gitmodules", "gitmod~1":
			return false
		}
	}
	return !strings.Contains("/"+folded, "/.gitattributes/")
}
