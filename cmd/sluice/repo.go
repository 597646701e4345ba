package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/forge/gitea"
	"github.com/sluice-ci/sluice/internal/forge/github"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/code"
)

var errNoRemote = errors.New("this directory has no remote named origin, and Actions' variables name no repository\n" +
	"hint: run this in a clone of the config repo, with policy/ and jobs/ at its root; `sluice check`, `plan` and `try` work without a remote")

// A repo is the directory that a command runs in, and where it is hosted.
type repo struct {
	env  *env
	root string
	// checkout is nil in a plain directory.
	checkout *git.Checkout
}

func (e *env) repo() (*repo, error) {
	dir, err := filepath.Abs(e.dir)
	if err != nil {
		return nil, err
	}
	r := &repo{env: e, root: configRoot(dir)}
	checkout, err := git.Open(dir)
	switch {
	case errors.Is(err, git.ErrNoRepository):
	case err != nil:
		return nil, err
	// A config repo inside some other repository, as an example is, is a plain directory.
	case !nested(checkout.Root(), r.root):
		r.root, r.checkout = checkout.Root(), checkout
	}
	r.root = cmp.Or(r.root, dir)
	return r, nil
}

// configRoot finds the config repo that dir lies in, or "".
func configRoot(dir string) string {
	for start := dir; ; dir = filepath.Dir(dir) {
		for _, part := range []string{"jobs", "policy"} {
			inside := strings.HasPrefix(start+string(filepath.Separator), filepath.Join(dir, part)+string(filepath.Separator))
			if info, err := os.Stat(filepath.Join(dir, part)); err == nil && info.IsDir() && (dir == start || inside) {
				return dir
			}
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// nested reports whether dir is a config repo of its own below a checkout's
// root. The name of a directory is not enough: any project may have docs/jobs/.
func nested(root, dir string) bool {
	rel, below := strings.CutPrefix(dir, root+string(filepath.Separator))
	if !below || rel == "jobs" || rel == "lib" { // These two may hold CUE in a directory named policy.
		return false
	}
	return slices.ContainsFunc([]string{"policy/*.cue", "jobs/*/*.cue"}, func(pattern string) bool {
		files, _ := fs.Glob(os.DirFS(dir), pattern) // only a bad pattern fails
		return len(files) > 0
	})
}

func (r *repo) workTree() (*git.WorkTree, error) {
	if r.checkout == nil {
		return git.PlainTree(r.root), nil
	}
	return r.checkout.WorkTree()
}

// work evaluates the work tree.
func (r *repo) work(ctx context.Context) (*code.Set, error) {
	tree, err := r.workTree()
	if err != nil {
		return nil, err
	}
	return code.Load(ctx, tree)
}

// address says where the repository is hosted, and is zero for one on no forge.
func (r *repo) address() (forge.Address, error) { return forge.Locate(r.env.getenv, r.origin()) }

func (r *repo) origin() string {
	if r.checkout == nil {
		return ""
	}
	return r.checkout.Origin()
}

// source connects to the remote, if there is one. It makes no request.
func (r *repo) source(ctx context.Context) (runner.Source, error) {
	src := runner.Source{Clock: runner.SystemClock{}, Halt: r.env.getenv("SLUICE_HALT")}
	address, err := r.address()
	if err != nil {
		return src, err
	}
	url, token := address.GitURL, ""
	if address.Kind != "" {
		token = address.Token(ctx, r.env.getenv)
		if address.Kind == forge.Gitea {
			src.Forge, err = gitea.New(address.APIURL, address.Repo, token)
		} else {
			src.Forge, err = github.New(address.APIURL, address.Repo, token)
		}
	} else if url = r.origin(); url != "" && !filepath.IsAbs(url) && !strings.HasPrefix(url, "file:") {
		url = filepath.Join(r.root, url)
	}
	if err != nil || url == "" {
		return src, err
	}
	transport, err := git.Dial(url, token)
	if err != nil {
		return src, err
	}
	if r.checkout == nil {
		src.Git = git.NewRemote(transport, git.NewStore())
		return src, nil
	}
	// The checkout only saves a download: objects are asked for by the remote's hashes.
	src.Git = git.NewRemote(transport, r.checkout.Store())
	if head, err := r.checkout.Resolve("HEAD"); err == nil {
		src.Git.Offer(head)
	}
	return src, nil
}

// A view says whose jobs a command looks at.
type view int

const (
	// workTree is the work tree's jobs, against the remote's grants and ledger if there is one.
	workTree view = iota
	// remoteOrWork is the remote's default branch, or the work tree where there is no remote.
	remoteOrWork
	// hosted is the default branch of a repository on a forge.
	hosted
)

func (e *env) open(ctx context.Context, v view) (*runner.World, error) {
	r, err := e.repo()
	if err != nil {
		return nil, err
	}
	src, err := r.source(ctx)
	switch {
	case err != nil:
		return nil, err
	case v == hosted && src.Git == nil:
		return nil, errNoRemote
	case v == hosted && src.Forge == nil:
		return nil, fmt.Errorf("origin is a local path, and decisions need a forge's pull requests and issues\nhint: host the repository on GitHub or Gitea")
	case v == workTree || src.Git == nil:
		src.Work = func() (*code.Set, error) { return r.work(ctx) }
	}
	return runner.Open(ctx, src)
}

// completeJobs offers the work tree's job names to the shell.
func (e *env) completeJobs(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if r, err := e.repo(); err == nil {
		if tree, err := r.workTree(); err == nil {
			if config, err := cue.Load(cmd.Context(), tree); err == nil {
				names = config.Names()
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
