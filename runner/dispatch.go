package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

var errBudget = errors.New("it was stopped at the end of the run's time budget")

// A dispatch runs a set of jobs, each as soon as those before it have ended.
// One goroutine decides and writes the ledger; only the jobs run beside it.
type dispatch struct {
	*run
	// p is the planner for the ledger's present state.
	p          *planner
	waiting    map[string]int
	dependents map[string][]string
	ready      []string
	active     int
	ended      chan *outcome
	// unpushed says that a gated job has ended and the ledger does not know yet.
	unpushed bool
	begun    bool
}

// workers is well above the cores, since most jobs wait on something.
func workers() int { return max(16, 4*runtime.NumCPU()) }

// dispatch runs those of jobs that are due. When ctx ends they are stopped, and
// what is known is still recorded.
func (r *run) dispatch(ctx context.Context, jobs []*cue.Job) {
	d := &dispatch{run: r, p: r.replan(), waiting: map[string]int{}, dependents: map[string][]string{}, ended: make(chan *outcome, workers())}
	for _, job := range jobs {
		d.waiting[job.Name] = 0
		for _, before := range job.After {
			if _, concerned := d.waiting[before]; concerned {
				d.waiting[job.Name]++
				d.dependents[before] = append(d.dependents[before], job.Name)
			}
		}
		if d.waiting[job.Name] == 0 {
			d.ready = append(d.ready, job.Name)
		}
	}
	for len(d.ready) > 0 || d.active > 0 || d.unpushed {
		if gated := d.startReady(ctx); len(gated) > 0 {
			d.claimAndStart(ctx, gated)
		} else if d.unpushed {
			d.pushResults()
		} else if d.active > 0 {
			d.collect(ctx)
		}
	}
}

// startReady starts the ready jobs that need no claim, and returns those that do.
func (d *dispatch) startReady(ctx context.Context) (gated []string) {
	for len(d.ready) > 0 && d.active+len(gated) < workers() {
		name := d.ready[0]
		d.ready = d.ready[1:]
		job := d.Code.Job(name)
		if job == nil { // It left the default branch during this run.
			d.release(name)
			continue
		}
		switch step := d.p.step(job); {
		case !d.startable(step) || !d.mayStart(ctx, step):
			d.skip(step)
			d.release(name)
		case job.Gated():
			gated = append(gated, name)
		default:
			t, err := d.newTask(d.p, step, d.Key)
			if err != nil {
				d.finish(ctx, notStarted(t, d.Clock.Now(), err))
				continue
			}
			t.limit(d.budgetEnd(), errBudget)
			d.start(ctx, t)
		}
	}
	return gated
}

// startable reports whether step's job can start now, and holds it if the plan
// counted on something that this run cannot give it.
func (r *run) startable(step *Step) bool { return r.inTime(step) && r.claimed(step) }

// inTime is startable, short of the claim that a template needs.
func (r *run) inTime(step *Step) bool {
	left := r.budgetEnd().Sub(r.Clock.Now())
	switch {
	case step.Action != ActionRun:
	case len(step.After) > 0:
		step.hold(Dependency, strings.Join(step.After, ", ")+" is still owed", "")
	case left <= 0 || step.job.Gated() && left < attemptSpan(step.job):
		step.hold(policy.Capped, "too little of the run's time budget is left for it; the next run takes it", "")
	default:
		return true
	}
	step.blocks = cmp.Or(step.blocks, heldBlocks(step))
	return false
}

// mayStart holds every job once the run is interrupted or the ledger is in doubt.
func (d *dispatch) mayStart(ctx context.Context, step *Step) bool {
	if !d.begun {
		d.begun = true
		d.fail(d.checkRewind(ctx, forGood))
	}
	switch {
	case ctx.Err() != nil:
		step.hold(policy.Halted, "the run was interrupted", "")
	case d.faulted():
		step.hold(policy.Halted, "the ledger fails verification", "")
	default:
		return true
	}
	step.blocks = heldBlocks(step)
	return false
}

func (d *dispatch) claimAndStart(ctx context.Context, names []string) {
	b, err := d.claim(ctx, names)
	d.p = d.replan()
	if err != nil {
		d.fail(err)
		for _, name := range names {
			if job := d.Code.Job(name); job != nil {
				step := d.p.step(job)
				step.hold(policy.Halted, fmt.Sprintf("its claim did not land: %v", err), "")
				step.blocks = heldBlocks(step)
				d.skip(step)
			}
			d.release(name)
		}
		return
	}
	d.unpushed = false
	for _, t := range b.claimed {
		if now := d.Clock.Now(); now.Sub(t.entry.Authority.At) > maxClaimAge {
			b.failed = append(b.failed, notStarted(t, now, errLateClaim))
		} else {
			d.start(ctx, t)
		}
	}
	for _, o := range b.failed {
		d.finish(ctx, o)
	}
	d.ready = append(d.ready, b.others...)
}

func (d *dispatch) pushResults() {
	d.unpushed = false
	// A failure here is not final: the results stay staged for the next commit.
	if err := d.commit(d.grace, false, receipts.Write{Subject: "Record results"}); isFault(err) {
		d.fail(err)
	}
	d.p = d.replan()
}

func (d *dispatch) start(ctx context.Context, t *task) {
	d.active++
	delete(d.named, t.job.Name)
	t.log = d.Watch.Started(t.job.Name)
	go func() { d.ended <- execute(ctx, d.executor, d.Clock, t) }()
}

// collect waits for one job to end, and takes any others that have.
func (d *dispatch) collect(ctx context.Context) {
	for more := true; more; more = len(d.ended) > 0 {
		d.active--
		d.finish(ctx, <-d.ended)
	}
}

func (d *dispatch) finish(ctx context.Context, o *outcome) {
	job, entry := o.job, o.entry
	d.Ledger.Stage(o.settle)
	d.ran[job.Name] = true
	delete(d.named, job.Name)
	d.p.gate.Now = d.Clock.Now()
	delete(d.p.steps, job.Name)
	delete(d.p.steps, job.Judges)
	d.unpushed = d.unpushed || entry.Authority != nil || job.Trigger != nil
	if last := d.Ledger.State().Job(job.Name).Last; last != nil && last.Status == receipts.Gated && last.At.Equal(entry.EndedAt) {
		entry.Status = receipts.Gated
	}
	d.Watch.Ended(entry)
	if entry.Authority != nil && entry.Authority.Graduated {
		d.announce(d.grace)
		d.p = d.replan()
	}
	// It may owe a further slot, or hold a grant for a further draft.
	if !o.unstarted && ctx.Err() == nil && (job.CatchUpAll || job.Approval == cue.Content && !entry.Status.Bad()) {
		d.ready = append(d.ready, job.Name)
		return
	}
	d.release(job.Name)
}

func (d *dispatch) release(name string) {
	for _, dependent := range d.dependents[name] {
		if d.waiting[dependent]--; d.waiting[dependent] == 0 {
			d.ready = append(d.ready, dependent)
		}
	}
}

// skip notes a job that this run leaves alone.
func (r *run) skip(step *Step) {
	if r.ran[step.Name] {
		return
	}
	entry := receipts.Entry{Name: step.Name, Digest: step.Digest, Status: receipts.Skipped, Reason: step.Reason, Cause: step.Cause, Effects: step.Effects}
	if claim := r.Ledger.State().Job(step.Name).Claim; claim != nil && claim.Unknown {
		entry.Status = receipts.Indeterminate
	}
	r.skipped = append(r.skipped, entry)
	if step.Command != "" {
		r.commands[step.Name] = step.Command
	}
}
