package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

const (
	// namedLife is how long a job that was named, and held, stays on the board.
	namedLife = 7 * 24 * time.Hour
	// ownReminder is how long a slot must last to get a reminder of its own.
	// Shorter ones share one, or an hourly job would notify every hour.
	ownReminder = 23 * time.Hour
)

// A notice is one thing to tell. Its key, which starts with its job, changes
// only when a person would want to hear of it again.
type notice struct {
	Waiting
	key string
	// early says that it is not news yet, though it stands if it was told.
	early bool
}

// news is all that people should know by now.
type news struct {
	notices []notice
	// unsettled holds the jobs whose state says nothing for the moment, as while another shard works on them.
	unsettled map[string]bool
	// body is the managed issue's text. It holds no time relative to now.
	body string
}

func keyOf(parts ...string) string {
	return policy.Short(policy.Hash([]byte(strings.Join(parts, "\n"))))
}

// since returns what is new to a channel that was told of those keys, and the keys that then stand.
func (n *news) since(told []string) (fresh []notice, keys []string) {
	for _, item := range n.notices {
		_, known := slices.BinarySearch(told, item.key)
		if !known && !item.early {
			fresh = append(fresh, item)
		}
		if known || !item.early {
			keys = append(keys, item.key)
		}
	}
	for _, key := range told {
		if job, _, _ := strings.Cut(key, " "); n.unsettled[job] {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return fresh, slices.Compact(keys)
}

func (w *World) news() *news {
	p := w.planner(nil, "")
	status := w.status(p.plan(w.Code.Jobs, 1))
	n := &news{unsettled: map[string]bool{}}
	for _, item := range status.Waiting {
		step, about := p.steps[item.Job], p.about(item)
		told := notice{Waiting: item, key: item.Job + " " + keyOf(item.Kind, about)}
		if step == nil || item.Command != step.Command {
			n.notices = append(n.notices, told)
			continue
		}
		told.early = step.Reason == policy.Unapproved && len(step.After) > 0 // What it will ask for is yet to be written.
		n.notices = append(append(n.notices, told), p.reminder(step, told)...)
	}
	var notes []Waiting
	for _, job := range status.Jobs {
		n.unsettled[job.Name] = job.Reason == Running || job.Reason == policy.Halted || len(job.After) > 0
		notes = append(notes, p.noteworthy(job)...)
	}
	for _, use := range status.Connections {
		if use.Headroom < 0 {
			notes = append(notes, Waiting{use.Effect, "over budget", fmt.Sprintf("this effect made more than its budget of %d connections in a day", use.Budget), "sluice status"})
		}
	}
	notes = slices.Compact(notes)
	for _, item := range notes {
		n.notices = append(n.notices, notice{Waiting: item, key: item.Job + " " + keyOf(item.Kind, p.about(item))})
	}
	n.body, _ = render.Doc{
		Lead:     "Sluice keeps this issue up to date, comments when there is news, and closes it when nothing waits. Subscribe to be notified.",
		Sections: []render.Section{waitingSection(status), waitingTable("Also", notes)},
	}.Within(maxPost, seeStatus)
	return n
}

// about says which wait of its kind an item is. Its words may change while it stays the same wait.
func (p *planner) about(item Waiting) string {
	state, job := p.state.Job(item.Job), p.code.Job(item.Job)
	switch kind := policy.Reason(item.Kind); {
	case kind == policy.Unapproved && job != nil:
		return p.code.Digest(item.Job) + policy.DraftBytes(p.subject(job).Draft)
	case kind == AwaitingReview && state.Pending != nil:
		return state.Pending.ID
	case kind == policy.Blocked && state.Block != nil:
		return state.Block.ID
	case item.Kind == string(receipts.Indeterminate) && state.Claim != nil:
		return state.Claim.ID
	case item.Kind == kindHandoff && state.Handoff != nil:
		return state.Handoff.ID + p.refusedAnswers[item.Job]
	case item.Kind == string(receipts.Failed), item.Kind == kindGraduate, item.Kind == kindUnreadable, kind == Idle:
		return ""
	}
	return item.Why
}

// noteworthy lists what a person should hear of a job, beside what waits on them.
func (p *planner) noteworthy(s JobStatus) (items []Waiting) {
	if s.Reason == policy.Capped && s.job.Trigger == nil || s.Reason == Idle || s.unfed {
		items = append(items, Waiting{s.Name, string(s.Reason), s.Cause, ""})
	}
	if s.Live != nil && s.NeedsGrant && s.Action != ActionRun {
		items = append(items, Waiting{s.Name, "grant expires", fmt.Sprintf("its grant ends at %s, before its next run", policy.Stamp(s.Live.Until)), s.Live.Renew})
	}
	return items
}

// reminder falls due at the last run that is sure to come before the slot that step waits with is missed.
func (p *planner) reminder(step *Step, of notice) []notice {
	if step.Slot == nil || step.job.CatchUpAll || triggerOf(step.job) == onAge {
		return nil
	}
	times := p.upcoming(step.job, 1)
	if len(times) == 0 {
		return nil
	}
	from, missed := step.Slot.Time, times[0]
	if !step.Slot.Cron {
		from = time.Time{}
		for _, need := range step.job.Needs {
			if result := p.state.Job(need.Job).Result; result != nil && result.At.After(from) {
				from = result.At
			}
		}
	} else if late := from.Add(step.job.Lateness); step.job.Lateness > 0 && late.Before(missed) {
		missed = late
	}
	life, key := missed.Sub(from), of.key+" reminder"
	if life >= ownReminder {
		key += " " + keyOf(step.Slot.Key)
	}
	lead := min(p.code.Policy.Tick+cronDelay, life/2)
	why := fmt.Sprintf("it is still %s, and its slot is missed at %s", of.Kind, policy.Stamp(missed))
	return []notice{{Waiting: Waiting{step.Name, "reminder", why, step.Command}, key: key, early: of.early || missed.Sub(p.gate.Now) > lead}}
}

// heldWhenNamed returns those of the jobs that a run named which only naming
// makes due, and which are still held.
func (w *World) heldWhenNamed(asked map[string]time.Time) (steps []*Step) {
	if len(asked) == 0 {
		return nil
	}
	plain := w.planner(nil, "")
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		job, last := w.Code.Job(name), plain.state.Job(name).Last
		if job == nil || last != nil && last.At.After(asked[name]) || plain.gate.Now.Sub(asked[name]) > namedLife {
			continue
		}
		if step := w.planner(map[string]bool{name: true}, localRun+"plan").step(job); Held(step.Reason) && !Held(plain.step(job).Reason) {
			steps = append(steps, step)
		}
	}
	return steps
}

// keepNamed remembers the jobs that this run named in vain. No slot stays owed
// for them, so nothing else would show that they were held.
func (r *run) keepNamed() {
	if r.Halt != "" {
		return
	}
	known := r.Ledger.State().Notices.Named
	asked := maps.Clone(known)
	for _, e := range r.skipped {
		if r.named[e.Name] && Held(e.Reason) && asked[e.Name].IsZero() {
			put(&asked, e.Name, r.Clock.Now())
		}
	}
	held := map[string]time.Time{}
	for _, step := range r.heldWhenNamed(asked) {
		held[step.Name] = asked[step.Name]
	}
	if maps.Equal(held, known) {
		return
	}
	r.Ledger.Stage(func(tx *receipts.Tx) {
		maps.DeleteFunc(tx.Notices.Named, func(name string, at time.Time) bool { return at.Equal(asked[name]) })
		for name, at := range held {
			put(&tx.Notices.Named, name, at)
		}
	})
}
