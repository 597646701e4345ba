// Package sim drives the real runner against a repository, a forge and a clock
// in memory, with real keys and signatures. It can sign grants, so only tests
// may import it.
//
// Configuration that is more than plain data needs cue.Main in TestMain.
package sim

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

// Main is the default branch.
const Main = "main"

// Files maps paths to contents. An empty one deletes its path.
type Files = map[string]string

// A Repo is a private config repo on a forge. Its approvers are ada, who signs,
// and bo, who merges.
type Repo struct {
	Git   *git.Memory
	Forge *Forge
	// Scripts stands in for the jobs, by name. A job without one gets Succeed.
	Scripts map[string]Script

	t     testing.TB
	clock runner.Clock

	mu     sync.Mutex
	runs   int
	starts []*Start
}

// New returns a repository of files and policy/people.cue. Its clock starts on
// Monday 4 January 2027 at 08:00 UTC, and moves only when something sleeps.
func New(t testing.TB, files Files) *Repo { return newRepo(t, &manualClock{now: epoch()}, files) }

// Bubble runs test on a repository as New makes it, in a synctest bubble. There
// runs can overlap and deadlines pass, but configuration must be plain data.
func Bubble(t *testing.T, files Files, test func(*testing.T, *Repo)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(epoch()))
		test(t, newRepo(t, runner.SystemClock{}, files))
	})
}

func epoch() time.Time { return time.Date(2027, 1, 4, 8, 0, 0, 0, time.UTC) }

func newRepo(t testing.TB, clock runner.Clock, files Files) *Repo {
	r := &Repo{Git: git.NewMemory(Main), Scripts: map[string]Script{}, t: t, clock: clock}
	r.Forge = newForge(r)
	all := Files{"policy/people.cue": People(fmt.Sprintf("{key: %q}", RunnerKey(0).Line))}
	maps.Copy(all, files)
	r.Push(all)
	return r
}

// Now is the forge's time.
func (r *Repo) Now() time.Time { return r.clock.Now() }

// Advance lets time pass.
func (r *Repo) Advance(d time.Duration) { r.clock.Sleep(context.Background(), d) }

// AdvanceTo lets time pass until an RFC 3339 time.
func (r *Repo) AdvanceTo(stamp string) {
	r.t.Helper()
	at, err := time.Parse(time.RFC3339, stamp)
	if r.check(err); at.Before(r.Now()) {
		r.t.Fatalf("%s is past: it is %s", stamp, r.Now())
	}
	r.Advance(at.Sub(r.Now()))
}

// Push commits files straight to the default branch, and returns the commit.
func (r *Repo) Push(files Files) string {
	r.t.Helper()
	return r.Forge.advance(r.commit(Main, "Change files", changesOf(files)), false)
}

// Ledger returns the files at the ledger's tip.
func (r *Repo) Ledger() *git.Tree {
	r.t.Helper()
	tree, err := r.Git.Store().Tree(r.Git.Branch(receipts.Branch))
	r.check(err)
	return tree
}

// commit writes a commit on top of branch, and moves nothing.
func (r *Repo) commit(branch, message string, changes map[string]git.Change) string {
	r.t.Helper()
	commit, err := r.Git.Store().Write(git.NewCommit{Parent: r.Git.Branch(branch), Changes: changes,
		Message: message, Author: "ada", Email: "ada@example.com", Time: r.Now()})
	r.check(err)
	return commit
}

func changesOf(files Files) map[string]git.Change {
	changes := map[string]git.Change{}
	for path, content := range files {
		changes[path] = git.Change{Data: []byte(content), Delete: content == ""}
	}
	return changes
}

func (r *Repo) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

type manualClock struct {
	mu  sync.Mutex
	now time.Time
}

func (c *manualClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *manualClock) Sleep(_ context.Context, d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(d)
}
