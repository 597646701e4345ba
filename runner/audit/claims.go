package audit

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

// A claim is a start that nothing has settled yet.
type claim struct {
	receipts.Claim
	start *Start
	// lineage is set if it sends a draft verbatim.
	lineage string
}

// replayEntries goes through the run's receipt, which repeats what its earlier commits held.
func (s *step) replayEntries() error {
	var claims []receipts.Entry
	for _, e := range s.Receipt.Jobs {
		var err error
		switch {
		case e.Authority == nil:
			err = s.checkUngated(e)
		case s.starts[e.Authority.Claim] == nil:
			claims = append(claims, e)
		default:
			err = s.settle(e)
		}
		if err != nil {
			return err
		}
	}
	for _, e := range claims {
		if err := s.claim(e); err != nil {
			return err
		}
	}
	return nil
}

// checkUngated makes sure that a job which ran under no grant needed none.
func (s *step) checkUngated(e receipts.Entry) error {
	ran := e.Attempts > 0 || e.Status != receipts.Skipped && !e.Status.Bad()
	switch key := [2]string{e.Name, e.Digest}; {
	case len(e.Reached) > 0 || ran && len(e.Effects) > 0:
		return receipts.Bad("job %s ran with effects and without a grant", e.Name)
	case !ran || s.ungated[key]:
		return nil
	}
	for tip, err := range s.branch.earlierTips(s.ctx, s.at) { // The branch may have moved on while the job ran.
		if err != nil {
			return err
		}
		set, err := s.branch.code(s.ctx, tip.commit)
		if err != nil && !isFinding(err) {
			return err
		} else if err != nil || e.Digest == "" || set.Digest(e.Name) != e.Digest {
			continue
		}
		if set.Job(e.Name).Gated() {
			return receipts.Bad("job %s needs a grant, and ran without one", e.Name)
		}
		if tip.detour != "" && !slices.Contains(s.report.Detours, tip.detour) {
			s.report.Detours = append(s.report.Detours, tip.detour)
		}
		s.ungated[[2]string{e.Name, e.Digest}] = true
		return nil
	}
	return receipts.Bad("job %s ran with digest %s, which it never had on the default branch", e.Name, policy.Short(e.Digest))
}

// claim puts a start before the gate, with the audit's own counts, and then spends what it spent.
func (s *step) claim(e receipts.Entry) error {
	said, kept, own := e.Authority, s.State.Job(e.Name).Claim, s.edit(e.Name)
	switch {
	case e.Status != receipts.Running || kept == nil || kept.ID != said.Claim || e.Slot == nil:
		return receipts.Bad("job %s started without a claim pushed first", e.Name)
	case own.claim != nil:
		return receipts.Bad("job %s started while its claim %s was still open", e.Name, policy.Short(own.claim.ID))
	case s.decisions[said.Grant] == nil:
		return receipts.Bad("job %s started under grant %s, which the ledger has not honoured or which has expired", e.Name, policy.Short(said.Grant))
	}
	grant := s.decisions[said.Grant]
	gate, err := s.gate(said.At, s.Time)
	if err == nil {
		err = s.follow(grant, gate.Policy)
	}
	if err != nil {
		return err
	}
	set, err := s.branch.code(s.ctx, s.branch.commits[s.at])
	if err != nil {
		return err
	}
	job := set.Job(e.Name)
	if job == nil || len(job.Problems) > 0 {
		return receipts.Bad("job %s started, and was missing or invalid on the default branch", e.Name)
	}
	state := *s.State
	state.Starts = s.caps
	subject := runner.Subject(set, &state, gate, job)
	subject.Uses = own.uses
	if pinned, _ := grant.Scope(job.Name); subject.SentDrafts != nil {
		subject.SentDrafts[pinned.Draft] = max(subject.SentDrafts[pinned.Draft], own.drafts[pinned.Draft])
	}
	subject.Streak = func() int { return own.streakOf(runner.Lineage(set, job)) }
	ruling := runner.Rule(&state, gate, subject, grant.Signed)
	permit := ruling.Permit
	if permit == nil {
		return receipts.Bad("job %s started, and the gate refuses it (%s): %s", e.Name, ruling.Reason, ruling.Cause)
	}

	// These share their strings with the grant, so that a long history stays small.
	scope := permit.Scope
	start := &Start{Name: scope.Name, Digest: scope.Digest, Status: receipts.Running, Effects: scope.Effects, Slot: e.Slot.Key, Run: s.Receipt.Run, Commit: s.Commit,
		Authority: &receipts.Authority{Claim: said.Claim, Grant: grant.ID, Signer: grant.Signer, Pull: grant.Evidence.Merge.Pull, Approvers: permit.Approvers,
			Source: s.branch.commits[s.at], At: said.At, Graduated: scope.Graduated, Content: scope.Content}}
	if err := start.check(e, s.Receipt.Run); err != nil {
		return err
	}
	if kept.Grant != grant.ID || kept.Draft != scope.Draft || kept.Slot.Key != start.Slot || kept.Repeatable != job.Repeatable() ||
		!kept.At.Equal(said.At) || !slices.Equal(kept.Effects, scope.Effects) {
		return receipts.Bad("the claim of job %s misstates its grant, slot, time or effects", e.Name)
	}
	if err := own.takeSlot(job, kept); err != nil {
		return err
	}
	own.claim = &claim{Claim: *kept, start: start}
	own.claim.Unknown = false
	own.uses[grant.ID]++
	for _, effect := range job.Effects {
		if effect.MaxPerDay > 0 {
			s.caps[effect.Name] = append(s.caps[effect.Name], said.At)
		}
	}
	if scope.Draft != "" && scope.Verbatim() {
		own.claim.lineage = runner.Lineage(set, job)
	} else if scope.Draft != "" {
		own.streak = 0
	}
	s.starts[said.Claim], s.report.Jobs = start, append(s.report.Jobs, start)
	return nil
}

