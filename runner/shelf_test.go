package runner_test

import (
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/runner"
)

func TestSkippingSpentGrantsChangesNoResult(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`, `save: effects: ["store"]`}, func(s scene) {
		s.grant(runner.Approval{Long: true}, "save")
		for range 25 {
			s.Advance(time.Minute)
			s.grant(runner.Approval{}, "send")
		}
		s.Advance(5 * 24 * time.Hour)
		unshelved := s.Run("send", "save")
		if shelf := s.Open().Ledger.State().Shelf; len(shelf.Paths) != 2 {
			t.Fatalf("the shelf lists %v; want the live grant and the newest expired one", shelf.Paths)
		}
		shelved := s.Run("send", "save")
		s.expect(shelved, "save", "completed")
		s.expect(shelved, "send", "skipped unapproved: "+sim.Entry(unshelved, "send").Cause)
		if n := len(s.Open().Decisions()); n != 26 {
			t.Fatalf("a person's command sees %d decisions; want all 26", n)
		}

		// Any change to grants/ voids the shelf.
		s.grant(runner.Approval{}, "send")
		s.expect(s.Run("send"), "send", "completed")
	})
}
