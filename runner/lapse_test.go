package runner_test

import (
	"testing"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/runner"
)

// detour pushes a job as other code, runs the named jobs, and puts the job back.
func (s scene) detour(job, other string, names ...string) {
	s.Push(sceneJobs(other))
	s.Run(names...)
	s.Push(sceneJobs(job))
}

func TestAGrantedJobIsNotGivenWhatItLeftAsOtherCode(t *testing.T) {
	const send = `send: effects: ["mail"], outputs: recipients: {}`
	playScene(t, []string{send}, func(s scene) {
		s.Scripts["send"] = sim.Leave(sim.Files{"recipients": "everyone"})
		s.grant(runner.Approval{}, "send")
		s.detour(send, `send: outputs: recipients: {}`, "send")
		s.expect(s.Run("send"), "send", "skipped unapproved: send has since run as other code")
		s.grant(runner.Approval{}, "send")
		s.expect(s.Run("send"), "send", "completed")
	})
}

func TestOtherCodeCannotMakeASentSlotOwedAgain(t *testing.T) {
	const send = `send: effects: ["mail"], needs: ["write"]`
	playScene(t, []string{`write: fresh: "7d"`, `other: fresh: "7d"`, send}, func(s scene) {
		s.grant(runner.Approval{}, "send")
		s.expect(s.Run(), "send", "completed")
		s.detour(send, `send: needs: ["other"]`)
		s.expect(s.Run(), "send", "skipped unapproved: send has since run as other code")
	})
}

func TestAJobInBetweenDoesNotLaunderWhatOtherCodeLeft(t *testing.T) {
	const fetch = `fetch: outputs: text: {}`
	playScene(t, []string{fetch, `write: needs: ["fetch"], fresh: "7d"`, `send: needs: ["write"], effects: ["mail"]`}, func(s scene) {
		s.Scripts["fetch"] = sim.Leave(sim.Files{"text": "words"})
		s.grant(runner.Approval{}, "send")
		s.detour(fetch, fetch+`, env: UNREVIEWED: "1"`, "fetch", "write")
		s.Run("fetch")
		s.expect(s.Run(), "send", "skipped unapproved: fetch has since run as other code")
	})
}

func TestCodeThatIsChangedBackBeforeItRunsKeepsItsGrant(t *testing.T) {
	const send = `send: effects: ["mail"]`
	playScene(t, []string{send}, func(s scene) {
		s.grant(runner.Approval{}, "send")
		s.detour(send, send+`, env: UNREVIEWED: "1"`, "send")
		s.expect(s.Run("send"), "send", "completed")
	})
}

func TestAJudgeIsNotGivenWhatOtherCodeAsked(t *testing.T) {
	const ask = `ask: answer: schema: string`
	for _, other := range []string{`env: UNREVIEWED: "1"`, `autonomy: "supervised"`} {
		playScene(t, []string{ask, `judge: judges: "ask", effects: ["mail"]`}, func(s scene) {
			s.Scripts["ask"] = handsOff("anything")
			s.grant(runner.Approval{}, "judge")
			s.detour(ask, ask+", "+other, "ask")
			s.expect(s.Run(), "judge", "skipped unapproved: ask has since run as other code")
		})
	}
}
