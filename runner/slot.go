package runner

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/cue/cron"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

const (
	// maxCatchUp is how many of the latest slots catchUp: "all" runs.
	maxCatchUp = 24
	// A failed fresh job waits firstBackoff, then twice as long each time.
	firstBackoff = 5 * time.Minute
	maxBackoff   = 6 * time.Hour
	// localRun starts the id of a run outside CI, which nobody can re-run.
	localRun   = "local-"
	missedSlot = "missed its slot"
)

// A trigger is what makes a job due without being named.
type trigger int

const (
	onlyNamed trigger = iota
	onSchedule
	onAge
	onUpstream
	onHandoff
	onSignal
)

func triggerOf(job *cue.Job) trigger {
	switch {
	case job.Trigger != nil:
		return onSignal
	case job.Schedule != "":
		return onSchedule
	case job.Fresh > 0:
		return onAge
	case job.Judges != "":
		return onHandoff
	case len(job.Needs) > 0:
		return onUpstream
	}
	return onlyNamed
}

func scheduleKey(job *cue.Job) string {
	if job.Schedule == "" {
		return ""
	}
	return strings.ToLower(strings.Join(strings.Fields(job.Schedule), " ")) + " " + job.Timezone
}

// schedule returns a valid job's schedule, parsed once for all that share it.
func (p *planner) schedule(job *cue.Job) *cron.Schedule {
	key := job.Schedule + " " + job.Timezone
	if p.schedules[key] == nil {
		p.schedules[key], _ = cron.Parse(job.Schedule, job.Timezone) // The loader has parsed it.
	}
	return p.schedules[key]
}

// slot returns the slot that job is owed, or why there is none.
func (p *planner) slot(job *cue.Job) (*receipts.Slot, string) {
	state := p.slotsOf(job)
	slot := &receipts.Slot{Time: p.started.UTC().Truncate(time.Second), Upstream: upstreamKey(p.state, job)}
	why := "runs only when named"
	switch triggerOf(job) {
	case onSchedule:
		var at time.Time
		if at, why = p.owedTime(job, state); !at.IsZero() {
			slot.Key, slot.Time, slot.Cron = "at:"+at.Format(time.RFC3339), at, true
		}
	case onAge:
		var at time.Time
		if at, why = p.staleAt(job, state); !at.After(p.started) {
			slot.Key = ageKey(state.Marks.Turn)
		}
	case onUpstream, onHandoff:
		why = "has nothing new to work on"
		if slot.Upstream != "" && slot.Upstream != state.Marks.Consumed {
			slot.Key = "on:" + slot.Upstream
		}
	case onSignal:
		why = p.cycleSlot(job, slot)
	}
	if p.named[job.Name] && len(job.Run) > 0 {
		if _, spent := state.Runs[p.run]; spent {
			why = "this workflow run has already run it"
		} else if slot.Run = p.run; slot.Key == "" {
			slot.Key = "run:" + p.run
		}
	}
	if slot.Key == "" {
		return nil, why
	}
	return slot, ""
}

// owedTime returns the oldest cron time that job still owes, or else why none.
func (p *planner) owedTime(job *cue.Job, state *receipts.Job) (time.Time, string) {
	schedule, limit := p.schedule(job), 1
	if job.CatchUpAll {
		limit = maxCatchUp
	}
	owed, why := time.Time{}, "waits for its next slot"
	if state.Marks.Schedule != scheduleKey(job) {
		return owed, why
	}
	for at := schedule.Latest(p.started); limit > 0 && at.After(state.Marks.Cursor); at, limit = schedule.Latest(at.Add(-time.Second)), limit-1 {
		switch {
		case !job.CatchUpAll && job.Lateness > 0 && p.gate.Now.Sub(at) > job.Lateness:
			why = fmt.Sprintf("%s at %s by more than its lateness", missedSlot, policy.Stamp(at))
		// Judged at the slot, so that a late tick cannot revive a skipped one.
		case job.Fresh > 0 && at.Before(state.Settled.Add(job.Fresh)):
			why = fmt.Sprintf("skipped its slot at %s, when its result was fresh", policy.Stamp(at))
		default:
			owed = at
		}
	}
	return owed, why
}

// staleAt returns when a job without a schedule is next due, and why not sooner.
func (p *planner) staleAt(job *cue.Job, state *receipts.Job) (time.Time, string) {
	if state.Failures == 0 {
		if state.Settled.IsZero() {
			return time.Time{}, ""
		}
		return state.Settled.Add(job.Fresh), "its result is fresh"
	}
	if state.Last.Digest != p.code.Digest(job.Name) {
		return time.Time{}, ""
	}
	return state.Last.At.Add(min(firstBackoff<<min(state.Failures-1, 10), maxBackoff)), "backs off after a failure"
}

