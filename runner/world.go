package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/code"
	"github.com/sluice-ci/sluice/runner/stop"
)

// A Clock is the time. Only tests have another than SystemClock.
type Clock interface {
	Now() time.Time
	// Sleep returns early when ctx ends.
	Sleep(ctx context.Context, d time.Duration)
}

// SystemClock is the machine's.
type SystemClock struct{}

// Now is time.Now, in UTC.
func (SystemClock) Now() time.Time { return time.Now().UTC() }

// Sleep waits for d.
func (SystemClock) Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// A Source is where the facts come from. Without Git the ledger is empty, and
// without Forge no grant is live.
type Source struct {
	Git   *git.Remote
	Forge forge.Client
	Clock Clock
	// Halt is the value of SLUICE_HALT.
	Halt string
	// Work stands in for the jobs at the default branch's tip. A run has none.
	Work func() (*code.Set, error)
}

// A World is a repository as its remote shows it: the default branch's tip, the
// decisions there, the stops on the forge, and the verified ledger.
type World struct {
	Source
	Repo forge.Repo
	Refs git.Refs
	// Tip is the default branch's, and Policy is the one there.
	Tip    string
	Tree   fs.FS
	Policy *cue.Policy
	Code   *code.Set
	Ledger *receipts.Ledger

	started        time.Time
	tipMoved       time.Time
	run            receipts.Receipt
	mergeWait      time.Duration
	decisions      decisions
	stops          []stop.Stop
	stopsUnread    bool
	answers        []answerFile
	refusedAnswers map[string]string
	// unsure says why no effect may start, when something could not be read.
	unsure   string
	activity activity
	// clockError is how far the forge's clock is ahead of ours.
	clockError time.Duration
}

// Open reads the world.
func Open(ctx context.Context, src Source) (*World, error) {
	w := newWorld(src)
	return w, w.refresh(ctx)
}

func newWorld(src Source) *World {
	if src.Work != nil {
		src.Work = sync.OnceValues(src.Work)
	}
	return &World{Source: src, started: src.Clock.Now()}
}

// refresh reads all that can change under a run. The calls that do not depend
// on each other go out together, since round trips are most of an idle run.
func (w *World) refresh(ctx context.Context) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	repo := func() error { return nil }
	var stopsErr error
	if w.Forge != nil {
		if w.Repo.ID == 0 {
			repo = sync.OnceValue(func() error { return w.readRepo(ctx) })
			calls.Go(func() { _ = repo() })
		}
		calls.Go(func() { w.stops, stopsErr = stop.Read(ctx, w.Forge) })
	}
	if w.Work != nil {
		calls.Go(func() { _, _ = w.Work() })
	}
	err := w.readBranches(ctx, repo)
	calls.Wait()
	w.stopsUnread = stopsErr != nil
	if err = cmp.Or(repo(), err); err != nil {
		return err
	}
	w.dropLifted(ctx)
	if w.unsure = ""; w.stopsUnread {
		w.unsure = "the halt switch cannot be read, which counts as on: " + text.Clip(stopsErr.Error(), 300)
	} else if w.Forge != nil && !w.Repo.HasIssues {
		w.unsure = "the halt switch cannot be read, which counts as on: the repository has issues turned off"
	}
	return w.Use(ctx, w.Code)
}

// dropLifted drops the stops that a resolve has ended and the ledger has since
// forgotten. A listing can lag, or be older than the ledger that was read beside it.
func (w *World) dropLifted(ctx context.Context) {
	w.stops = slices.DeleteFunc(w.stops, func(s stop.Stop) bool { return !w.inForce(s) && stop.Lifted(ctx, w.Forge, s.Issue) })
}

func (w *World) inForce(s stop.Stop) bool {
	return slices.ContainsFunc(w.Ledger.State().Stops, func(kept receipts.Stop) bool { return kept.Issue == s.Issue })
}

func (w *World) readRepo(ctx context.Context) (err error) {
	if w.Repo, err = w.Forge.Repo(ctx); err != nil {
		return fmt.Errorf("reading the repository from the forge: %w", err)
	}
	if !w.Repo.Clock.IsZero() {
		w.clockError = w.Repo.Clock.Sub(w.Clock.Now())
	}
	return nil
}

// readBranches reads the default branch and the ledger as of one instant.
func (w *World) readBranches(ctx context.Context, repo func() error) (err error) {
	if w.Git != nil {
		if w.Refs, err = w.Git.Refs(ctx); err != nil {
			return fmt.Errorf("reading the remote's branches: %w", err)
		}
	}
	if err := repo(); err != nil {
		return err
	}
	w.Repo.DefaultBranch = cmp.Or(w.Repo.DefaultBranch, w.Refs.Default)
	tip, ledger := w.Refs.Branches[w.Repo.DefaultBranch], w.Refs.Branches[receipts.Branch]
	if w.Ledger == nil {
		w.run.Repository = policy.Repository{Name: cmp.Or(w.Repo.Name, "repository"), ID: w.Repo.ID}
		w.Ledger = receipts.New(w.Git, w.run)
	}
	if tip != w.Tip || w.Code == nil {
		// The ledger comes in while the default branch is evaluated.
		var fetch sync.WaitGroup
		if ledger != "" && w.Ledger.Tip() == "" {
			fetch.Go(func() { _ = w.Git.Need(ctx, ledger) }) // Follow asks again.
		}
		err := w.readTip(ctx, tip)
		if fetch.Wait(); err != nil {
			return err
		}
	}
	if err := w.Ledger.Follow(ctx, ledger, w.Policy.RunnerKeys); err != nil {
		return err
	}
	if w.decisions.byID == nil || w.decisions.tip != w.Tip {
		if err := w.readDecisions(); err != nil {
			return err
		}
	}
	return w.checkLedgerExists()
}

