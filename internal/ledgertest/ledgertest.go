// Package ledgertest writes a long, signed ledger to disk, far sooner than that
// many runs would. It signs a grant, so only tests and benchmarks may import it.
package ledgertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os/exec"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/git/server"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/code"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

const (
	// MaxRuns is about as many as one grant lasts for, at one a minute.
	MaxRuns = 125_000
	// RepositoryID is the forge's id that the ledger names.
	RepositoryID = 1

	main = "main"
	// batch is how many runs are held in memory.
	batch = 5_000
)

// A Repo is a generated repository.
type Repo struct {
	// RunnerKey is the value for SLUICE_RUNNER_KEY.
	RunnerKey string
	// Commits is the ledger's length, and Effects the number of gated starts in it.
	Commits, Effects int
}

// A generator is a repository in the making.
type generator struct {
	Repo
	dir  string
	now  time.Time
	key  *keys.Runner
	refs git.Refs
	// remote holds what is not yet on disk, over what is.
	remote *git.Remote
	set    *code.Set
	grant  *policy.Signed
}

// Generate makes dir a bare repository, with git. Its branch main has ten jobs
// that are due every minute, and its ledger that many runs, a minute apart and
// ending a minute or two ago. They go through the real ledger writer: each
// completes three jobs, and every tenth also claims and completes the job with
// an effect. The packs hold no deltas until `git repack -adf`.
func Generate(ctx context.Context, dir string, runs int) (*Repo, error) {
	if runs < 1 || runs > MaxRuns {
		return nil, fmt.Errorf("a generated ledger has 1 to %d runs", MaxRuns)
	}
	g := &generator{dir: dir, refs: git.Refs{Default: main, Branches: map[string]string{}},
		now: time.Now().UTC().Truncate(time.Minute).Add(-time.Duration(runs) * time.Minute)}
	g.remote = git.NewRemote(g, git.NewStore())
	if err := runGit(ctx, "init", "--quiet", "--bare", "--initial-branch", main, dir); err != nil {
		return nil, err
	}
	if err := g.begin(ctx); err != nil {
		return nil, err
	}
	for n := 2; n <= runs; n++ {
		g.now = g.now.Add(time.Minute)
		if err := g.run(ctx, n); err != nil {
			return nil, err
		}
		if n%batch == 0 {
			if err := g.flush(ctx); err != nil {
				return nil, err
			}
		}
	}
	return &g.Repo, g.flush(ctx)
}

// flush has git fetch what is in memory, and starts again from the disk.
func (g *generator) flush(ctx context.Context) error {
	web := httptest.NewServer(server.Repo{Store: g.remote.Store, Head: "refs/heads/" + main, Refs: func() map[string]string {
		return map[string]string{"refs/heads/" + main: g.refs.Branches[main], "refs/heads/" + receipts.Branch: g.refs.Branches[receipts.Branch]}
	}})
	defer web.Close()
	err := runGit(ctx, "-C", g.dir, "-c", "fetch.unpackLimit=1", "fetch", "--quiet", "--no-auto-gc", web.URL+"/ledger.git", "refs/heads/*:refs/heads/*")
	if err != nil {
		return err
	}
	disk, err := git.Open(g.dir)
	if err == nil {
		g.remote = git.NewRemote(g, disk.Store())
	}
	return err
}

func runGit(ctx context.Context, args ...string) error {
	if out, err := exec.CommandContext(ctx, "git", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("git %v: %w: %s", args, err, out)
	}
	return nil
}

// A generator is its own git.Transport, runner.Clock and runner.Watcher.

func (g *generator) Refs(context.Context) (git.Refs, error) { return g.refs, nil }

func (g *generator) Fetch(context.Context, *git.Store, git.FetchRequest) error { return git.ErrMissing }

func (g *generator) Push(_ context.Context, _ *git.Store, branch, _, commit string) error {
	g.refs.Branches[branch] = commit
	g.Commits++
	return nil
}

func (g *generator) Now() time.Time                       { return g.now }
func (g *generator) Sleep(context.Context, time.Duration) {}
func (g *generator) Started(string) io.Writer             { return io.Discard }
func (g *generator) Ended(receipts.Entry)                 {}
func (g *generator) Warn(string)                          {}

// succeed stands in for the sandbox.
type succeed struct{}

func (succeed) Run(context.Context, sandbox.Spec) (sandbox.Result, error) {
	return sandbox.Result{}, nil
}

// firstRun starts the ledger with the state and the pages that the real runner
// leaves. Its own commit is dropped: without a forge it names no repository.
func (g *generator) firstRun(ctx context.Context) error {
	src := runner.Source{Git: g.remote, Clock: g}
	_, err := runner.Run(ctx, src, runner.Options{Key: g.key, Watch: g, WorkflowRun: "1", Version: version,
		Sandbox: func(*cue.Policy) (runner.Executor, error) { return succeed{}, nil }})
	if err != nil {
		return err
	}
	world, err := runner.Open(ctx, src)
	if err != nil {
		return err
	}
	tree, err := g.remote.Tree(world.Ledger.Tip())
	if err != nil {
		return err
	}
	g.Commits = 0
	write := g.write("Record the first run", func(tx *receipts.Tx) { tx.Books, tx.Jobs = world.Ledger.State().Books, world.Ledger.State().Jobs })
	write.Pages = func(*receipts.Tx) ([]byte, []byte, error) {
		plan, errPlan := tree.ReadFile("plan.json")
		board, errBoard := tree.ReadFile("README.md")
		return plan, board, errors.Join(errPlan, errBoard)
	}
	return receipts.New(g.remote, g.receipt(1)).Commit(ctx, write, g.Sleep)
}