// next returns the next n times at which job falls due by the clock.
func (p *planner) next(job *cue.Job, n int) []time.Time {
	times := []time.Time{}
	if len(job.Problems) > 0 || job.Autonomy == cue.Manual {
		return times
	}
	switch triggerOf(job) {
	case onSchedule:
		for at := p.schedule(job).Next(p.started); len(times) < n && !at.IsZero(); at = p.schedule(job).Next(at) {
			times = append(times, at)
		}
	case onSignal:
		return p.next(cycleJob(p.code.Policy), n)
	case onAge:
		at, _ := p.staleAt(job, p.slotsOf(job))
		if !at.After(p.started) {
			at = p.started.Add(job.Fresh)
		}
		for ; len(times) < n; at = at.Add(job.Fresh) {
			times = append(times, at.UTC().Truncate(time.Second))
		}
	}
	return times
}

// upcoming is next, and for a job that others wake, their times.
func (p *planner) upcoming(job *cue.Job, n int) []time.Time {
	var times []time.Time
	seen := map[*cue.Job]bool{nil: true}
	for queue := []*cue.Job{job}; len(queue) > 0; queue = queue[1:] {
		up := queue[0]
		if seen[up] {
			continue
		}
		seen[up] = true
		// A job with times of its own passes on no wake from further up.
		if t := triggerOf(up); t != onUpstream && t != onHandoff {
			times = append(times, p.next(up, n)...)
			continue
		}
		for _, name := range up.After {
			queue = append(queue, p.code.Job(name))
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	times = slices.CompactFunc(times, time.Time.Equal)
	return times[:min(n, len(times))]
}

func ageKey(turn string) string { return "after:" + policy.Hash([]byte(turn))[:32] }

// upstreamResults maps each job that job needs to its latest result, if it has one.
func upstreamResults(state *receipts.State, job *cue.Job) map[string]string {
	results := make(map[string]string, len(job.Needs))
	for _, need := range job.Needs {
		if r := state.Job(need.Job).Result; r != nil {
			results[need.Job] = r.ID
		}
	}
	return results
}

// upstreamKey identifies what job would work on, and is empty if that is nothing.
func upstreamKey(state *receipts.State, job *cue.Job) string {
	if job.Judges != "" {
		if h := state.Job(job.Judges).Handoff; h != nil {
			return h.ID
		}
		return ""
	}
	if results := upstreamResults(state, job); len(results) > 0 {
		return policy.Fingerprint(results)
	}
	return ""
}

// inputs returns the stored files that job gets from its needs, by "job/output".
func inputs(state *receipts.State, job *cue.Job) map[string]receipts.Output {
	files := map[string]receipts.Output{}
	for _, need := range job.Needs {
		if r := state.Job(need.Job).Result; r != nil {
			for name, o := range r.Outputs {
				if need.Output == "" || need.Output == name {
					files[need.Job+"/"+name] = o
				}
			}
		}
	}
	return files
}

// draftID identifies what a content job would send now.
func draftID(state *receipts.State, job *cue.Job) string {
	return policy.DraftID(upstreamResults(state, job), (&receipts.Result{Outputs: inputs(state, job)}).Hashes())
}

// spend marks a slot as taken.
func spend(state *receipts.Job, slot receipts.Slot, now time.Time) {
	state.Marks.Turn = slot.Key
	if slot.Cron && slot.Time.After(state.Marks.Cursor) {
		state.Marks.Cursor = slot.Time
	}
	if slot.Upstream != "" {
		state.Marks.Consumed = slot.Upstream
	}
	if slot.Run != "" && !strings.HasPrefix(slot.Run, localRun) {
		put(&state.Runs, slot.Run, now)
	}
}

// stillOwed reports whether no overlapping run has taken slot since it was planned.
func stillOwed(all *receipts.State, job *cue.Job, slot receipts.Slot) bool {
	state := all.Job(job.Name)
	kind, _, _ := strings.Cut(slot.Key, ":")
	switch kind {
	case "at":
		return slot.Time.After(state.Marks.Cursor)
	case "after":
		return slot.Key == ageKey(state.Marks.Turn)
	case "on":
		if slot.Upstream == "" { // It stands for an older draft, which only a claim can take.
			break
		}
		return slot.Upstream != state.Marks.Consumed && slot.Upstream == upstreamKey(all, job)
	case "run":
		_, spent := state.Runs[slot.Run]
		return !spent
	}
	return state.Marks.Turn != slot.Key
}

// put sets a key of a map that may still be nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
