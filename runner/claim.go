package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

const (
	// claimMargin lets a job's result reach the ledger before its claim is taken for dead.
	claimMargin = 5 * time.Second
	// maxClaimAge bounds the time from the gate's ruling to the job's start, in
	// which a halt or a revocation would go unseen.
	maxClaimAge = time.Minute
)

var errLateClaim = errors.New("its claim was confirmed too late")

// A batch is what one attempt at claiming decided. It counts only if its commit lands.
type batch struct {
	claimed []*task
	failed  []*outcome
	// others are the jobs that, on second look, need no claim.
	others []string
}

// claim re-reads the world, puts the jobs before the gate again, and pushes one
// commit that spends their slots, uses and caps. Only then may they start.
func (r *run) claim(ctx context.Context, names []string) (batch, error) {
	var b batch
	err := r.commit(ctx, true, receipts.Write{Subject: "Claim " + strings.Join(names[:min(len(names), 3)], ", "), Decide: func(tx *receipts.Tx) {
		b = batch{}
		p := r.replan()
		for _, name := range names {
			r.claimOne(ctx, tx, p, name, &b)
		}
	}})
	return b, err
}

func (r *run) claimOne(ctx context.Context, tx *receipts.Tx, p *planner, name string, b *batch) {
	job := r.Code.Job(name)
	delete(p.steps, name) // It may have been planned before this batch spent a cap.
	if job == nil || !job.Gated() || !r.startable(p.step(job)) {
		b.others = append(b.others, name)
		return
	}
	step := p.step(job)
	t, err := r.newTask(p, step, r.Key)
	if err == nil {
		err = t.reach(r.Getenv)
	}
	if err == nil {
		err = t.load(ctx)
	}
	if err != nil {
		b.failed = append(b.failed, notStarted(t, r.Clock.Now(), err))
		return
	}
	now, permit := p.gate.Now, step.permit
	t.deadline, t.overtime = now.Add(span(job)+claimMargin/2), errors.New("it was stopped at its claim's deadline")
	t.limit(r.budgetEnd(), errBudget)
	t.limit(permit.Until, fmt.Errorf("it was stopped when its grant expired at %s", policy.Stamp(permit.Until)))
	claim := &receipts.Claim{
		ID:  policy.Hash(fmt.Appendf(nil, "%s\n%s\n%d", t.entry.EffectID, r.run.Run, tx.Sequence))[:32],
		Run: r.run.Run, Slot: t.slot, Digest: step.Digest, Grant: permit.Grant.ID, Draft: permit.Scope.Draft, Effects: step.Effects,
		At: now, Deadline: t.deadline.Add(claimMargin / 2), Repeatable: job.Repeatable(),
	}
	t.entry.Status, t.entry.StartedAt = receipts.Running, now
	t.entry.Authority = &receipts.Authority{
		Claim: claim.ID, Grant: claim.Grant, Signer: permit.Grant.Signer, Pull: permit.Grant.Evidence.Merge.Pull, Approvers: permit.Approvers,
		Source: r.Tip, At: now, Graduated: permit.Scope.Graduated, Content: permit.Scope.Content,
	}
	if claim.Draft != "" {
		t.lineage = p.lineage(job)
	} else if permit.Scope.Graduated {
		claim.Unread = draftID(tx.State, job)
	}
	take(tx, t, claim)
	b.claimed = append(b.claimed, t)
}

// limit brings the task's deadline forward to at.
func (t *task) limit(at time.Time, why error) {
	if t.deadline.IsZero() || at.Before(t.deadline) {
		t.deadline, t.overtime = at, why
	}
}

