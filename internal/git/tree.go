package git

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// A Tree is a commit's files as an fs.FS. A file is 0644 or 0755, a link is
// fs.ModeSymlink and is never followed, and a submodule is fs.ModeIrregular.
type Tree struct{ files }

// Tree returns the files of a commit.
func (s *Store) Tree(commit string) (*Tree, error) {
	id, err := objects.ParseHash(commit)
	if err != nil {
		return nil, err
	}
	links, err := s.db.Commit(id)
	if err != nil {
		return nil, err
	}
	return &Tree{newFiles(stored{s.db}, links.TreeHash)}, nil
}

// Hash returns the object id of a file or a directory.
func (t *Tree) Hash(name string) (string, error) {
	n, err := t.find(name)
	if err != nil {
		return "", err
	}
	return n.id.String(), nil
}

// stored is the source of files that are git objects.
type stored struct{ db *objects.DB }

func (s stored) list(dir *node) ([]node, error) {
	entries, err := s.db.Tree(dir.id)
	nodes := make([]node, len(entries))
	for i, e := range entries {
		// Callers copy these files to disk, where such a name would escape.
		if e.Name == "." || e.Name == ".." || strings.Contains(e.Name, "/") || strings.EqualFold(e.Name, ".git") {
			return nil, fmt.Errorf("tree %s holds the forbidden name %q", dir.id, e.Name)
		}
		nodes[i] = node{name: e.Name, mode: fileMode(e.Mode), id: e.Hash}
	}
	return nodes, err
}

func (s stored) read(file *node) ([]byte, error) {
	return s.db.Read(file.id, plumbing.BlobObject)
}

// stat reads the blob only when asked for its size, which is 0 if that fails.
func (s stored) stat(n *node) (fs.FileInfo, error) {
	return info{n, n.mode, func() int64 {
		if !n.mode.IsRegular() {
			return 0
		}
		data, _ := s.db.Read(n.id, plumbing.BlobObject)
		return int64(len(data))
	}}, nil
}