// check compares a receipt's account of a start with the audit's.
func (start *Start) check(e receipts.Entry, run string) error {
	a, b := start.Authority, e.Authority
	if run != start.Run || e.Name != start.Name || e.Digest != start.Digest || !slices.Equal(e.Effects, start.Effects) || e.Slot == nil || e.Slot.Key != start.Slot ||
		a.Grant != b.Grant || a.Signer != b.Signer || a.Pull != b.Pull || !slices.Equal(a.Approvers, b.Approvers) ||
		a.Source != b.Source || !a.At.Equal(b.At) || a.Graduated != b.Graduated || !maps.Equal(a.Content, b.Content) {
		return receipts.Bad("its receipt misstates what job %s ran, or who allowed it", e.Name)
	}
	return nil
}

func (b *books) takeSlot(job *cue.Job, c *receipts.Claim) error {
	key := c.Slot.Key
	// A person may approve a draft again once it was sent, which the gate checks.
	if b.slots[key] && (c.Draft == "" || !strings.HasPrefix(key, "on:")) {
		return receipts.Bad("job %s started a second time for slot %s", job.Name, key)
	}
	// A request for judgment may come back after another.
	if job.Judges != "" {
		clear(b.slots)
	}
	b.slots[key] = true
	return nil
}

// settle takes a run's word on how its own start ended, once.
func (s *step) settle(e receipts.Entry) error {
	start := s.starts[e.Authority.Claim]
	if err := start.check(e, s.Receipt.Run); err != nil {
		return err
	}
	switch {
	case start.reported && e.Status != start.Status:
		return receipts.Bad("its receipt changes the outcome of job %s from %s to %s", e.Name, start.Status, e.Status)
	case start.reported || e.Status == receipts.Running:
		return nil
	}
	start.Status, start.Reason, start.reported = e.Status, e.Reason, true
	own := s.edit(e.Name)
	c := own.claim
	if c == nil || c.start != start { // It had expired, or been resolved.
		return nil
	}
	if c.Unknown = e.Status == receipts.Indeterminate; !c.Unknown {
		own.claim = nil
	}
	connected := len(e.Reached) > 0
	if (e.Status == receipts.Failed || e.Status == receipts.Skipped) && (!connected || c.Repeatable) {
		delete(own.slots, c.Slot.Key)
	}
	if !connected && (e.Status == receipts.Failed || e.Reason == policy.Blocked) {
		s.refund(own, c)
		return nil
	}
	own.markDraft(c, s.State.Sequence)
	// A supervised job has sent by the time that its result is gated or denied.
	sent := e.Status == receipts.Completed || e.Status == receipts.Partial || e.Status == receipts.Gated || e.Reason == policy.Denied
	if sent && c.lineage != "" {
		own.streak, own.lineage = own.streakOf(c.lineage)+1, c.lineage
	}
	return nil
}

func (s *step) refund(own *books, c *claim) {
	if own.uses[c.Grant] > 0 {
		own.uses[c.Grant]--
	}
	for _, effect := range c.Effects {
		if i := slices.IndexFunc(s.caps[effect], c.At.Equal); i >= 0 {
			s.caps[effect] = slices.Delete(s.caps[effect], i, i+1)
		}
	}
}

// expire gives up on a run that never reported back.
func (s *step) expire(e receipts.Event) error {
	own := s.edit(e.Job)
	c := own.claim
	if c == nil || c.ID != e.Claim || !e.At.After(c.Deadline) {
		return receipts.Bad("it expires claim %s of job %s, which was not open or not overdue", policy.Short(e.Claim), e.Job)
	}
	own.markDraft(c, s.State.Sequence)
	if c.Unknown, c.start.Status = true, receipts.Indeterminate; c.Repeatable {
		own.claim, c.start.Status = nil, receipts.Failed
		delete(own.slots, c.Slot.Key)
	}
	return nil
}

// resolve takes a person's word on an indeterminate start.
func (s *step) resolve(scope policy.Scope) {
	own := s.edit(scope.Name)
	if c := own.claim; c != nil && c.Unknown && c.ID == scope.Claim {
		if own.claim, c.start.Resolved = nil, scope.Outcome; scope.Outcome == policy.NotSent {
			delete(own.slots, c.Slot.Key)
		}
	}
}