// take spends the slot, the use and the caps.
func take(tx *receipts.Tx, t *task, claim *receipts.Claim) {
	state, scope := tx.Edit(t.job.Name), t.permit.Scope
	claim.Before, state.Claim = state.Marks, claim
	spend(state, t.slot, claim.At)
	put(&state.Uses, claim.Grant, state.Uses[claim.Grant]+1)
	for _, e := range t.job.Effects {
		if e.MaxPerDay > 0 {
			tx.Starts[e.Name] = append(tx.Starts[e.Name], claim.At)
		}
	}
	if claim.Draft != "" && !scope.Verbatim() {
		state.Streak = 0
	}
	// The debt of a notice goes in with the claim, so that a crash cannot lose it.
	if scope.Graduated {
		tx.Notices.Unsent = append(tx.Notices.Unsent, receipts.Send{Claim: claim.ID, Job: t.job.Name, At: claim.At, Content: inputs(tx.State, t.job)})
	}
	tx.Enter(t.entry)
}

// closeClaim settles the task's claim by what the sandbox saw, never by the job's word alone.
func (o *outcome) closeClaim(tx *receipts.Tx, state *receipts.Job, keepSlot bool) {
	claim, status := state.Claim, o.entry.Status
	o.countConnections(tx)
	if claim.Unknown = status == receipts.Indeterminate; !claim.Unknown {
		state.Claim = nil
	}
	if keepSlot {
		defer returnSlot(state, claim) // After its draft is marked.
	}
	if !o.connected && (status == receipts.Failed || o.entry.Reason == policy.Blocked) {
		refund(tx, state, claim)
		return
	}
	markDraft(tx, state, claim)
	if sent := status == receipts.Completed || status == receipts.Partial; sent && claim.Draft != "" && o.permit.Scope.Verbatim() {
		if state.StreakOf != o.lineage {
			state.Streak, state.StreakOf = 0, o.lineage
		}
		state.Streak++
	}
}

// markDraft keeps a second grant for the same draft from sending it again.
func markDraft(tx *receipts.Tx, state *receipts.Job, claim *receipts.Claim) {
	if draft := cmp.Or(claim.Draft, claim.Unread); draft != "" {
		put(&state.Drafts, draft, receipts.SentDraft{Sequence: tx.Sequence + 1, At: claim.At})
	}
}

func returnSlot(state *receipts.Job, claim *receipts.Claim) {
	state.Marks = claim.Before
	delete(state.Runs, claim.Slot.Run)
	draft := cmp.Or(claim.Draft, claim.Unread)
	if sent, marked := state.Drafts[draft]; marked && sent.At.Equal(claim.At) {
		sent.Owed = true
		state.Drafts[draft] = sent
	}
}

// refund returns the use and the caps of a claim under which nothing left.
func refund(tx *receipts.Tx, state *receipts.Job, claim *receipts.Claim) {
	if state.Uses[claim.Grant] > 0 {
		state.Uses[claim.Grant]--
	}
	for _, effect := range claim.Effects {
		if i := slices.IndexFunc(tx.Starts[effect], claim.At.Equal); i >= 0 {
			tx.Starts[effect] = slices.Delete(tx.Starts[effect], i, i+1)
		}
	}
	tx.Notices.Unsent = slices.DeleteFunc(tx.Notices.Unsent, func(s receipts.Send) bool { return s.Claim == claim.ID })
}

// releaseUnstarted gives back the claims of this run that landed after it had
// given up on their push. No job of this run is under way when it is called.
func (r *run) releaseUnstarted(tx *receipts.Tx) {
	for _, entry := range slices.Clone(tx.Receipt.Jobs) {
		state := tx.Job(entry.Name)
		if claim := state.Claim; entry.Status == receipts.Running && claim != nil && claim.ID == entry.Authority.Claim {
			state.Claim = nil
			returnSlot(state, claim)
			refund(tx, state, claim)
			entry.Status, entry.Cause, entry.EndedAt = receipts.Failed, "it did not start: "+errLateClaim.Error(), r.Clock.Now()
			end(state, receipts.Ending{Status: entry.Status, At: entry.EndedAt, Summary: entry.Cause, Digest: entry.Digest})
			tx.Enter(entry)
		}
	}
}
