package runner_test

import (
	"slices"
	"testing"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

func TestOnlyAnInternalEffectsHostsMayBePrivate(t *testing.T) {
	playScene(t, []string{`other:`}, func(s scene) {
		s.Push(sim.Files{"policy/db.cue": "package policy\neffects: store: internal: true\n"})
		s.Push(sceneJobs(`both: effects: ["mail", "store"]`))
		s.grant(runner.Approval{}, "both")
		s.expect(s.Run("both"), "both", "completed")
		want := []sandbox.Destination{{Address: "smtp.example.com:587"}, {Address: "db.example.com:5432", Internal: true}}
		if got := s.Starts("both")[0].Allow; !slices.Equal(got, want) {
			s.t.Errorf("it may reach %v; want %v", got, want)
		}
	})
}
