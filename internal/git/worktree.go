package git

import (
	"bytes"
	"crypto/sha1"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"github.com/go-git/go-git/v5/plumbing/format/index"

	"github.com/sluice-ci/sluice/internal/text"
)

// A WorkTree is the tracked files of a checkout, and the untracked ones that
// are not ignored, as an fs.FS with the modes of a Tree. It lists each
// directory once, when first asked.
type WorkTree struct {
	files
	disk *onDisk
}

// onDisk is the source of files that are in a directory.
type onDisk struct {
	root      string
	stored    stored
	index     map[string]*index.Entry // nil without git; directories map to nil
	sparse    map[string][]node       // by directory, what a sparse checkout leaves out
	indexMode bool                    // the file system has no executable bit
	rules     sync.Map                // *node to the ignoreRules inside that directory
	excludes  []gitignore.Pattern
}

type ignoreRules struct {
	patterns []gitignore.Pattern
	all      bool // the directory itself is ignored
}

// PlainTree returns the files of a directory that git does not manage.
func PlainTree(dir string) *WorkTree {
	disk := &onDisk{root: dir}
	return &WorkTree{newFiles(disk, plumbing.ZeroHash), disk}
}

// WorkTree returns the checkout's files as they are now.
func (c *Checkout) WorkTree() (*WorkTree, error) {
	if c.bare {
		return nil, fmt.Errorf("%s is a bare repository, which has no files to read; clone it first", c.root)
	}
	entries, err := readIndex(filepath.Join(c.gitDir, "index"))
	if err != nil {
		return nil, err
	}
	w := PlainTree(c.root)
	d := w.disk
	d.stored, d.indexMode = stored{c.store.db}, !c.config.enabled("core.filemode", true)
	d.index, d.sparse = make(map[string]*index.Entry, len(entries)), map[string][]node{}
	sparseDirs := map[string]bool{}
	for _, e := range entries {
		d.index[e.Name] = e
		dir := path.Dir(e.Name)
		if e.SkipWorktree {
			d.sparse[dir] = append(d.sparse[dir], node{name: path.Base(e.Name), mode: fileMode(e.Mode), id: e.Hash})
		}
		for ; dir != "." && dir != "/" && (!w.Tracked(dir) || e.SkipWorktree && !sparseDirs[dir]); dir = path.Dir(dir) {
			if d.index[dir] = nil; e.SkipWorktree {
				sparseDirs[dir] = true
				d.sparse[path.Dir(dir)] = append(d.sparse[path.Dir(dir)], node{name: path.Base(dir), mode: fileMode(filemode.Dir)})
			}
		}
	}
	global := expandHome(c.config.get("core.excludesfile"))
	if global == "" {
		global = userFile("ignore")
	}
	for _, file := range []string{global, filepath.Join(c.commonDir, "info", "exclude")} {
		if d.excludes, err = addPatterns(d.excludes, file, nil); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// Tracked reports whether git tracks the file, or a file in the directory.
// Without git, every file counts.
func (w *WorkTree) Tracked(name string) bool {
	_, ok := w.disk.index[name]
	return ok || w.disk.index == nil
}

func readIndex(file string) ([]*index.Entry, error) {
	data, err := readOptional(file)
	if err != nil || data == nil {
		return nil, err
	}
	var idx index.Index
	err = index.NewDecoder(bytes.NewReader(data)).Decode(&idx)
	// With index.skipHash, git leaves the checksum zero.
	if err == nil || errors.Is(err, index.ErrInvalidChecksum) && bytes.HasSuffix(data, make([]byte, sha1.Size)) {
		return idx.Entries, nil
	}
	return nil, fmt.Errorf("read %s: %w\nhint: if the index is split or sparse, run git update-index --no-split-index or git sparse-checkout reapply --no-sparse-index", file, err)
}

func addPatterns(patterns []gitignore.Pattern, file string, domain []string) ([]gitignore.Pattern, error) {
	data, err := readOptional(file)
	if err == nil {
		data, err = text.Decode(data)
	}
	patterns = slices.Clip(patterns)
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && line[0] != '#' {
			patterns = append(patterns, gitignore.ParsePattern(line, domain))
		}
	}
	return patterns, err
}

func (d *onDisk) file(n *node) string { return filepath.Join(d.root, filepath.FromSlash(n.path())) }

func (d *onDisk) list(dir *node) ([]node, error) {
	dirName := dir.path()
	absent := d.sparse[dirName]
	entries, err := os.ReadDir(d.file(dir))
	if err != nil && (absent == nil || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	onDisk := func(name string) (int, bool) {
		return slices.BinarySearchFunc(entries, name, func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
	}
	var domain []string
	rules := ignoreRules{patterns: d.excludes}
	if outer, ok := d.rules.Load(dir.parent); ok {
		domain, rules = strings.Split(dirName, "/"), outer.(ignoreRules)
		rules.all = rules.ignore(domain, true)
	}
	if i, ok := onDisk(".gitignore"); ok && d.index != nil && entries[i].Type().IsRegular() {
		if rules.patterns, err = addPatterns(rules.patterns, filepath.Join(d.file(dir), ".gitignore"), domain); err != nil {
			return nil, err
		}
	}
	d.rules.Store(dir, rules)

	nodes := make([]node, 0, len(entries))
	for _, e := range entries {
		indexed, tracked := d.index[path.Join(dirName, e.Name())]
		if strings.EqualFold(e.Name(), ".git") || !tracked && rules.ignore(append(slices.Clip(domain), e.Name()), e.IsDir()) {
			continue
		}
		n := node{name: e.Name(), mode: e.Type()}
		if indexed != nil && (indexed.Mode == filemode.Submodule || indexed.Mode == filemode.Symlink && d.indexMode) {
			n.mode = fileMode(indexed.Mode)
		}
		nodes = append(nodes, n)
	}
	for _, n := range absent {
		if _, ok := onDisk(n.name); !ok {
			nodes = append(nodes, n)
		}
	}
	return nodes, nil
}

func (r ignoreRules) ignore(name []string, isDir bool) bool {
	return r.all || gitignore.NewMatcher(r.patterns).Match(name, isDir)
}

func (d *onDisk) read(file *node) ([]byte, error) {
	if !file.id.IsZero() {
		return d.stored.read(file)
	}
	data, err := os.ReadFile(d.file(file))
	if e := d.index[file.path()]; e != nil && bytes.Contains(data, []byte("\r\n")) {
		if committed := bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")); blobID(committed) == e.Hash {
			return committed, err
		}
	}
	return data, err
}

// stat gives a file's size on disk, before line endings are converted back.
func (d *onDisk) stat(n *node) (fs.FileInfo, error) {
	if n.IsDir() {
		return info{n, fileMode(filemode.Dir), func() int64 { return 0 }}, nil
	}
	if !n.id.IsZero() || !n.mode.IsRegular() {
		return d.stored.stat(n)
	}
	real, err := os.Lstat(d.file(n))
	if err != nil {
		return nil, err
	}
	executable := real.Mode()&0o100 != 0
	if d.indexMode {
		e := d.index[n.path()]
		executable = e != nil && e.Mode == filemode.Executable
	}
	if executable {
		return info{n, fileMode(filemode.Executable), real.Size}, nil
	}
	return info{n, fileMode(filemode.Regular), real.Size}, nil
}
