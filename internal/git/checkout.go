package git

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// A Checkout is a repository on disk. Nothing writes to it through this type.
type Checkout struct {
	root      string
	gitDir    string // holds HEAD and the index
	commonDir string // holds the rest; differs in a linked worktree
	bare      bool
	config    config
	refs      storer.ReferenceStorer
	disk      *objects.Disk
	store     *Store
}

// Open finds the repository that holds dir.
func Open(dir string) (*Checkout, error) {
	at, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	for {
		if c, err := openAt(at); c != nil || err != nil {
			return c, err
		}
		if at == filepath.Dir(at) {
			return nil, fmt.Errorf("%s: %w", dir, ErrNoRepository)
		}
		at = filepath.Dir(at)
	}
}

// openAt returns nil if root is not itself a repository. go-git's PlainOpen
// refuses a sparse checkout, and takes no options for its storage.
func openAt(root string) (*Checkout, error) {
	c := &Checkout{root: root, gitDir: filepath.Join(root, ".git")}
	if found, err := os.Stat(c.gitDir); err == nil && !found.IsDir() {
		link, err := os.ReadFile(c.gitDir)
		if err != nil {
			return nil, err
		}
		c.gitDir = relativeTo(root, strings.TrimSpace(strings.TrimPrefix(string(link), "gitdir:")))
		if !exists(c.gitDir, "HEAD") {
			return nil, fmt.Errorf("%s points to a repository that is gone\nhint: run git worktree repair", filepath.Join(root, ".git"))
		}
	} else if !exists(c.gitDir, "HEAD") {
		if !exists(root, "HEAD") || !exists(root, "objects") || !exists(root, "refs") {
			return nil, nil
		}
		c.gitDir, c.bare = root, true
	}
	common, err := readOptional(filepath.Join(c.gitDir, "commondir"))
	if err != nil {
		return nil, err
	}
	c.commonDir = relativeTo(c.gitDir, strings.TrimSpace(string(common)))
	if err := c.readConfig(); err != nil {
		return nil, err
	}
	if c.disk, err = objects.OpenDisk(filepath.Join(c.commonDir, "objects")); err != nil {
		return nil, err
	}
	c.refs = filesystem.NewStorage(dotgit.NewRepositoryFilesystem(objects.GitDir(c.gitDir), objects.GitDir(c.commonDir)), nil)
	c.store = &Store{objects.New(c.disk)}
	return c, nil
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

func (c *Checkout) readConfig() error {
	for _, file := range globalConfigFiles() {
		// Personal settings only supply defaults. An alias that the parser
		// cannot read, or another user's home, must not stop a command.
		_ = c.config.read(file, c.gitDir, 0)
	}
	err := c.config.read(filepath.Join(c.commonDir, "config"), c.gitDir, 0)
	if err == nil && c.config.enabled("extensions.worktreeconfig", false) {
		err = c.config.read(filepath.Join(c.gitDir, "config.worktree"), c.gitDir, 0)
	}
	if format := c.config.get("extensions.objectformat"); format != "" && format != "sha1" {
		return fmt.Errorf("%s uses %s object names, and Sluice reads only SHA-1 repositories", c.root, format)
	}
	if format := c.config.get("extensions.refstorage"); format != "" && format != "files" {
		return fmt.Errorf("%s keeps its refs as %s, which Sluice cannot read\nhint: run git refs migrate --ref-format=files", c.root, format)
	}
	return err
}

// Root is the top of the work tree, or a bare repository's directory.
func (c *Checkout) Root() string { return c.root }

// Store returns the checkout's objects. What is added to it stays in memory.
func (c *Checkout) Store() *Store { return c.store }

// Config returns a setting of the repository or else of the user, or "".
func (c *Checkout) Config(key string) string { return c.config.get(key) }

// Origin is the address of the remote named origin, or "".
func (c *Checkout) Origin() string {
	for _, s := range c.config { // git fetches from the first of several
		if s.section == "remote" && s.subsection == "origin" && s.key == "url" {
			url := c.config.rewrite(s.value)
			if strings.HasPrefix(url, ".") {
				return relativeTo(c.root, url)
			}
			return url
		}
	}
	return ""
}

// Branch is the current branch, even before its first commit, or "" if there is none.
func (c *Checkout) Branch() string {
	// Resolve reports an unreadable HEAD.
	if head, err := c.refs.Reference(plumbing.HEAD); err == nil && head.Target().IsBranch() {
		return strings.TrimPrefix(head.Target().String(), heads)
	}
	return ""
}
