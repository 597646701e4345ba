package audit

import (
	"maps"
	"slices"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/stop"
)

// A decision is one that the ledger honoured, as the default branch holds it at
// place. It has been there ever since its merge.
type decision struct {
	*policy.Signed
	blob  string
	place int
}

// replayEvents carries out the commit's new events. Those of other kinds give
// no authority and take none away.
func (s *step) replayEvents(events []receipts.Event) (err error) {
	maps.Copy(s.dead, s.State.Dead)
	for _, e := range events {
		switch e.Kind {
		case string(stop.Revoke), "removed":
			if s.dead[e.Decision] == "" {
				s.dead[e.Decision] = "it was revoked"
			}
		case string(stop.Deny):
			s.edit(e.Job).streak = 0
		case "claim-expired":
			err = s.expire(e)
		case string(policy.Grant), string(policy.Accept), string(policy.Resolve):
			err = s.honour(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// honour puts a decision before the gate, as its run says that it did.
func (s *step) honour(e receipts.Event) error {
	name := e.Kind + " " + policy.Short(e.Decision)
	if s.admitted[e.Decision] {
		return receipts.Bad("it honours %s a second time", name)
	}
	// A run decides when it reads the ledger, and may write much later.
	gate, err := s.gate(e.At, s.previous)
	if err != nil {
		return err
	}
	d, err := s.open(e.Decision, name)
	if err == nil {
		err = s.follow(d, gate.Policy)
	}
	if err != nil {
		return err
	}
	if _, err := gate.Admit(d.Signed); err != nil {
		return receipts.Bad("it honours %s, which the gate refuses: %v", name, err)
	}
	if e.Kind != string(d.Kind) || e.By != d.Signer || e.Issue != d.Evidence.Merge.Pull {
		return receipts.Bad("its receipt misstates the kind, the signer or the pull request of %s", name)
	}
	s.admitted[d.ID] = true
	if d.Kind == policy.Grant {
		s.decisions[d.ID] = d
		return s.checkJoined(gate, d.Signed)
	}
	s.lifted = append(s.lifted, d.Lifts...)
	for _, scope := range d.Jobs {
		if d.Kind == policy.Accept {
			s.accepted[scope.Result] = scope.Name
		} else {
			s.resolve(scope)
		}
	}
	return nil
}

// open reads the commit's record of a decision, and checks as much of its
// evidence as git history can show.
func (s *step) open(id, name string) (*decision, error) {
	record, err := s.Record(id)
	if err != nil {
		return nil, err
	}
	signed, err := policy.Open([]byte(record.Decision), record.Signature)
	if err != nil || signed.ID != id {
		return nil, receipts.Bad("its record of %s holds other bytes", name)
	}
	signed.Evidence = &record.Evidence
	d, merge := &decision{Signed: signed, blob: git.BlobHash(signed.Bytes)}, record.Evidence.Merge
	before, err := s.branch.find(merge.Before)
	if err != nil {
		return nil, err
	}
	if d.place, err = s.branch.find(merge.After); err != nil {
		return nil, err
	}
	_, earlier, err := s.branch.holders(merge.Before, d.blob)
	if err != nil {
		return nil, err
	}
	_, later, err := s.branch.holders(merge.After, d.blob)
	if err != nil {
		return nil, err
	}
	if before >= d.place || d.place > s.at || !slices.ContainsFunc(later, func(path string) bool { return !slices.Contains(earlier, path) }) {
		return nil, receipts.Bad("the merge that it records, of pull request #%d, had not brought %s to the default branch", merge.Pull, name)
	}
	rules, err := s.branch.pastPolicy(s.ctx, before)
	if err != nil {
		return nil, err
	}
	if !samePanel(record.Evidence.Before, policy.PanelOf(rules)) {
		return nil, receipts.Bad("its record of %s misstates the approvers or the quorum before pull request #%d", name, merge.Pull)
	}
	d.place-- // so that follow starts with the merge itself
	return d, nil
}

func samePanel(a, b policy.Panel) bool {
	return a.Quorum == b.Quorum &&
		maps.EqualFunc(a.Approvers, b.Approvers, func(a, b cue.Approver) bool { return a.ID == b.ID && slices.Equal(a.Keys, b.Keys) })
}

// follow brings d up to the commit's source, and takes its signature from there.
// Deleting its file revoked it, even if someone put it back.
func (s *step) follow(d *decision, rules *cue.Policy) error {
	for d.place < s.at {
		d.place++
		if err := s.checkBypassed(d); err != nil {
			return err
		}
		tree, paths, err := s.branch.holders(s.branch.commits[d.place], d.blob)
		switch {
		case err != nil:
			return err
		case len(paths) == 0:
			return d.removedBy(s.branch.commits[d.place])
		case d.place < s.at:
			continue
		}
		for _, path := range paths {
			signed, err := runner.ReadDecision(tree, path)
			if err != nil {
				return err
			}
			signed.Evidence, d.Signed = d.Evidence, signed
			if _, err := signed.SignedBy(policy.PanelOf(rules)); err == nil {
				break
			}
		}
	}
	return nil
}

// checkBypassed keeps a detour from hiding a removal. A run looks for them along
// first parents, for the decisions that it has honoured.
func (s *step) checkBypassed(d *decision) error {
	if !s.admitted[d.ID] {
		return nil
	}
	held := false
	for _, commit := range s.branch.bypassed[d.place] {
		_, paths, err := s.branch.holders(commit, d.blob)
		if err != nil {
			return err
		}
		if held && len(paths) == 0 {
			return d.removedBy(commit)
		}
		held = len(paths) > 0
	}
	return nil
}

func (d *decision) removedBy(commit string) error {
	return receipts.Bad("it relies on %s %s, which commit %s removed from the default branch", d.Kind, policy.Short(d.ID), policy.Short(commit))
}

// checkJoined makes sure that a grant extends its jobs' windows, which then bound later ones.
func (s *step) checkJoined(gate policy.Gate, grant *policy.Signed) error {
	for _, scope := range grant.Jobs {
		kept := s.State.Job(scope.Name).Windows
		same := func(a, b policy.Window) bool { return a.Until.Equal(b.Until) }
		// A long run may have forgotten the window again by the time that it writes.
		if s.Time.Before(grant.ExpiresAt) && !slices.EqualFunc(gate.Windows(kept, []*policy.Signed{grant}), kept, same) {
			return receipts.Bad("grant %s is missing from the window of renewals of job %s", policy.Short(grant.ID), scope.Name)
		}
	}
	return nil
}
