package runner_test

import (
	"context"
	"slices"
	"testing"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/stop"
)

// staleListing lists issues as they once were.
type staleListing struct {
	forge.Client
	issues []forge.Issue
}

func (l staleListing) OpenIssues(_ context.Context, label string) ([]forge.Issue, error) {
	return slices.DeleteFunc(slices.Clone(l.issues), func(i forge.Issue) bool { return !i.Open || !i.HasLabel(label) }), nil
}

func (s scene) runListing(issues []forge.Issue, names ...string) *runner.Summary {
	s.t.Helper()
	p := s.Process(names...)
	src := p.Source()
	src.Forge = staleListing{src.Forge, issues}
	summary, err := runner.Run(s.t.Context(), src, p.Options)
	s.must(err)
	return summary
}

func TestAStaleListingBringsBackNoLiftedStop(t *testing.T) {
	for kind, held := range map[stop.Kind]string{stop.Halt: "skipped halted", stop.Deny: "skipped denied"} {
		playScene(t, []string{`send: effects: ["mail"]`}, func(s scene) {
			s.grant(runner.Approval{}, "send")
			issue := s.Stop(stop.Stop{Kind: kind, Job: "send"})
			stale := s.Forge.Issues()

			// Closing it lifts nothing, even as the run reads it.
			s.must(s.Forge.As(sim.Ada).SetIssueOpen(s.t.Context(), issue, false))
			s.expect(s.runListing(stale, "send"), "send", held)

			s.Resolve("send", "", "")
			s.Run()
			s.expect(s.runListing(stale, "send"), "send", "completed")

			s.must(s.Forge.As(sim.Ada).SetIssueOpen(s.t.Context(), issue, true))
			s.expect(s.Run("send"), "send", held)
		})
	}
}

func TestALiftedHaltWhoseIssueWasDeletedIsForgotten(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`}, func(s scene) {
		s.grant(runner.Approval{}, "send")
		issue := s.Stop(stop.Stop{Kind: stop.Halt})
		s.Resolve("", "", "")
		warnings := func(fault error, ops ...string) []string {
			p := s.Process()
			p.Intercept = func(_ context.Context, call sim.Call, do func() error) error {
				if slices.Contains(ops, call.Op) {
					return fault
				}
				return do()
			}
			_, err := p.Run(s.t.Context())
			s.must(err)
			return p.Warnings
		}
		// While it is listed, "not found" is a refusal, and forgetting it would halt anew.
		if got := warnings(forge.ErrNotFound, "Issue"); len(got) != 1 {
			t.Errorf("warnings: %q", got)
		}
		s.must(s.Forge.As(sim.Ada).SetIssueOpen(s.t.Context(), issue, false))
		// Neither an unread listing nor another fault shows that it is gone.
		if got := append(warnings(forge.ErrNotFound, "Issue", "OpenIssues"), warnings(forge.ErrUnreachable, "Issue")...); len(got) != 2 {
			t.Errorf("warnings: %q", got)
		}
		if got := warnings(forge.ErrNotFound, "Issue"); len(got) != 0 {
			t.Errorf("warnings: %q", got)
		}
		s.expect(s.Run("send"), "send", "completed")
	})
}

func TestNoEffectStartsWithIssuesTurnedOff(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`, `plain:`}, func(s scene) {
		s.grant(runner.Approval{}, "send")
		s.Forge.Info.HasIssues = false
		summary := s.Run("send", "plain")
		s.expect(summary, "send", "skipped halted: issues turned off")
		s.expect(summary, "plain", "completed")
	})
}

func TestANewLedgerInheritsAHaltThatWasReopened(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`}, func(s scene) {
		s.Run()
		issue := s.Stop(stop.Stop{Kind: stop.Halt})
		s.Run()
		s.Resolve("", "", "")
		s.Run()
		s.must(s.Forge.As(sim.Ada).SetIssueOpen(s.t.Context(), issue, true))
		s.Run()
		s.must(s.Forge.As(sim.Ada).SetIssueOpen(s.t.Context(), issue, false))

		s.startOver()
		s.grant(runner.Approval{}, "send")
		s.expect(s.Run("send"), "send", "skipped halted")
	})
}

func TestAResolveIsNotTidiedAwayBeforeARunHasRecordedIt(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`}, func(s scene) {
		s.Stop(stop.Stop{Kind: stop.Halt})
		s.Run()
		s.Resolve("", "", "")
		if dead := s.Open().DeadFiles(); len(dead) > 0 {
			s.t.Errorf("the next decision would remove %q", dead)
		}
		s.Run()
		if len(s.Open().DeadFiles()) == 0 {
			s.t.Error("it stays once it is recorded")
		}
	})
}
