package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/cue"
)

// A Reason says why a job does not run.
type Reason string

// The reasons that the gate gives.
const (
	Unapproved Reason = "unapproved"
	Denied     Reason = "denied"
	Halted     Reason = "halted"
	Capped     Reason = "cap"
	Blocked    Reason = "blocked"
)

// A Subject is a job as it stands today, with what the ledger knows of it.
type Subject struct {
	Job    *cue.Job
	Digest string
	// Upstream returns the digests of all that it needs, transitively.
	Upstream func() map[string]string

	// Denial and Halt say what stops it, if anything does.
	Denial, Halt string
	// Uses counts its starts by grant, and Starts those of the last day by effect.
	Uses, Starts map[string]int
	Windows      []Window
	// Lapsed names, by grant, a job that has run as other code than the grant shows.
	Lapsed map[string]string
	// Streak returns its verbatim sends in a row under today's code.
	Streak func() int
	// NoticeOwed says that nobody has yet been told of a graduated send.
	NoticeOwed bool
	// Draft is what it would send now. SentDrafts gives the ledger sequence at
	// which recent drafts were claimed, and DeniedBytes the DraftBytes refused.
	Draft       string
	SentDrafts  map[string]int64
	DeniedBytes []string
}

// A Permit is a live grant for one job.
type Permit struct {
	Grant     *Signed
	Scope     Scope
	Until     time.Time
	Approvers []string
}

// A Ruling is the gate's answer. Without a Permit it allows nothing.
type Ruling struct {
	Permit *Permit
	Reason Reason
	Cause  string
}

// Rule decides whether the subject may start now. grants are those that name
// it, oldest first.
func (g Gate) Rule(sub Subject, grants []*Signed) Ruling {
	switch {
	case sub.Denial != "":
		return Ruling{Reason: Denied, Cause: sub.Denial}
	case sub.Halt != "" && len(sub.Job.Effects) > 0:
		return Ruling{Reason: Halted, Cause: sub.Halt}
	}
	permit, cause := g.Best(sub, grants)
	pinned := permit != nil && permit.Scope.Draft != ""
	switch {
	case !pinned && sub.Draft != "" && slices.Contains(sub.DeniedBytes, DraftBytes(sub.Draft)):
		return Ruling{Reason: Denied, Cause: "this draft was denied; the job waits for a different one"}
	case permit == nil:
		return Ruling{Reason: Unapproved, Cause: cause}
	case permit.Scope.Graduated && sub.NoticeOwed:
		return Ruling{Reason: Blocked, Cause: "the notice of an earlier graduated send has not been delivered"}
	}
	for _, e := range sub.Job.Effects {
		if e.MaxPerDay > 0 && sub.Starts[e.Name] >= e.MaxPerDay {
			return Ruling{Reason: Capped, Cause: fmt.Sprintf("effect %s has reached its maxPerDay of %d", e.Name, e.MaxPerDay)}
		}
	}
	return Ruling{Permit: permit}
}

// Best returns the live grant to spend, or else what is wrong with the newest.
func (g Gate) Best(sub Subject, grants []*Signed) (best *Permit, cause string) {
	cause = "no grant"
	for _, s := range grants {
		p, err := g.permit(sub, s)
		if err != nil {
			cause = fmt.Sprintf("grant %s: %s", Short(s.ID), err)
		} else if best == nil || p.beats(best) {
			best = p
		}
	}
	return best, cause
}

// beats sends pinned drafts first and in order, and otherwise saves counted
// uses and leaves the job the most time.
func (p *Permit) beats(older *Permit) bool {
	if pinned := older.Scope.Draft != ""; pinned || p.Scope.Draft != "" {
		return !pinned
	}
	if counted := older.Grant.Uses > 0; counted != (p.Grant.Uses > 0) {
		return counted
	}
	return p.Until.After(older.Until)
}

func (g Gate) permit(sub Subject, s *Signed) (*Permit, error) {
	scope, until, err := g.Fit(sub, s)
	if err != nil {
		return nil, err
	}
	approvers, err := g.Admit(s)
	if err != nil {
		return nil, err
	}
	return &Permit{Grant: s, Scope: scope, Until: until, Approvers: approvers}, nil
}

