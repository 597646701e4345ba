package policy

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-ci/sluice/cue"
)

// issueSlack is how long after its merge a decision may claim to be issued.
const issueSlack = 5 * time.Minute

// A Gate judges decisions that are at the default branch's tip.
type Gate struct {
	Policy     *cue.Policy
	Repository Repository
	Ledger     Position
	Now        time.Time
	// Dead says, by identity, why a decision is dead for good.
	Dead map[string]string
}

// Screen applies the rules that need no review evidence. A decision that fails
// here is not worth a question to the forge.
func (g Gate) Screen(s *Signed) error {
	if why, dead := g.Dead[s.ID]; dead {
		return errors.New(why)
	}
	if !g.Now.Before(s.ExpiresAt) {
		return fmt.Errorf("it expired at %s", Stamp(s.ExpiresAt))
	}
	if err := g.authentic(s); err != nil {
		return err
	}
	if s.Kind != Grant {
		return withinCeiling(s.Decision, AnswerLife(g.Policy))
	}
	return nil
}

// authentic checks that an approver signed s for this repository and ledger.
func (g Gate) authentic(s *Signed) error {
	if _, err := s.SignedBy(PanelOf(g.Policy)); err != nil {
		return err
	}
	switch {
	case g.Repository.ID < 1:
		return errors.New("there is no forge here to confirm it")
	case s.Repository.ID != g.Repository.ID:
		return fmt.Errorf("it is for another repository, %q with id %d", s.Repository.Name, s.Repository.ID)
	case g.Ledger.First == "" || s.Ledger.First != g.Ledger.First:
		return errors.New("it is for another ledger")
	case s.Ledger.Sequence > g.Ledger.Sequence:
		return fmt.Errorf("it names ledger sequence %d, which the ledger has not reached: was the ledger rewound?", s.Ledger.Sequence)
	}
	return nil
}

// Admit applies every rule that all kinds of decision share, and returns the
// approvers who stand behind it.
func (g Gate) Admit(s *Signed) ([]string, error) {
	if err := g.Screen(s); err != nil {
		return nil, err
	}
	if s.Evidence == nil {
		return nil, errors.New(cmp.Or(s.Doubt, "no merged pull request is known to have brought it"))
	}
	today, before, merge := PanelOf(g.Policy), s.Evidence.Before, s.Evidence.Merge
	signer, err := s.SignedBy(today)
	if err != nil {
		return nil, err
	}
	// The key must be older than the pull request too, or one person could
	// stand in for a second by replacing that approver's key.
	if !s.signedByAny(before.Approvers[before.Name(signer)].Keys) {
		return nil, fmt.Errorf("%s, with that key, was not an approver before pull request #%d", s.Signer, merge.Pull)
	}
	behind, err := today.Tally(signer, merge)
	if err != nil {
		return nil, err
	}
	if _, err := before.Tally(signer, merge); err != nil {
		return nil, fmt.Errorf("under the policy before its pull request, %w", err)
	}
	if s.IssuedAt.After(merge.MergedAt.Add(issueSlack)) {
		return nil, fmt.Errorf("its issued_at is later than its merge at %s", Stamp(merge.MergedAt))
	}
	return behind, nil
}
