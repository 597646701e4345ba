package git

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
)

// files is the fs.FS behind both Tree and WorkTree. A path is found through
// the listings of its parents, so it never leads through a symbolic link.
type files struct {
	source source
	root   *node
}

type source interface {
	list(dir *node) ([]node, error)
	read(file *node) ([]byte, error)
	stat(n *node) (fs.FileInfo, error)
}

// A node is a directory entry. A directory keeps its listing once read.
type node struct {
	source source
	parent *node
	name   string
	mode   fs.FileMode
	id     plumbing.Hash // zero for what is read from disk
	dir    *listing
}

type listing struct {
	mu    sync.Mutex
	nodes []node // sorted by name; nil until read
}

func newFiles(s source, tree plumbing.Hash) files {
	return files{s, &node{source: s, name: ".", mode: fs.ModeDir | 0o755, id: tree, dir: &listing{}}}
}

func (n *node) path() string {
	if n.parent == nil {
		return "."
	}
	return path.Join(n.parent.path(), n.name)
}

func (n *node) children() ([]node, error) {
	n.dir.mu.Lock()
	defer n.dir.mu.Unlock()
	if n.dir.nodes != nil {
		return n.dir.nodes, nil
	}
	nodes, err := n.source.list(n)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(nodes, func(a, b node) int { return strings.Compare(a.name, b.name) })
	for i := range nodes {
		if i > 0 && nodes[i].name == nodes[i-1].name {
			return nil, errors.New("the directory holds a name twice")
		}
		if nodes[i].source, nodes[i].parent = n.source, n; nodes[i].IsDir() {
			nodes[i].dir = &listing{}
		}
	}
	n.dir.nodes = nodes
	return nodes, nil
}

func (n *node) Name() string               { return n.name }
func (n *node) IsDir() bool                { return n.mode.IsDir() }
func (n *node) Type() fs.FileMode          { return n.mode.Type() }
func (n *node) Info() (fs.FileInfo, error) { return n.source.stat(n) }

type info struct {
	*node
	mode fs.FileMode
	size func() int64
}

func (i info) Mode() fs.FileMode  { return i.mode }
func (i info) Size() int64        { return i.size() }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) Sys() any           { return nil }

// pathError leaves nil alone.
func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

func (f files) find(name string) (*node, error) {
	if !fs.ValidPath(name) {
		return nil, pathError("open", name, fs.ErrInvalid)
	}
	n := f.root
	if name == "." {
		return n, nil
	}
	for part := range strings.SplitSeq(name, "/") {
		if !n.IsDir() {
			return nil, pathError("open", name, fs.ErrNotExist)
		}
		nodes, err := n.children()
		if err != nil {
			return nil, pathError("open", name, err)
		}
		i, ok := slices.BinarySearchFunc(nodes, part, func(n node, name string) int { return strings.Compare(n.name, name) })
		if !ok {
			return nil, pathError("open", name, fs.ErrNotExist)
		}
		n = &nodes[i]
	}
	return n, nil
}

// Stat describes a file, or a symbolic link itself.
func (f files) Stat(name string) (fs.FileInfo, error) {
	n, err := f.find(name)
	if err != nil {
		return nil, err
	}
	return n.Info()
}

// ReadDir lists a directory by name, and reads no file.
func (f files) ReadDir(name string) ([]fs.DirEntry, error) {
	n, err := f.find(name)
	if err != nil {
		return nil, err
	}
	if !n.IsDir() {
		return nil, pathError("read", name, fmt.Errorf("not a directory: %w", fs.ErrInvalid))
	}
	nodes, err := n.children()
	entries := make([]fs.DirEntry, len(nodes))
	for i := range nodes {
		entries[i] = &nodes[i]
	}
	return entries, pathError("read", name, err)
}

// ReadFile reads a regular file, and refuses any other kind.
func (f files) ReadFile(name string) ([]byte, error) {
	n, err := f.find(name)
	if err != nil {
		return nil, err
	}
	if !n.mode.IsRegular() {
		return nil, pathError("read", name, errors.New("not a regular file"))
	}
	data, err := f.source.read(n)
	return data, pathError("read", name, err)
}

// Open opens a regular file or a directory.
func (f files) Open(name string) (fs.File, error) {
	n, err := f.find(name)
	if err != nil {
		return nil, err
	}
	if n.IsDir() {
		entries, err := f.ReadDir(name)
		if err != nil {
			return nil, err
		}
		return &openDir{handle{n}, entries}, nil
	}
	data, err := f.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return openFile{handle{n}, bytes.NewReader(data)}, nil
}

type handle struct{ node *node }

func (h handle) Stat() (fs.FileInfo, error) { return h.node.Info() }
func (h handle) Close() error               { return nil }

type openFile struct {
	handle
	*bytes.Reader
}

type openDir struct {
	handle
	left []fs.DirEntry
}

func (d *openDir) Read([]byte) (int, error) {
	return 0, pathError("read", d.node.path(), errors.New("is a directory"))
}

func (d *openDir) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(d.left) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.left) {
		n = len(d.left)
	}
	entries := d.left[:n:n]
	d.left = d.left[n:]
	return entries, nil
}

func fileMode(mode filemode.FileMode) fs.FileMode {
	switch mode {
	case filemode.Dir:
		return fs.ModeDir | 0o755
	case filemode.Symlink:
		return fs.ModeSymlink | 0o777
	case filemode.Submodule:
		return fs.ModeIrregular
	case filemode.Executable:
		return 0o755
	}
	return 0o644
}