// Fit applies every rule but those on review: it says whether the grant would
// cover the subject once properly merged, and until when.
func (g Gate) Fit(sub Subject, s *Signed) (Scope, time.Time, error) {
	scope, named := s.Scope(sub.Job.Name)
	until := g.End(s.Decision, sub.Windows)
	if s.Kind != Grant || !named {
		return scope, until, errors.New("it does not grant this job")
	}
	for _, rule := range []func() error{
		func() error { return g.Screen(s) },
		func() error { return sub.matches(scope) },
		func() error { return g.suits(sub, s.Decision, scope) },
		func() error { return withinCeiling(s.Decision, Ceiling(g.Policy, sub.Job, s.Uses, s.Long)) },
	} {
		if err := rule(); err != nil {
			return scope, until, err
		}
	}
	switch {
	case !g.Now.Before(until):
		return scope, until, fmt.Errorf("its window of renewals closed at %s", Stamp(until))
	case sub.Lapsed[s.ID] != "":
		return scope, until, fmt.Errorf("%s has since run as other code, and changing it back does not undo what that left", sub.Lapsed[s.ID])
	case s.Uses > 0 && sub.Uses[s.ID] >= s.Uses:
		return scope, until, errors.New("it has no uses left")
	}
	return scope, until, nil
}

// Describe returns the scope that a grant must show for the subject. pinned
// says that the grant will pin its input bytes instead of its upstream code.
func (sub Subject) Describe(pinned bool) Scope {
	s := Scope{Name: sub.Job.Name, Digest: sub.Digest,
		Effects: sub.Job.EffectNames(), Hosts: sub.Job.Hosts(), Secrets: sub.Job.Secrets()}
	if !pinned {
		s.Upstream = sub.Upstream()
	}
	return s
}

// matches is promise 3: the grant covers the code that was reviewed.
func (sub Subject) matches(shown Scope) error {
	if shown.Digest != sub.Digest {
		return fmt.Errorf("code changed since it was granted: digest %s is now %s", Short(shown.Digest), Short(sub.Digest))
	}
	actual := sub.Describe(sub.Job.Approval == cue.Content && !shown.Graduated)
	if !slices.Equal(shown.Effects, actual.Effects) || !slices.Equal(shown.Hosts, actual.Hosts) || !slices.Equal(shown.Secrets, actual.Secrets) {
		return errors.New("the effects, hosts or secrets that it shows are not the job's")
	}
	for _, name := range slices.Sorted(maps.Keys(actual.Upstream)) {
		if shown.Upstream[name] != actual.Upstream[name] {
			return fmt.Errorf("code changed since it was granted: the digest of upstream job %s is now %s", name, Short(actual.Upstream[name]))
		}
	}
	if len(shown.Upstream) != len(actual.Upstream) {
		return errors.New("the upstream jobs that it shows are not the job's")
	}
	return nil
}

// suits checks that the grant is of the sort that the job's approval takes.
func (g Gate) suits(sub Subject, d *Decision, scope Scope) error {
	pins := scope.Draft != "" || len(scope.Content) > 0
	mustPin := sub.Job.Approval == cue.Content && !scope.Graduated
	switch {
	case pins && !mustPin:
		return errors.New("it pins content, which this job would not be held to")
	case scope.Graduated:
		return Graduates(g.Policy, sub.Job, sub.Streak())
	case SingleUse(sub.Job) && d.Uses != 1:
		return errors.New("the job takes only single-use grants")
	case !mustPin:
		return nil
	case scope.Draft == "":
		return errors.New("it pins no content")
	case slices.Contains(sub.DeniedBytes, DraftBytes(scope.Draft)) || slices.Contains(sub.DeniedBytes, Fingerprint(scope.Content)):
		return errors.New("its draft was denied")
	// Two people may approve one draft; only a grant made after the send repeats it.
	case d.Ledger.Sequence < sub.SentDrafts[scope.Draft]:
		return errors.New("its draft was already sent")
	}
	return nil
}
