package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/stop"
)

// resolvedAs starts the summary of an outcome that a person settled.
const resolvedAs = "resolved as "

// reconcile brings the ledger's state up to date with the world. A run commits
// the result; commands that only read plan on it and throw it away. What takes
// authority away comes before what gives it.
func (w *World) reconcile(tx *receipts.Tx) {
	now := w.Clock.Now()
	for _, s := range w.stops {
		recordStop(tx, s, now)
	}
	w.recordRemovals(tx, now)
	w.expireClaims(tx, now)
	w.recordAnswers(tx) // An accept may name an answer that no run has recorded yet.
	w.recordDecisions(tx)
	w.recordJobs(tx)
	w.recordCycle(tx)
}

func recordStop(tx *receipts.Tx, s stop.Stop, now time.Time) {
	lasting := receipts.Stop{Issue: s.Issue, Denial: s.Kind == stop.Deny, Job: s.Job, By: s.By}
	if slices.Contains(tx.Done, s.Issue) && s.Kind != stop.Halt || slices.Contains(tx.Lifted, s.Issue) || slices.Contains(tx.Stops, lasting) {
		return
	}
	event := receipts.Event{Kind: string(s.Kind), At: now, Job: s.Job, By: s.By, Issue: s.Issue}
	if s.Kind == stop.Halt || s.Kind == stop.Deny && s.Draft+s.Result == "" {
		tx.Stops = append(tx.Stops, lasting)
	} else {
		tx.Done = append(tx.Done, s.Issue)
	}
	if s.Kind == stop.Deny {
		deny(tx.Edit(s.Job), s, now)
	}
	if s.Kind != stop.Revoke {
		tx.Note(event)
		return
	}
	for _, id := range s.Grants {
		tx.Dead[id], event.Decision = fmt.Sprintf("it was revoked by %s in issue #%d", s.By, s.Issue), id
		tx.Note(event)
	}
}

func deny(state *receipts.Job, s stop.Stop, now time.Time) {
	state.Streak = 0
	refused := policy.DraftBytes(s.Draft)
	// A run may have carried out an accept between the denial's making and its own reading of it.
	for _, result := range []**receipts.Result{&state.Pending, &state.Result} {
		if *result == nil || (*result).ID != s.Result {
			continue
		}
		if len((*result).Outputs) > 0 {
			refused = policy.Fingerprint((*result).Hashes())
		}
		*result = nil
		end(state, receipts.Ending{Status: receipts.Skipped, At: now, Summary: "its result was denied by " + s.By, Digest: state.Last.Digest})
	}
	if refused != "" && !slices.Contains(state.DeniedBytes, refused) {
		state.DeniedBytes = append(state.DeniedBytes, refused)
	}
}

func (w *World) recordRemovals(tx *receipts.Tx, now time.Time) {
	for _, id := range slices.Sorted(maps.Keys(tx.Decisions)) {
		known := tx.Decisions[id]
		gone := w.decisions.byID[id] == nil || w.decisions.removed[id]
		if gone && tx.Dead[id] == "" && !known.Applied && now.Before(known.Expires) {
			tx.Dead[id] = "it was revoked: its file was removed from the default branch"
			tx.Note(receipts.Event{Kind: "removed", At: now, Decision: id})
		}
	}
}

// expireClaims settles the claims of runs that died.
func (w *World) expireClaims(tx *receipts.Tx, now time.Time) {
	var expired []string
	for name, state := range tx.Jobs {
		if c := state.Claim; c != nil && !c.Unknown && c.Run != w.run.Run && now.After(c.Deadline) {
			expired = append(expired, name)
		}
	}
	slices.Sort(expired)
	for _, name := range expired {
		state := tx.Edit(name)
		claim := state.Claim
		ending := receipts.Ending{Status: receipts.Indeterminate, At: claim.Deadline, Digest: claim.Digest,
			Summary: fmt.Sprintf("run %s claimed it and never reported back", claim.Run)}
		markDraft(tx, state, claim)
		if claim.Unknown = true; claim.Repeatable {
			ending.Status, state.Claim = receipts.Failed, nil
			returnSlot(state, claim)
		}
		end(state, ending)
		tx.Note(receipts.Event{Kind: claimExpired, At: now, Job: name, Claim: claim.ID, Detail: string(ending.Status)})
	}
}

