package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/sandbox"
	"github.com/sluice-ci/sluice/runner/stop"
)

const (
	// graceTime is how long a run goes on recording after an interrupt. Actions
	// sends SIGTERM 7.5 seconds after SIGINT, and kills at 10.
	graceTime = 7 * time.Second
	// mergeWait is how long GitHub's answers may lag a merge.
	mergeWait     = 45 * time.Second
	concludeTries = 3
)

// Options is what a run is told. Nothing here can skip a verification.
type Options struct {
	Key *keys.Runner
	// Sandbox is called when the first job is about to start.
	Sandbox func(*cue.Policy) (Executor, error)
	// Getenv supplies the secrets.
	Getenv func(string) string
	Names  []string
	Shard  Shard
	// WorkflowRun is CI's id, the same for every attempt and shard, and URL its
	// page. Both are empty outside CI.
	WorkflowRun, URL string
	Version          string
	Watch            Watcher
}

// A Watcher follows a run's jobs. It is called from one goroutine.
type Watcher interface {
	// Started returns where the job's log goes.
	Started(job string) io.Writer
	Ended(receipts.Entry)
	// Warn reports a fault that does not fail the run.
	Warn(message string)
}

// A Summary is what a run did.
type Summary struct {
	Run string `json:"run"`
	// Jobs has one entry for each job concerned.
	Jobs   []receipts.Entry `json:"jobs"`
	Events []receipts.Event `json:"events,omitempty"`
	// Commit is the ledger's commit with the receipt, if there was anything to record.
	Commit   string       `json:"commit,omitempty"`
	Problems cue.Problems `json:"problems,omitempty"`
	// Commands holds what releases each held job.
	Commands map[string]string `json:"-"`
	// Board renders the board as the run left it.
	Board func() render.Doc `json:"-"`
}

// A run is one invocation of Run.
type run struct {
	*World
	Options
	executor lazyExecutor
	// grace outlives an interrupt for long enough to record it.
	grace context.Context
	// id is what a named job's slot is keyed by; named holds those yet to start.
	id    string
	named map[string]bool

	ran      map[string]bool
	skipped  []receipts.Entry
	commands map[string]string
	written  string
	// cycled says that the run has begun a cycle, which looks after the templates' pull requests.
	cycled bool
	// halfRead says that the run has moved to a tip on which it may not write.
	halfRead bool
	// rewindChecked is when the forge last vouched for the ledger's history.
	rewindChecked   time.Time
	earlierRewrites []int64
	err             error
}

// Run runs what is due at the remote's default branch, and records it. With an
// error, the Summary is nil unless some of the run took place.
func Run(ctx context.Context, src Source, o Options) (*Summary, error) {
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(graceTime, cancel) })()

	r := &run{World: newWorld(src), Options: o, grace: grace, id: o.WorkflowRun, ran: map[string]bool{}, commands: map[string]string{}}
	unique := strings.ToLower(rand.Text()[:10])
	if r.id == "" {
		r.id = localRun + r.started.Format("150405")
	}
	r.run = receipts.Receipt{Run: r.id + "-" + unique, URL: o.URL, Version: o.Version, StartedAt: r.started}
	if o.WorkflowRun == "" {
		r.id = r.run.Run
	}
	r.mergeWait = mergeWait
	jobs, err := r.begin(ctx)
	if err != nil {
		return nil, err
	}

	r.announce(ctx)
	r.dispatch(ctx, r.beforeCycle(jobs))
	jobs = r.cycle(ctx, jobs)
	if ctx.Err() == nil && !r.faulted() {
		r.propose(ctx)
		r.track(ctx)
		r.unmarkReopened(ctx)
		r.closeStops(ctx)
		r.notify(ctx)
	}
	if !r.faulted() {
		r.conclude()
	}
	if ctx.Err() == nil && r.err == nil {
		r.heartbeat(ctx)
	}
	return r.summary(jobs), errors.Join(r.err, ctx.Err())
}

// begin reads the world, refuses to start where that would be unsafe, and
// returns the jobs that concern this run.
func (r *run) begin(ctx context.Context) ([]*cue.Job, error) {
	err := r.refresh(ctx)
	if err == nil {
		err = r.preflight()
	}
	if err == nil {
		r.named, err = r.Named(r.Names)
	}
	if err != nil {
		return nil, err
	}
	r.inheritStops(ctx)
	r.reseal(ctx)
	r.findPending(ctx, r.named)
	p := r.replan()
	jobs := r.Shard.pick(r.Code.Config, p.concerned(r.Names))
	// An idle run starts no sandbox, and one that cannot have it records nothing.
	rules := r.Policy
	r.executor = sync.OnceValues(func() (Executor, error) { return r.Sandbox(rules) })
	if slices.ContainsFunc(jobs, func(j *cue.Job) bool { return p.step(j).Action == ActionRun }) {
		_, err = r.executor()
	}
	return jobs, err
}

