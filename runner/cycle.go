package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/receipts"
)

// beforeCycle leaves out the templates, and the jobs that follow them.
func (r *run) beforeCycle(jobs []*cue.Job) []*cue.Job {
	later := following(r.Code, isTemplate)
	return slices.DeleteFunc(slices.Clone(jobs), func(j *cue.Job) bool { return later[j.Name] })
}

// cycle begins the cycle that is due, and runs the templates that it allows and
// the rest of jobs. It returns jobs with any that it took over from other shards.
func (r *run) cycle(ctx context.Context, jobs []*cue.Job) []*cue.Job {
	mine := map[string]bool{}
	for _, job := range jobs {
		mine[job.Name] = true
	}
	seen := map[string]bool{}
	for _, e := range r.skipped {
		seen[e.Name] = true
	}
	// A further round is for a template that needs what the last one ran.
	for first, progress := true, true; progress; first = false {
		taken := r.claimActs(ctx, mine)
		if len(taken) == 0 && !first {
			break
		}
		followers := following(r.Code, func(j *cue.Job) bool { return slices.Contains(taken, j.Name) })
		var round []*cue.Job
		for _, job := range r.replan().concerned(r.Names) {
			if followers[job.Name] && !mine[job.Name] {
				mine[job.Name], jobs = true, append(slices.Clip(jobs), job)
			}
			if mine[job.Name] && !r.ran[job.Name] && (!seen[job.Name] || followers[job.Name]) {
				round = append(round, job)
			}
		}
		r.skipped = slices.DeleteFunc(r.skipped, func(e receipts.Entry) bool { return mine[e.Name] && (!seen[e.Name] || followers[e.Name]) })
		ran := len(r.ran)
		r.dispatch(ctx, round)
		progress = len(r.ran) > ran
		if len(taken) > 0 {
			r.Ledger.Stage(r.releaseActs)
		}
	}
	return jobs
}

// claimActs pushes one commit that begins the cycle, if it is due, and spends
// maxActs on the templates that it returns. With neither to do, it makes no call.
func (r *run) claimActs(ctx context.Context, mine map[string]bool) (taken []string) {
	if ctx.Err() != nil || r.faulted() || !slices.ContainsFunc(r.Code.Jobs, isTemplate) {
		return nil
	}
	can := func(s *Step) bool { return !r.ran[s.Name] && r.inTime(s) }
	if p := r.replan(); (len(r.Names) > 0 || p.dueCycle() == nil) &&
		!slices.ContainsFunc(templatesOf(p.concerned(r.Names)), func(j *cue.Job) bool { return can(p.step(j)) }) {
		return nil
	}
	err := r.commit(ctx, true, receipts.Write{Subject: "Record a cycle", Decide: func(tx *receipts.Tx) {
		s := r.steward(r.replan())
		read := func(job *cue.Job) receipts.Reading { return observer{r.World, s.cycle, r.Key.Unseal}.read(ctx, job) }
		s.follow()
		if slot := s.dueCycle(); slot != nil && len(r.Names) == 0 && !s.awaitsOthers(*slot, mine) {
			r.cycled = true
			r.survey(ctx, s)
			s.begin(*slot, read)
		}
		taken = s.take(s.concerned(r.Names), can, read)
		s.record(tx)
	}})
	if err != nil {
		r.fail(err)
		r.Ledger.Stage(r.releaseActs) // The push may have landed after all.
		return nil
	}
	return taken
}

// awaitsOthers reports whether another shard or run has yet to record a result
// that a template reads. The last of them to push begins the cycle.
func (p *planner) awaitsOthers(slot receipts.Slot, mine map[string]bool) bool {
	due := slot.Time
	if !slot.Cron {
		due = p.cycle.Slots.Settled.Add(p.code.Policy.Initiative.Fresh)
	}
	var sources []string
	for _, job := range templatesOf(p.code.Jobs) {
		sources = append(append(sources, sourceOf(job.Trigger.Signal)), job.After...)
	}
	later := following(p.code, isTemplate)
	return slices.ContainsFunc(sources, func(name string) bool {
		job, last := p.code.Job(name), p.state.Job(name).Last
		if job == nil || later[name] || last != nil && !last.At.Before(due) {
			return false
		}
		step := p.step(job)
		return step.Reason == Running || step.Action == ActionRun && !mine[name]
	})
}

// claimed holds a template for which this run has pushed no claim.
func (r *run) claimed(step *Step) bool {
	act := r.Ledger.State().Initiative.Template(step.Name).Act
	if step.job.Trigger == nil || act.Run == r.run.Run && act.Slot == step.Slot.Key && r.Clock.Now().Before(act.Until) {
		return true
	}
	step.hold(Dependency, "this run has no claim on it; the next run takes it", "")
	step.blocks = heldBlocks(step)
	return false
}

// addAct gives a template's task the reading that led to it, and its claim's deadline.
func (t *task) addAct(act receipts.Act) {
	if t.job.Trigger != nil && act.Slot == t.slot.Key {
		t.entry.Trigger = &act.Reading
		t.limit(act.Until.Add(-claimMargin), errors.New("it was stopped at its claim's deadline"))
	}
}

// releaseActs leaves to the next run the acts that this one claimed and did not end.
func (r *run) releaseActs(tx *receipts.Tx) {
	for _, t := range tx.Initiative.Templates {
		if t.Act.Run == r.run.Run && !t.Act.Ended {
			t.Act.Run, t.Act.Until = "", time.Time{}
		}
	}
}