// recordDecisions remembers each decision that could count, keeps the evidence
// of those that do, and carries out accepts and resolves.
func (w *World) recordDecisions(tx *receipts.Tx) {
	gate := w.gate(tx.State)
	for _, d := range w.decisions.all {
		if gate.Screen(d.Signed) != nil {
			continue
		}
		if tx.Decisions[d.ID] == nil {
			tx.Decisions[d.ID] = &receipts.Known{Expires: d.ExpiresAt}
		}
		known := tx.Decisions[d.ID]
		if known.Applied || known.Honoured && d.Kind == policy.Grant {
			continue
		}
		// An answer acts once and for good, so it waits until its revocation could be seen.
		if _, err := gate.Admit(d.Signed); err != nil || d.Kind != policy.Grant && w.stopsUnread && w.Repo.HasIssues {
			continue
		}
		tx.Honour(d.Signed)
		tx.Note(receipts.Event{Kind: string(d.Kind), At: gate.Now, By: d.Signer, Decision: d.ID, Issue: d.Evidence.Merge.Pull, Detail: scopeNames(d.Decision)})
		if known.Applied = d.Kind != policy.Grant; known.Applied {
			w.apply(tx, d.Decision, gate.Now)
		}
	}
	for name, grants := range w.decisions.grants {
		if windows := gate.Windows(tx.Job(name).Windows, grants); len(windows) > 0 {
			tx.Edit(name).Windows = windows
		}
	}
}

// apply carries out an accept or a resolve. Each part names exactly what it
// answers, and does nothing if that has gone.
func (w *World) apply(tx *receipts.Tx, d *policy.Decision, now time.Time) {
	tx.Stops = slices.DeleteFunc(tx.Stops, func(s receipts.Stop) bool {
		lifted := slices.Contains(d.Lifts, s.Issue)
		if lifted && !slices.Contains(tx.Lifted, s.Issue) {
			tx.Lifted = append(tx.Lifted, s.Issue)
		}
		return lifted
	})
	for _, scope := range d.Jobs {
		state := tx.Jobs[scope.Name]
		if state == nil {
			continue
		}
		if state.Pending != nil && state.Pending.ID == scope.Result {
			release(state, state.Pending)
			state.Last.Status = receipts.Completed
			if job := w.Code.Job(scope.Name); job != nil {
				adoptJudgement(tx, w.Code, job, now)
			}
		}
		if claim := state.Claim; claim != nil && claim.Unknown && claim.ID == scope.Claim {
			w.resolveClaim(state, scope, now)
			tx.Note(receipts.Event{Kind: claimResolved, At: now, Job: scope.Name, By: d.Signer, Claim: claim.ID, Detail: string(scope.Outcome)})
		}
		if state.Block != nil && state.Block.ID == scope.Block {
			unblock(state)
			state.Reply = scope.Reply
		}
	}
}

func (w *World) resolveClaim(state *receipts.Job, scope policy.Scope, now time.Time) {
	claim := state.Claim
	state.Claim, state.Failures = nil, 0
	state.Last.Summary = resolvedAs + string(scope.Outcome)
	if scope.Outcome == policy.NotSent {
		state.Last.Status = receipts.Failed
		returnSlot(state, claim)
		return
	}
	state.Last.Status, state.Settled = receipts.Completed, claim.At
	// Its outputs were never published, so only a job that owes none has a new result.
	if job := w.Code.Job(scope.Name); job != nil && len(job.Outputs) == 0 {
		state.Result = newResult(scope.Name, claim.Slot.Key, nil, now)
	}
}

func unblock(state *receipts.Job) {
	if state.Block.Resume != nil {
		state.Marks = *state.Block.Resume
	}
	state.Block, state.Failures = nil, 0
}

// recordJobs notes changes of code and of schedule.
func (w *World) recordJobs(tx *receipts.Tx) {
	for _, job := range w.Code.Jobs {
		if len(job.Problems) == 0 {
			w.recordJob(tx, job)
		}
	}
	// A job that comes back is new, unless a broken directory is hiding it.
	for name, state := range tx.Jobs {
		if len(w.Code.Problems) == 0 && w.Code.Job(name) == nil {
			state.Marks.Schedule = ""
		}
	}
}

func (w *World) recordJob(tx *receipts.Tx, job *cue.Job) {
	if block := tx.Job(job.Name).Block; block != nil && block.Digest != w.Code.Digest(job.Name) {
		unblock(tx.Edit(job.Name))
	}
	if key := scheduleKey(job); tx.Job(job.Name).Marks.Schedule != key {
		w.recordSchedule(&tx.Edit(job.Name).Marks, key)
	}
}

// recordSchedule lets a new schedule owe no past slots; one at this very instant is not past.
func (w *World) recordSchedule(marks *receipts.Marks, key string) {
	if marks.Schedule != key {
		if from := cmp.Or(w.tipMoved, w.started).Add(-time.Nanosecond).Truncate(time.Second); from.After(marks.Cursor) {
			marks.Cursor = from
		}
		marks.Schedule = key
	}
}

// scopeNames lists the jobs that a decision names, in brief.
func scopeNames(d *policy.Decision) string {
	const shown = 5
	var names []string
	for _, scope := range d.Jobs[:min(len(d.Jobs), shown)] {
		names = append(names, scope.Name)
	}
	if more := len(d.Jobs) - shown; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
