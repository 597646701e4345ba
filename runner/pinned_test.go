package runner_test

import (
	"testing"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
)

func TestBytesThatThePullRequestDidNotShowAreNotSent(t *testing.T) {
	playScene(t, []string{`write: outputs: text: {}`, `send: needs: ["write"], effects: ["mail"], approval: "content"`}, func(s scene) {
		s.Scripts["write"] = sim.Leave(sim.Files{"text": "harmless"})
		s.Run("write")
		request, err := s.Open().Approve(s.t.Context(), runner.Approval{Jobs: []string{"send"}})
		s.must(err)
		request.Decision.Jobs[0].Content["write/text"] = policy.Hash([]byte("unread"))
		id := s.Decide(request)
		s.expect(s.Run(), "send", "failed: not those that its hash names")
		s.Push(sim.Files{policy.ContentPath(id, "send", "write/text", false): "unread"})
		s.expect(s.Run(), "send", "failed: not those that pull request")
		s.started("send", 0)
	})
}

func TestADraftThatComesBothPlainAndEncryptedIsNotSent(t *testing.T) {
	playScene(t, []string{`write: outputs: text: private: true`, `send: needs: ["write"], effects: ["mail"], approval: "content"`}, func(s scene) {
		s.Scripts["write"] = sim.Leave(sim.Files{"text": "unread"})
		s.Run("write")
		request, err := s.Open().Approve(s.t.Context(), runner.Approval{Jobs: []string{"send"}, Unseal: sim.Unseal})
		s.must(err)
		request.Shown = append(request.Shown, runner.Shown{Job: "send", Name: "write/text", Data: []byte("harmless")})
		s.Decide(request)
		s.expect(s.Run(), "send", "failed: exactly one copy")
	})
}