// A lazyExecutor starts the sandbox when it is first needed.
type lazyExecutor func() (Executor, error)

func (start lazyExecutor) Run(ctx context.Context, spec sandbox.Spec) (sandbox.Result, error) {
	exec, err := start()
	if err != nil {
		return sandbox.Result{}, err
	}
	return exec.Run(ctx, spec)
}

func (r *run) replan() *planner { return r.planner(r.named, r.id) }

func (r *run) budgetEnd() time.Time { return r.started.Add(r.Policy.RunBudget) }

// fail keeps the error that ends the run: the first, unless the ledger is at fault.
func (r *run) fail(err error) {
	if r.err == nil || isFault(err) {
		r.err = err
	}
}

func (r *run) faulted() bool { return isFault(r.err) }

func isFault(err error) bool {
	_, ok := errors.AsType[*receipts.Fault](err)
	return ok
}

// closeStops closes the issues that have had their effect, once the ledger holds it.
func (r *run) closeStops(ctx context.Context) {
	if state := r.Ledger.State(); r.Forge == nil || len(state.Done)+len(state.Lifted) == 0 {
		return
	}
	if err := r.commit(ctx, false, receipts.Write{Subject: "Record decisions"}); err != nil {
		r.fail(err)
		return
	}
	state := r.Ledger.State()
	for _, issue := range slices.Concat(state.Done, state.Lifted) {
		var err error
		if slices.Contains(state.Lifted, issue) {
			err = stop.MarkLifted(ctx, r.Forge, issue)
		}
		if err == nil {
			err = r.Forge.SetIssueOpen(ctx, issue, false)
		}
		// A forge may say "not found" of an issue that it will not let us change.
		listed := r.stopsUnread || slices.ContainsFunc(r.stops, func(s stop.Stop) bool { return s.Issue == issue })
		if deleted := errors.Is(err, forge.ErrNotFound) && !listed; err != nil && !deleted {
			r.Watch.Warn(fmt.Sprintf("issue #%d has had its effect, and could not be closed: %v", issue, err))
			continue
		}
		r.forgetStop(issue)
	}
}

// conclude writes the plan, the board and the rest of the receipt, if anything has changed.
func (r *run) conclude() {
	var plan *Plan
	write := receipts.Write{
		Subject: "Record run " + r.run.Run,
		Decide: func(tx *receipts.Tx) {
			r.releaseUnstarted(tx)
			plan = r.planner(nil, "").plan(r.Code.Jobs, 1)
			tx.Plan = plan.fingerprint()
			if len(tx.Receipt.Jobs)+len(tx.Receipt.Events) > 0 {
				tx.Touch() // Earlier commits of this run left the pages as they were.
			}
		},
		Pages: func(tx *receipts.Tx) ([]byte, []byte, error) {
			// An earlier try may have landed after all, with the skipped jobs in it.
			ran := slices.DeleteFunc(tx.Receipt.Jobs, func(e receipts.Entry) bool { return e.Slot == nil })
			tx.Receipt.Jobs = append(ran, r.skipped...)
			data, err := render.JSON(plan)
			return data, []byte(r.board(plan).Markdown()), err
		},
	}
	err := r.commit(r.grace, false, write)
	// This is the last chance for what the jobs did.
	for try := 1; try < concludeTries && errors.Is(err, git.ErrUnreachable) && len(r.Ledger.Receipt().Jobs) > 0 && r.grace.Err() == nil; try++ {
		r.Clock.Sleep(r.grace, time.Second)
		err = r.commit(r.grace, false, write)
	}
	r.fail(err)
}

func (r *run) summary(jobs []*cue.Job) *Summary {
	receipt := r.Ledger.Receipt()
	entries := map[string]receipts.Entry{}
	for _, e := range slices.Concat(r.skipped, receipt.Jobs) {
		if !entries[e.Name].Status.Bad() { // One failed slot of several is the news.
			entries[e.Name] = e
		}
	}
	s := &Summary{Run: r.run.Run, Jobs: []receipts.Entry{}, Events: receipt.Events, Commit: r.written, Problems: r.Code.Problems, Commands: r.commands}
	for _, job := range jobs {
		if e, ok := entries[job.Name]; ok {
			s.Jobs = append(s.Jobs, e)
		}
	}
	s.Board = func() render.Doc { return r.board(r.planner(nil, "").plan(r.Code.Jobs, 1)) }
	return s
}
