package runner_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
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

func TestAnUnknownOutcomeWaitsForAPersonThoughItsJobIsGone(t *testing.T) {
	playOneSend(t, func(s scene) {
		const command = "sluice resolve send"
		s.crash()
		s.Push(sim.Files{"jobs/send/job.cue": ""})
		s.Advance(time.Hour)
		if board := s.Run().Board().Markdown(); !strings.Contains(board, command) {
			s.t.Errorf("the board does not ask for %s:\n%s", command, board)
		}
		s.Resolve("send", policy.Sent, "")
		if board := s.Run().Board().Markdown(); strings.Contains(board, command) {
			s.t.Errorf("the board still asks for %s:\n%s", command, board)
		}
	})
}
