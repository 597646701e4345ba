package git

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/internal/git/internal/odb"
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
	if err != nil {
		return "", err
	}
	if tree == (odb.ID{}) {
		tree = s.db.Put(odb.EncodeTree(nil))
	}
	header := "tree " + tree.String() + "\n"
	for _, parent := range []string{c.Parent, c.Merge} {
		if parent != "" {
			header += "parent " + parent + "\n"
		}
	}
	person := fmt.Sprintf("%s <%s> %d +0000\n", c.Author, c.Email, max(c.Time.Unix(), 0))
	header += "author " + person + "committer " + person
	body := "\n" + strings.TrimSuffix(c.Message, "\n") + "\n"
	if c.Sign != nil {
		signature, err := c.Sign([]byte(header + body))
		if err != nil {
			return "", fmt.Errorf("sign the commit: %w", err)
		}
		header += "gpgsig " + strings.ReplaceAll(strings.TrimSuffix(string(signature), "\n"), "\n", "\n ") + "\n"
	}
	return s.db.Put(odb.Object{Kind: odb.KindCommit, Data: []byte(header + body)}).String(), nil
}

// edit applies the changes at paths, which are sorted and all start with dir,
// to that directory's tree. The zero ID is an empty tree, both ways.
func (s *Store) edit(tree odb.ID, dir string, paths []string, changes map[string]Change) (odb.ID, error) {
	old, err := s.db.Tree(tree)
	if err != nil {
		return odb.ID{}, err
	}
	changed := map[string]odb.Entry{} // a zero ID removes the name
	current := func(name string) odb.Entry {
		if e, ok := changed[name]; ok {
			return e
		}
		e, _ := findEntry(old, name)
		return e
	}
	for len(paths) > 0 {
		name, _, nested := strings.Cut(paths[0][len(dir):], "/")
		was, n := current(name), 1
		now := odb.Entry{Mode: odb.ModeTree}
		if nested {
			for n < len(paths) && strings.HasPrefix(paths[n], dir+name+"/") {
				n++
			}
			var subtree odb.ID
			if was.Mode == odb.ModeTree {
				subtree = was.ID
			}
			if now.ID, err = s.edit(subtree, dir+name+"/", paths[:n], changes); now.ID == subtree {
				now = was
			}
		} else {
			now, err = s.entry(changes[paths[0]])
		}
		if err != nil {
			return odb.ID{}, err
		}
		if was.ID != (odb.ID{}) && now.ID != (odb.ID{}) && (was.Mode == odb.ModeTree) != (now.Mode == odb.ModeTree) {
			return odb.ID{}, fmt.Errorf("%q cannot be both a file and a directory", dir+name)
		}
		now.Name = name
		changed[name], paths = now, paths[n:]
	}
	entries := slices.DeleteFunc(old, func(e odb.Entry) bool { return changed[e.Name].Name != "" })
	for _, e := range changed {
		if e.ID != (odb.ID{}) {
			entries = append(entries, e)
		}
	}
	if len(entries) == 0 {
		return odb.ID{}, nil
	}
	return s.db.Put(odb.EncodeTree(entries)), nil
}

func findEntry(entries []odb.Entry, name string) (odb.Entry, bool) {
	for _, mode := range []uint32{odb.ModeFile, odb.ModeTree} {
		if i, ok := slices.BinarySearchFunc(entries, odb.Entry{Name: name, Mode: mode}, odb.Compare); ok {
			return entries[i], true
		}
	}
	return odb.Entry{}, false
}

func (s *Store) entry(c Change) (e odb.Entry, err error) {
	if e.Mode = odb.ModeFile; c.Executable {
		e.Mode = odb.ModeExecutable
	}
	switch {
	case c.Delete:
		return odb.Entry{}, nil
	case len(c.Data) > odb.MaxObject:
		return e, fmt.Errorf("a file is over the limit of %d MiB", odb.MaxObject>>20)
	case c.Blob == "":
		e.ID = s.db.Put(odb.Object{Kind: odb.KindBlob, Data: bytes.Clone(c.Data)})
		return e, nil
	}
	if e.ID, err = odb.ParseID(c.Blob); err != nil {
		return e, err
	}
	o, err := s.db.Get(e.ID)
	if o.Kind == odb.KindTree {
		e.Mode = odb.ModeTree
	} else if err == nil && o.Kind != odb.KindBlob {
		err = fmt.Errorf("%s is a %s, not a file", c.Blob, o.Kind)
	}
	return e, err
}

// safePath refuses what git fsck does: among others, every spelling that NTFS
// or HFS+ takes for .git. It refuses .gitmodules too, whose content fsck judges.
func safePath(name string) bool {
	if !fs.ValidPath(name) || name == "." || strings.Contains(name, "\x00") || strings.Count(name, "/") >= odb.MaxNesting {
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
