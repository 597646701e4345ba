package runner_test

import (
	"context"
	"errors"
	"testing"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/runner/stop"
)

func TestNoAnswerIsCarriedOutWhileItsRevocationCannotBeRead(t *testing.T) {
	playOneSend(t, func(s scene) {
		s.Stop(stop.Stop{Kind: stop.Halt})
		s.Run()
		s.Stop(stop.Stop{Kind: stop.Revoke, Grants: []string{s.Resolve("", "", "")}})
		_, err := s.through(func(_ context.Context, call sim.Call, do func() error) error {
			if call.Detail == stop.Label {
				return errors.New("bad gateway")
			}
			return do()
		})
		s.must(err)
		s.expect(s.Run(), "send", "skipped halted")
	})
}
