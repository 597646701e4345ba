package runner_test

import (
	"testing"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/audit"
)

func (s scene) verifies() {
	s.t.Helper()
	_, err := audit.Verify(s.t.Context(), audit.Request{Store: s.Git.Store(), Branch: s.Git.Branch(sim.Main), Ledger: s.Git.Branch(receipts.Branch)})
	s.must(err)
}

// playAnswered runs test once the answer to a supervised job is merged, and before any run has seen it.
func playAnswered(t *testing.T, test func(scene)) {
	t.Helper()
	playScene(t, []string{`ask: fresh: "7d", autonomy: "supervised"`, `use: needs: ["ask/answer"]`}, func(s scene) {
		s.Scripts["ask"] = handsOff("anything")
		s.expect(s.Run(), "ask", "delegated")
		request := s.Open().Ledger.State().Job("ask").Handoff.ID
		s.Push(sim.Files{runner.AnswerDir("ask") + "/" + request + ".txt": "an answer"})
		test(s)
		s.verifies()
	})
}

func TestAnAnswerIsDeniedBeforeARunHasSeenIt(t *testing.T) {
	playAnswered(t, func(s scene) {
		accept, err := s.Open().Accept(s.t.Context(), "ask", sim.Unseal)
		s.must(err)
		denial, err := s.Open().Denial("ask")
		s.must(err)
		s.Stop(denial)
		s.Run()
		s.Decide(accept)
		s.expect(s.Run(), "use", "skipped dependency: was denied")
	})
}

func TestADeniedResultStaysDeniedOnANewLedger(t *testing.T) {
	playScene(t, []string{`write: autonomy: "supervised", outputs: text: {}`}, func(s scene) {
		s.Scripts["write"] = sim.Leave(sim.Files{"text": "wrong figures"})
		s.expect(s.Run("write"), "write", "gated")
		denial, err := s.Open().Denial("write")
		s.must(err)
		s.Stop(denial)
		s.Run()
		s.startOver()
		s.expect(s.Run("write"), "write", "skipped denied")
	})
}

func TestAnAnswerIsAcceptedBeforeARunHasSeenIt(t *testing.T) {
	playAnswered(t, func(s scene) {
		s.Accept("ask")
		s.expect(s.Run(), "use", "completed")
	})
}

func TestAnAnswerUnderReviewKeepsTheJobsOwnOutputs(t *testing.T) {
	playScene(t, []string{`ask: autonomy: "supervised", outputs: notes: {}`}, func(s scene) {
		s.Scripts["ask"] = sim.Leave(sim.Files{"notes": "its own"})
		s.Run("ask")
		s.Accept("ask")
		s.Scripts["ask"] = handsOff("anything")
		s.expect(s.Run("ask"), "ask", "delegated")
		request := s.Open().Ledger.State().Job("ask").Handoff.ID
		s.Push(sim.Files{runner.AnswerDir("ask") + "/" + request + ".txt": "an answer"})
		s.Run()
		_, err := s.Ledger().Stat("review/ask/.earlier/notes")
		s.must(err)
		s.Accept("ask")
		s.Run("ask")
		if got := s.Starts("ask")[2].In["previous/notes"].Data; string(got) != "its own" {
			s.t.Errorf("its previous output is %q", got)
		}
		s.verifies()
	})
}

func TestAContextThatHoldsAPrivateInputIsPrivate(t *testing.T) {
	playScene(t, []string{`write: fresh: "7d", outputs: text: private: true`, `ask: needs: ["write"]`}, func(s scene) {
		s.Scripts["write"], s.Scripts["ask"] = sim.Leave(sim.Files{"text": "for your\r\neyes only"}), handsOff("Is this right?\nfor your\neyes only")
		s.expect(s.Run(), "ask", "delegated")
		if !s.Open().Ledger.State().Job("ask").Handoff.Context.Private {
			s.t.Error("it is stored as plain text")
		}
	})
}
