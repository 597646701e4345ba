package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/code"
	"github.com/sluice-ci/sluice/runner/initiative"
)

const onlyAsks = "a template that only asks, and has nothing to run"

func isTemplate(job *cue.Job) bool { return job != nil && len(job.Problems) == 0 && job.Trigger != nil }

func templatesOf(jobs []*cue.Job) (templates []*cue.Job) {
	for _, job := range jobs {
		if isTemplate(job) {
			templates = append(templates, job)
		}
	}
	return templates
}

// sourceOf returns the job that a signal is about, if there is one.
func sourceOf(s cue.Signal) string {
	job, _, _ := strings.Cut(s.Output, "/")
	return cmp.Or(job, s.Failing, s.SinceSuccess)
}

// following returns the jobs for which leads is true, and all that come after them.
func following(set *code.Set, leads func(*cue.Job) bool) map[string]bool {
	follows := map[string]bool{}
	for _, job := range set.Jobs {
		if leads(job) || slices.ContainsFunc(job.After, func(name string) bool { return follows[name] }) {
			follows[job.Name] = true
		}
	}
	return follows
}

// cycleJob lets the cycle take its slots as a job does. It alone has no name.
func cycleJob(rules *cue.Policy) *cue.Job {
	return &cue.Job{Schedule: rules.Initiative.Schedule, Timezone: rules.Initiative.Timezone, Fresh: rules.Initiative.Fresh}
}

// slotsOf returns the state that holds job's spent slots.
func (p *planner) slotsOf(job *cue.Job) *receipts.Job {
	if job.Name == "" {
		return &p.cycle.Slots
	}
	return p.state.Job(job.Name)
}

// recordCycle notes a change of the cycle's schedule. It has none until there is a template.
func (w *World) recordCycle(tx *receipts.Tx) {
	if marks := &tx.Initiative.Slots.Marks; slices.ContainsFunc(w.Code.Jobs, isTemplate) {
		w.recordSchedule(marks, scheduleKey(cycleJob(w.Code.Policy)))
	} else if len(w.Code.Problems) == 0 {
		marks.Schedule = ""
	}
}

// dueCycle returns the slot of the cycle that may begin now, or nil.
func (p *planner) dueCycle() *receipts.Slot {
	if q := p.code.Policy.QuietHours; !slices.ContainsFunc(p.code.Jobs, isTemplate) || q != nil && quiet(q, p.gate.Now) {
		return nil
	}
	slot, _ := p.slot(cycleJob(p.code.Policy))
	return slot
}

// owes reports whether the present cycle has yet to treat job as of that tier,
// which its code and the policy must still give it.
func (p *planner) owes(job *cue.Job, tier receipts.Tier) bool {
	t := p.cycle.Template(job.Name)
	return t.Owed && t.Reading.Tier == tier && t.Digest == p.code.Digest(job.Name) && initiative.TierOf(job, p.code.Policy.Initiative, t.Reading) == tier
}

// underWay reports whether some run has the right to start an act.
func (p *planner) underWay(act receipts.Act) bool { return !act.Ended && p.gate.Now.Before(act.Until) }

// cycleSlot fills in the slot that the cycle gives a template, or says why there is none.
func (p *planner) cycleSlot(job *cue.Job, slot *receipts.Slot) (why string) {
	switch t := p.cycle.Template(job.Name); {
	case len(job.Run) == 0:
		return onlyAsks
	case p.underWay(t.Act) && t.Act.Digest == p.code.Digest(job.Name):
		slot.Key = t.Act.Slot
	case p.owes(job, receipts.TierA):
		slot.Key = "cycle:" + p.cycle.Cycle.Key
	}
	if slot.Key == "cycle:"+p.cycle.Cycle.Key {
		slot.Time = p.cycle.Cycle.Time
	}
	return "a template, which waits for a cycle to choose it"
}

// capAct holds a template that another run is busy with, or for which the cycle has no act left.
func (p *planner) capAct(s *Step) {
	if s.job.Trigger == nil || s.Action != ActionRun {
		return
	}
	switch t, limit := p.cycle.Template(s.Name), p.code.Policy.Initiative.MaxActs; {
	case p.underWay(t.Act) && (t.Act.Run != p.holder || t.Act.Slot != s.Slot.Key):
		s.hold(Running, fmt.Sprintf("run %s has claimed it until %s", t.Act.Run, policy.Stamp(t.Act.Until)), "")
	case t.Act.Ended || t.Ticket.Closing():
		s.hold(Running, "the issue of its last run is still to be written", "")
	case t.Act.Slot != s.Slot.Key && p.cycle.Acts >= limit:
		s.hold(policy.Capped, fmt.Sprintf("maxActs: this cycle has had the %d that it allows", limit), "")
	}
}

// rests says why a cycle would leave a template alone although it is of that tier.
func (p *planner) rests(job *cue.Job, tier receipts.Tier) string {
	t, state, digest := p.cycle.Template(job.Name), p.state.Job(job.Name), p.code.Digest(job.Name)
	stuck := tier == receipts.TierA && t.Stuck == digest
	switch {
	case tier == receipts.TierNone:
	case (tier == receipts.TierB || stuck) && !t.Closed.IsZero():
		return "a person closed its issue, so it rests until its signal clears or " + policy.Stamp(t.Closed.Add(p.code.Policy.Initiative.Cooldown))
	case stuck:
		return "its last run needs a person; it runs again once its code changes"
	case t.Act.Ended || p.underWay(t.Act):
		return "its run is not finished"
	case tier == receipts.TierB && p.stop(job.Name, true) != "":
		return p.stop(job.Name, true)
	case tier == receipts.TierB && t.Ticket.ID != "":
		return "it has an issue already"
	case tier == receipts.TierA && awaitsMerge(job, state.Proposal) && state.Last.Digest == digest:
		return "its proposal waits to be merged"
	}
	return ""
}

func awaitsMerge(job *cue.Job, p *receipts.Proposal) bool {
	return len(job.Proposes) > 0 && p != nil && (p.Owed() || p.State == receipts.PullOpen)
}

// ranked returns the templates among jobs, the first to be served first.
func (p *planner) ranked(jobs []*cue.Job) []*cue.Job {
	templates := templatesOf(jobs)
	slices.SortFunc(templates, func(a, b *cue.Job) int {
		return cmp.Or(initiative.Compare(p.cycle.Template(a.Name), p.cycle.Template(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return templates
}
