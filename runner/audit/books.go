package audit

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/stop"
)

const day = 24 * time.Hour

// books is what the receipts so far imply for one job.
type books struct {
	claim *claim
	slots map[string]bool
	uses  map[string]int // by grant
	// drafts gives the sequence number at which each draft was sent.
	drafts map[string]int64
	// streak counts verbatim sends in a row under the code that lineage fingerprints.
	streak  int
	lineage string
}

// edit returns a job's books, which the commit's state must then agree with.
func (s *step) edit(job string) *books {
	if s.touched[job] = true; s.jobs[job] == nil {
		s.jobs[job] = &books{slots: map[string]bool{}, uses: map[string]int{}, drafts: map[string]int64{}}
	}
	return s.jobs[job]
}

func (b *books) streakOf(lineage string) int {
	if b.lineage != lineage {
		return 0
	}
	return b.streak
}

func (b *books) markDraft(c *claim, sequence int64) {
	if draft := cmp.Or(c.Draft, c.Unread); draft != "" {
		b.drafts[draft] = sequence
	}
}

// checkBooks finds a state that allows more than the receipts have left.
func (s *step) checkBooks(events []receipts.Event) error {
	for _, was := range s.Earlier.Stops {
		if !slices.Contains(s.State.Stops, was) && !slices.Contains(s.lifted, was.Issue) {
			return receipts.Bad("the halt or denial of issue #%d ends without a resolve", was.Issue)
		}
	}
	revoked := slices.Collect(maps.Keys(s.Earlier.Dead))
	for _, e := range events {
		halts := func(kept receipts.Stop) bool { return kept.Issue == e.Issue && kept.Job == e.Job }
		if e.Kind == string(stop.Halt) && !slices.ContainsFunc(s.State.Stops, halts) && !slices.Contains(s.lifted, e.Issue) {
			return receipts.Bad("its state lacks the halt of issue #%d", e.Issue)
		}
		if s.dead[e.Decision] != "" {
			revoked = append(revoked, e.Decision)
		}
	}
	slices.Sort(revoked)
	for _, id := range revoked {
		if _, kept := s.State.Dead[id]; !kept && s.unexpired(id) {
			return receipts.Bad("the revocation of grant %s vanishes", policy.Short(id))
		}
	}
	for name := range s.Earlier.Jobs {
		s.touched[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(s.touched)) {
		if err := s.checkJob(name); err != nil {
			return err
		}
	}
	return nil
}

// unexpired reports whether a decision could still be used, were it not revoked or spent.
func (s *step) unexpired(id string) bool {
	if d := s.decisions[id]; d != nil {
		return s.Time.Before(d.ExpiresAt)
	}
	known := s.Earlier.Decisions[id]
	return known != nil && s.Time.Before(known.Expires)
}

func (s *step) checkJob(name string) error {
	now, own := s.State.Job(name), s.jobs[name]
	if own == nil {
		own = &books{}
	}
	switch c := now.Claim; {
	case c != nil && (own.claim == nil || own.claim.ID != c.ID):
		return receipts.Bad("job %s has a claim that no receipt accounts for", name)
	case own.claim != nil && (c == nil || c.Unknown != own.claim.Unknown || c.Repeatable != own.claim.Repeatable):
		return receipts.Bad("claim %s of job %s vanishes or changes, with no result and no resolve", policy.Short(own.claim.ID), name)
	case now.Streak > own.streakOf(now.StreakOf):
		return receipts.Bad("it counts %d verbatim sends of job %s, and the receipts show %d", now.Streak, name, own.streakOf(now.StreakOf))
	}
	for id, spent := range own.uses {
		if !s.unexpired(id) && s.decisions[id] == nil {
			delete(own.uses, id)
		} else if now.Uses[id] < spent && s.unexpired(id) {
			return receipts.Bad("a use that job %s spent of grant %s vanishes", name, policy.Short(id))
		}
	}
	was := s.Earlier.Jobs[name]
	if was == nil {
		return nil
	}
	released := was.Pending != nil && now.Result != nil && now.Result.ID == was.Pending.ID && (was.Result == nil || was.Result.ID != now.Result.ID)
	switch {
	case released && s.accepted[now.Result.ID] != name:
		return receipts.Bad("the result of job %s that awaited review is released without an accept", name)
	case len(now.DeniedBytes) < len(was.DeniedBytes) || !slices.Equal(now.DeniedBytes[:len(was.DeniedBytes)], was.DeniedBytes):
		return receipts.Bad("the denial of a draft of job %s vanishes", name)
	case !s.windowsKept(was.Windows, now.Windows):
		return receipts.Bad("a window of renewals of job %s vanishes or shrinks", name)
	}
	return nil
}

// windowsKept reports whether now begins with the windows that still matter, in
// their order, which decides the one that a grant joins.
func (s *step) windowsKept(was, now []policy.Window) bool {
	for _, w := range was {
		if len(now) > 0 && now[0].Start.Equal(w.Start) && !now[0].Until.Before(w.Until) {
			now = now[1:]
		} else if !w.Forgettable(s.writtenBy()) {
			return false
		}
	}
	return true
}

// writtenBy is the latest that the commit's run can have taken the time to be: git keeps whole seconds.
func (s *step) writtenBy() time.Time { return s.Time.Add(time.Second) }

// forget drops what a run drops too, so that a later run with a slower clock is
// held to no more than it could know.
func (s *step) forget() {
	old := func(t time.Time) bool { return s.writtenBy().Sub(t) > day }
	for effect, starts := range s.caps {
		s.caps[effect] = slices.DeleteFunc(starts, old)
	}
	maps.DeleteFunc(s.decisions, func(_ string, d *decision) bool { return old(d.ExpiresAt) })
}

func isFinding(err error) bool {
	_, ok := errors.AsType[*receipts.BadCommit](err)
	return ok
}