// readTip changes nothing unless all of the new tip can be read.
func (w *World) readTip(ctx context.Context, tip string) (err error) {
	var tree fs.FS
	if tip != "" {
		if tree, err = w.TreeAt(ctx, tip); err != nil {
			return err
		}
	}
	set, rules, err := w.evaluate(ctx, tree)
	if err != nil {
		return err
	}
	if w.Tip != "" {
		w.tipMoved = w.Clock.Now()
	}
	w.Tip, w.Tree, w.Code, w.Policy = tip, tree, set, rules
	return nil
}

// evaluate returns the jobs to plan, and the policy that grants answer to.
func (w *World) evaluate(ctx context.Context, tree fs.FS) (*code.Set, *cue.Policy, error) {
	onBranch := func(err error) error { return fmt.Errorf("on the remote's default branch:\n%w", err) }
	if w.Work == nil {
		if tree == nil {
			return nil, nil, onBranch(cue.ErrNoRepo)
		}
		set, err := code.Load(ctx, tree)
		if err != nil {
			return nil, nil, onBranch(err)
		}
		return set, set.Policy, nil
	}
	set, err := w.Work()
	if err != nil {
		return nil, nil, err
	}
	if tree == nil {
		return set, set.Policy, nil
	}
	rules, err := cue.LoadPolicy(ctx, tree)
	if errors.Is(err, cue.ErrNoRepo) {
		return set, &cue.Policy{}, nil
	} else if err != nil {
		return nil, nil, onBranch(err)
	}
	return set, rules, nil
}

// TreeAt fetches a commit's files.
func (w *World) TreeAt(ctx context.Context, commit string) (*git.Tree, error) {
	if err := w.Git.Need(ctx, commit); err != nil {
		return nil, fmt.Errorf("fetching commit %s: %w", policy.Short(commit), err)
	}
	return w.Git.Tree(commit)
}

// Use plans other jobs from now on, against the same grants and ledger.
func (w *World) Use(ctx context.Context, set *code.Set) error {
	w.Code = set
	for _, read := range []func(context.Context) error{w.findRemovals, w.gatherEvidence, w.readAnswers, w.readActivity} {
		if err := read(ctx); err != nil {
			return err
		}
	}
	return w.Ledger.Prepare(w.reconcile)
}

// Gate judges decisions as of now.
func (w *World) Gate() policy.Gate { return w.gate(w.Ledger.State()) }

func (w *World) gate(state *receipts.State) policy.Gate {
	return policy.Gate{Policy: w.Policy, Repository: w.run.Repository, Ledger: state.Position(), Now: w.Clock.Now(), Dead: state.Dead}
}

func (w *World) planner(named map[string]bool, run string) *planner {
	halt := w.unsure
	if w.Halt != "" {
		halt = "SLUICE_HALT is set"
	}
	return newPlanner(facts{code: w.Code, state: w.Ledger.State(), gate: w.Gate(), grants: w.decisions.grants, hints: w.decisions.hint,
		started: w.started, named: named, run: run, holder: w.run.Run, halt: halt, activity: &w.activity, refusedAnswers: w.refusedAnswers})
}

// Plan says what a run would do now, with each job's next times. Naming jobs
// makes them due, and narrows the plan to them and what they need.
func (w *World) Plan(ctx context.Context, names []string, next int) (*Plan, error) {
	named, err := w.Named(names)
	if err != nil {
		return nil, err
	}
	w.findPending(ctx, named)
	p := w.planner(named, localRun+"plan")
	jobs := p.concerned(names)
	w.foresee(ctx, p, jobs)
	return p.plan(jobs, next), nil
}

// Named checks that each of names is a job.
func (w *World) Named(names []string) (map[string]bool, error) {
	named := map[string]bool{}
	for _, name := range names {
		if w.Code.Job(name) == nil {
			hint := "`sluice plan` lists the jobs"
			if near := text.Nearest(name, w.Code.Names()); near != "" {
				hint = fmt.Sprintf("did you mean %q?", near)
			} else if w.Work == nil {
				hint = "only jobs on the remote's default branch count here"
			}
			return nil, fmt.Errorf("there is no job %q\nhint: %s", name, hint)
		}
		named[name] = true
	}
	return named, nil
}

// At moves a world that is only read to another time.
func (w *World) At(t time.Time) error {
	w.Clock, w.started = fixedClock{at: t}, t
	return w.Ledger.Prepare(w.reconcile)
}

type fixedClock struct {
	SystemClock
	at time.Time
}

func (c fixedClock) Now() time.Time { return c.at }
