package policy_test

import (
	"flag"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-ci/sluice/policy"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "500")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// The gate agrees with rule 5 as counted by looking back from the merge.
func TestQuorumProperty(t *testing.T) {
	people := []policy.Person{ada, bo, cy, eve, {ID: cy.ID, Bot: true}, {}}
	rapid.Check(t, func(t *rapid.T) {
		s := newScene()
		m := &s.evidence.Merge
		m.MergedBy = rapid.SampledFrom(people).Draw(t, "merger")
		m.ForcePushedAt = noon.Add(time.Duration(rapid.IntRange(-9, 5).Draw(t, "force-push")) * time.Minute)
		s.gate.Policy.Quorum, s.evidence.Before.Quorum = rapid.IntRange(1, 3).Draw(t, "quorum"), rapid.IntRange(1, 3).Draw(t, "earlier quorum")
		for i := range rapid.IntRange(0, 7).Draw(t, "reviews") {
			r := review(rapid.SampledFrom(people).Draw(t, "by"), rapid.SampledFrom([]policy.Verdict{policy.Approved, policy.Approved, policy.Objected, policy.Dismissed}).Draw(t, "verdict"), 2*i)
			r.SameBytes = rapid.IntRange(0, 4).Draw(t, "bytes") < 4
			m.Reviews = append(m.Reviews, r)
		}

		count, witnesses, objection := 0, 0, false
		for _, person := range []policy.Person{ada, bo, cy} {
			approves := false
			for i := len(m.Reviews) - 1; i >= 0; i-- {
				if r := m.Reviews[i]; r.By == person && r.At.Compare(m.MergedAt) <= 0 {
					objection = objection || r.Verdict == policy.Objected
					approves = r.Verdict == policy.Approved && r.SameBytes && m.ForcePushedAt.Before(r.At)
					break
				}
			}
			if approves || m.MergedBy == person {
				witnesses++
			}
			if approves || m.MergedBy == person || person == ada {
				count++
			}
		}
		want := !objection && witnesses > 0 && count >= max(s.gate.Policy.Quorum, s.evidence.Before.Quorum)
		if r := s.gate.Rule(s.subject, []*policy.Signed{s.sign(t)}); (r.Permit != nil) != want {
			t.Fatalf("permit %v, want %v: %s", r.Permit != nil, want, r.Cause)
		}
	})
}

// However short grants are renewed, no chain of them is live for over 23 hours,
// and a permit never outlasts its grant.
func TestWindowProperty(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newScene()
		var grants []*policy.Signed
		var opened, liveUntil time.Time
		s.gate.Now = noon
		for range rapid.IntRange(1, 8).Draw(t, "grants") {
			s.gate.Now = s.gate.Now.Add(time.Duration(rapid.IntRange(1, 14).Draw(t, "gap")) * time.Hour)
			s.decision.IssuedAt, s.evidence.Merge.MergedAt = s.gate.Now, s.gate.Now
			s.lasts(time.Duration(rapid.IntRange(1, 23).Draw(t, "life")) * time.Hour)
			if rapid.Bool().Draw(t, "old files removed") {
				grants = nil
			}
			grants = append(grants, s.sign(t))
			if !s.gate.Now.Before(liveUntil) {
				opened = s.gate.Now
			}
			s.subject.Windows = s.gate.Windows(s.subject.Windows, grants)
			p := s.gate.Rule(s.subject, grants).Permit
			if p == nil || p.Until.After(p.Grant.ExpiresAt) || p.Until.Sub(opened) > 23*time.Hour {
				t.Fatalf("permit %+v in a window opened at %s", p, opened)
			}
			if p.Until.After(liveUntil) {
				liveUntil = p.Until
			}
		}
	})
}
