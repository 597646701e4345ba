package runner

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// keptHistory is how many outcomes of each job the board shows.
const keptHistory = 10

// settle records an outcome. It is applied again whenever another run writes
// first, so it checks that the slot is still this run's to settle.
func (o *outcome) settle(tx *receipts.Tx) {
	entry, state := o.entry, tx.Edit(o.job.Name)
	defer func() { tx.Enter(entry) }()
	now := entry.EndedAt
	// A slot is kept for the next run where the job is not to blame for losing it.
	keepSlot := o.unstarted || o.interrupted && o.safeToRepeat()
	before := state.Marks

	switch claim := state.Claim; {
	case entry.Authority != nil && (claim == nil || claim.ID != entry.Authority.Claim):
		entry.Cause = "its claim had already been settled, so this changes no state"
		return
	case entry.Authority != nil:
		before = claim.Before
		o.closeClaim(tx, state, keepSlot)
	case claim != nil || state.Pending != nil || !stillOwed(tx.State, o.job, o.slot):
		entry.Cause = "an overlapping run recorded this slot first, so nothing of this one is published"
		return
	case !keepSlot:
		spend(state, o.slot, now)
	}

	if !keepSlot {
		o.lapse(tx)
	}
	switch entry.Status {
	case receipts.Completed, receipts.Partial:
		o.publish(tx, state, &entry)
	case receipts.Delegated:
		o.queue(state, now)
	case receipts.Skipped:
		state.Handoff = nil
	}
	end(state, receipts.Ending{Status: entry.Status, At: now, Summary: joined(entry.Cause, entry.Summary), Digest: entry.Digest})
	if entry.Reason == policy.Blocked {
		state.Reply = "" // A question is no result, so a fresh job is due again once it has its answer.
	} else if !entry.Status.Bad() {
		state.Settled, state.Failures, state.Reply = now, 0, ""
	} else if !keepSlot {
		state.Failures++
	}
	o.block(state, before)
	o.settleAct(tx, keepSlot)
}

func joined(a, b string) string {
	if a != "" && b != "" {
		return a + ": " + b
	}
	return a + b
}

func end(state *receipts.Job, ending receipts.Ending) {
	state.Last = &ending
	state.History = append(state.History, ending.Status)
	state.History = state.History[max(len(state.History)-keptHistory, 0):]
}

func newResult(job, slot string, outputs map[string]receipts.Output, now time.Time) *receipts.Result {
	r := &receipts.Result{At: now, Outputs: maps.Clone(outputs)}
	r.ID = policy.Hash([]byte(job + "\n" + slot + "\n" + policy.Fingerprint(r.Hashes())))[:32]
	return r
}

// publish makes the outputs the job's result, or offers them for review.
func (o *outcome) publish(tx *receipts.Tx, state *receipts.Job, entry *receipts.Entry) {
	result := newResult(o.job.Name, o.slot.Key, o.outputs, entry.EndedAt)
	if state.Handoff = nil; o.job.Judges != "" {
		result.Answers = o.slot.Upstream
	}
	o.attachChange(result)
	switch {
	case o.job.Autonomy != cue.Supervised:
		result.Digest, result.Sequence = entry.Digest, tx.Sequence+1
		release(state, result)
		adoptJudgement(tx, o.code, o.job, entry.EndedAt)
	case wasDenied(state, result.Outputs):
		entry.Status, entry.Reason, entry.Cause = receipts.Skipped, policy.Denied, "it left the same bytes as a result that was denied"
	default:
		entry.Status, state.Pending = receipts.Gated, result
	}
}

// wasDenied reports whether a person has denied a result with those very outputs.
func wasDenied(state *receipts.Job, outputs map[string]receipts.Output) bool {
	return len(outputs) > 0 && slices.Contains(state.DeniedBytes, policy.Fingerprint((&receipts.Result{Outputs: outputs}).Hashes()))
}

// queue opens a handoff, unless that very request is open or answered.
func (o *outcome) queue(state *receipts.Job, now time.Time) {
	switch handoff := *o.handoff; {
	case hasAnswer(state, handoff.ID):
		state.Handoff = nil
	case state.Handoff == nil || state.Handoff.ID != handoff.ID:
		handoff.At = now
		state.Handoff = &handoff
	}
}

// block stops a job that has asked a question, or that keeps failing.
func (o *outcome) block(state *receipts.Job, before receipts.Marks) {
	question := o.question
	if limit := o.job.BlockAfter; question == "" && limit > 0 && state.Failures >= limit && o.entry.Status == receipts.Failed {
		question = fmt.Sprintf("it failed %d times in a row; the last time, %s", state.Failures, state.Last.Summary)
	}
	if question == "" {
		return
	}
	id := policy.Hash([]byte(o.job.Name + "\n" + o.slot.Key + "\n" + o.entry.EndedAt.String()))[:32]
	state.Block = &receipts.Block{ID: id, Question: question, Digest: o.entry.Digest}
	if o.safeToRepeat() && (o.entry.Status == receipts.Failed || o.entry.Status == receipts.Skipped) {
		state.Block.Resume = &before
	}
}

// countConnections adds what the job reached to its effects' daily use.
func (o *outcome) countConnections(tx *receipts.Tx) {
	hour := o.entry.EndedAt.Truncate(time.Hour)
	for _, reached := range o.entry.Reached {
		for _, e := range o.job.Effects {
			if !slices.ContainsFunc(e.Hosts, func(host string) bool { return sandbox.Matches(host, reached.Address) }) {
				continue
			}
			i := slices.IndexFunc(tx.Connections, func(c receipts.Connections) bool {
				return c.Effect == e.Name && c.Address == reached.Address && c.Hour.Equal(hour)
			})
			if i < 0 {
				i, tx.Connections = len(tx.Connections), append(tx.Connections, receipts.Connections{Effect: e.Name, Address: reached.Address, Hour: hour})
			}
			tx.Connections[i].Count += reached.Connections
		}
	}
}
