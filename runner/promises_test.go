package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
	"github.com/sluice-ci/sluice/runner/stop"
)

const apiEffect = `package policy
effects: api: {kind: "external_api", hosts: ["api.example.com:443"], secrets: ["API_TOKEN"]}`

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

func TestAMissingSecretIsNamedThoughANewerDraftExists(t *testing.T) {
	playScene(t, []string{`write: outputs: text: {}`, `send: needs: ["write"], effects: ["api"], approval: "content"`}, func(s scene) {
		s.Push(sim.Files{"policy/api.cue": apiEffect})
		s.Scripts["write"] = sim.Leave(sim.Files{"text": "words"})
		s.Run("write")
		s.grant(runner.Approval{}, "send")
		s.Run("write")
		p := s.Process()
		p.Getenv = func(string) string { return "" }
		summary, err := p.Run(s.t.Context())
		s.must(err)
		s.expect(summary, "send", "failed: secret API_TOKEN is not set")
	})
}

func TestARefusedResultFileShowsNoSecret(t *testing.T) {
	playScene(t, []string{`send: effects: ["api"]`}, func(s scene) {
		s.Push(sim.Files{"policy/api.cue": apiEffect})
		s.grant(runner.Approval{}, "send")
		s.Scripts["send"] = func(_ context.Context, start *sim.Start) sandbox.Result {
			return sandbox.Result{Report: &sandbox.File{Data: fmt.Appendf(nil, `{%q: "valid"}`, start.Secrets["API_TOKEN"])}}
		}
		s.expect(s.Run("send"), "send", "failed: is not shown")
	})
}

func TestARemovalIsSeenThoughTheBranchWasRewritten(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`}, func(s scene) {
		path := policy.Path(s.grant(runner.Approval{}, "send"))
		data, err := fs.ReadFile(s.Open().Tree, path)
		s.must(err)
		merged := s.Git.Branch(sim.Main)
		for _, want := range []string{"completed", "skipped unapproved: its file was removed"} {
			s.Push(sim.Files{"notes": want})
			s.Run("send")
			s.Forge.Force(sim.Main, merged)
			if want != "completed" {
				s.Push(sim.Files{path: ""})
				s.Push(sim.Files{path: string(data)})
			}
			s.expect(s.Run("send"), "send", want)
		}
	})
}

func TestAGrantSeenRemovedStaysDead(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`}, func(s scene) {
		path := policy.Path(s.grant(runner.Approval{}, "send"))
		data, err := fs.ReadFile(s.Open().Tree, path)
		s.must(err)
		s.Run()
		s.Push(sim.Files{path: ""})
		s.expect(s.Run("send"), "send", "skipped unapproved: no grant")
		s.Push(sim.Files{path: string(data)})
		s.expect(s.Run("send"), "send", "skipped unapproved: its file was removed")
	})
}

func TestACheckHasNeitherSecretsNorNetwork(t *testing.T) {
	playScene(t, []string{`send: effects: ["api"], checks: [{run: ["check"]}]`}, func(s scene) {
		s.Push(sim.Files{"policy/api.cue": apiEffect})
		s.grant(runner.Approval{}, "send")
		s.Run("send")
		s.started("send", 2)
		for i, start := range s.Starts("send") {
			if want := 1 - i; len(start.Secrets) != want || len(start.Allow) != want {
				s.t.Errorf("%v has %d secrets and reaches %v", start.Argv, len(start.Secrets), start.Allow)
			}
		}
	})
}

func TestNoEffectStartsWhileARewindCannotBeRuledOut(t *testing.T) {
	playOneSend(t, func(s scene) {
		summary, err := s.through(func(_ context.Context, call sim.Call, do func() error) error {
			if call.Op == "Rewrites" {
				return errors.New("bad gateway")
			}
			return do()
		})
		s.must(err)
		s.expect(summary, "send", "skipped halted: a rewind cannot be ruled out")
		s.expect(s.Run(), "send", "completed")
	})
}

func TestALedgerFollowsItsRepositorysIDAndNotItsName(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`}, func(s scene) {
		s.grant(runner.Approval{}, "send")
		s.Forge.Info.Name = "acme/renamed"
		s.expect(s.Run("send"), "send", "completed")
		s.Forge.Info.ID++
		s.faults("it belongs to the repository with id", "send")
	})
}
