package runner_test

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
	"github.com/sluice-ci/sluice/runner/stop"
)

const reviewedMail = `jobs: send: {run: ["x"], fresh: "7d", effects: ["mail"], autonomy: "supervised", outputs: "sent.txt": {}}
jobs: file: {run: ["x"], needs: ["send"]}`

func awaitingReview(t *testing.T) *watched {
	w := watch(t, "", reviewedMail)
	w.Scripts["send"] = sim.Leave(sim.Files{"sent.txt": "done"})
	w.Run()
	w.Approve(runner.Approval{Jobs: []string{"send"}, Long: true})
	w.Run()
	return w
}

func TestASupervisedSendHappensOnceHoweverLongItsReviewTakes(t *testing.T) {
	w := awaitingReview(t)
	for range 10 {
		w.Advance(time.Hour)
		w.holds(w.Run("send"), "send", runner.AwaitingReview)
	}
	w.Accept("send")
	w.holds(w.Run(), "file", "")
	if n := len(w.Starts("send")); n != 1 {
		t.Errorf("%d sends", n)
	}
	w.told("awaiting-review", 1, 1)
}

func TestAcceptSaysThatTheCodeHasChanged(t *testing.T) {
	w := awaitingReview(t)
	w.Push(sim.Files{"jobs/all/extra.sh": "true"})
	world := w.Open()
	request, err := world.Accept(t.Context(), "send", sim.Unseal)
	if err != nil {
		t.Fatal(err)
	}
	if said := (render.Doc{Sections: world.Explain(&request.Decision)}).Terminal(false); !strings.Contains(said, "code of send has changed since") {
		t.Error(said)
	}
	w.Decide(request)
	w.Run()
	if got := w.Starts("file"); len(got) != 1 || string(got[0].In["needs/send/sent.txt"].Data) != "done" {
		t.Errorf("the accepted result did not reach its dependent: %+v", got)
	}
}

func TestADenialWithdrawsAResultThatWasAcceptedMeanwhile(t *testing.T) {
	w := awaitingReview(t)
	denial, err := w.Open().Denial("send")
	if err != nil {
		t.Fatal(err)
	}
	w.Accept("send")
	w.Push(sim.Files{"jobs/other/job.cue": "package jobs\n" + namedReport})
	w.Run("report")
	w.Stop(denial)
	w.Run()
	if n := len(w.Starts("file")); n != 0 {
		t.Errorf("the denied result was used %d times", n)
	}
}

func TestAHaltStopsARunThatIsUnderWay(t *testing.T) {
	w := watch(t, "", `jobs: first: {run: ["x"], fresh: "1d", effects: ["mail"]}
jobs: second: {run: ["x"], needs: ["first"], effects: ["mail"]}
jobs: plain: {run: ["x"], needs: ["first"]}`)
	w.Run()
	w.Approve(runner.Approval{Jobs: []string{"first", "second"}})
	s, _ := w.runThrough(failingCall("OpenIssues", forge.ErrUnreachable))
	w.holds(s, "first", policy.Halted)
	w.told("cannot start", 1, 1)

	w.Scripts["first"] = func(ctx context.Context, s *sim.Start) sandbox.Result {
		w.Stop(stop.Stop{Kind: stop.Halt})
		return sim.Succeed(ctx, s)
	}
	s = w.Run()
	w.holds(s, "second", policy.Halted)
	w.holds(s, "plain", "")
}

func TestQuietHoursCrossMidnightAndLeaveTheSlotOwed(t *testing.T) {
	w := watch(t, `quietHours: {from: "22:00", to: "07:00", timezone: "Europe/Berlin"}`, `jobs: nightly: {run: ["x"], schedule: "0 21 * * *"}`)
	w.Run()
	for _, at := range []string{"2027-01-04T21:00:00Z", "2027-01-05T00:30:00Z", "2027-01-05T05:59:00Z"} {
		w.AdvanceTo(at)
		w.holds(w.Run(), "nightly", runner.QuietHours)
	}
	w.AdvanceTo("2027-01-05T06:00:00Z")
	w.Run()
	if got := w.Starts("nightly"); len(got) != 1 || got[0].Env["SLUICE_SLOT"] != "2027-01-04T21:00:00Z" {
		t.Errorf("starts: %+v", got)
	}
	w.told("", 0, 0)
}

func TestIdleTiersCountOnlyPeople(t *testing.T) {
	const day = 24 * time.Hour
	w := watch(t, "", `jobs: soon: {run: ["x"], fresh: "1h", pauseWhenIdle: "2d"}
jobs: late: {run: ["x"], fresh: "1h", pauseWhenIdle: "14d"}
jobs: always: {run: ["x"], fresh: "1h"}`)
	onBoard := func(words string) {
		t.Helper()
		if board, _ := fs.ReadFile(w.Ledger(), "README.md"); !strings.Contains(string(board), words) {
			t.Fatalf("the board lacks %q:\n%s", words, board)
		}
	}
	w.Advance(day)
	if calls := w.callsOfARun(); slices.Contains(calls, "Posts") {
		t.Errorf("the forge was asked although the tip is recent: %v", calls)
	}
	w.Advance(day)
	s := w.Run()
	w.holds(s, "soon", runner.Idle)
	w.holds(s, "late", "")
	onBoard("idle tier 2d")

	// Neither the runner's own issue nor a bot's comment or commit is a person's act.
	w.Advance(5 * day)
	issue := w.oneIssue(true).Number
	_ = w.Forge.As(policy.Person{ID: 9, Login: "other[bot]", Bot: true}).CreateComment(t.Context(), issue, "beep")
	commit, err := w.Git.Store().Write(git.NewCommit{Parent: w.Git.Branch(sim.Main), Changes: map[string]git.Change{"x": {Data: []byte("x")}},
		Message: "Bump", Author: "other[bot]", Email: "9+other[bot]@users.noreply.github.com", Time: w.Now()})
	if err != nil {
		t.Fatal(err)
	}
	w.Git.SetBranch(sim.Main, commit)
	w.holds(w.Run(), "soon", runner.Idle)
	onBoard("idle tier 7d")
	w.holds(w.Run("soon"), "soon", "")
	w.Advance(7 * day)
	s = w.Run()
	w.holds(s, "late", runner.Idle)
	w.holds(s, "always", "")
	onBoard("idle tier 14d")

	// What cannot be read pauses nothing, and the run says so.
	s, warnings := w.runThrough(failingCall("Posts", forge.ErrUnreachable))
	if w.holds(s, "soon", ""); len(warnings) != 1 {
		t.Errorf("warnings: %q", warnings)
	}

	w.Advance(day)
	w.holds(w.Run(), "soon", runner.Idle)
	_ = w.Forge.As(sim.Bo).CreateComment(t.Context(), issue, "still here")
	w.holds(w.Run(), "soon", "")
	w.oneIssue(false)
}

type unlistedPulls struct{ forge.Client }

func (unlistedPulls) OpenPulls(context.Context) ([]forge.Pull, error) {
	return nil, forge.ErrUnreachable
}

func TestAMergedGrantIsRevocableThoughPullRequestsCannotBeRead(t *testing.T) {
	world := awaitingReview(t).Open()
	world.Forge = unlistedPulls{world.Forge}
	if found, err := world.Revocable(t.Context(), []string{"send"}); len(found) != 1 || !errors.Is(err, forge.ErrUnreachable) {
		t.Errorf("found %d grants, with the error %v", len(found), err)
	}
}

func TestOnlyAnIrreversibleJobIsBlockedByItsThirdFailure(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`, `plain:`}, func(s scene) {
		s.Scripts["send"], s.Scripts["plain"] = sim.Exit(1), sim.Exit(1)
		s.grant(runner.Approval{}, "send")
		for range 3 {
			s.expect(s.Run("send", "plain"), "send", "failed")
		}
		summary := s.Run("send", "plain")
		s.expect(summary, "send", "skipped blocked: failed 3 times")
		s.expect(summary, "plain", "failed")
	})
}

func TestNotIncreasedComparesWithTheLastSuccess(t *testing.T) {
	playScene(t, []string{`count: outputs: n: {}, checks: [{notIncreased: "n"}]`}, func(s scene) {
		for _, step := range [][2]string{
			{"5", "completed"}, {"7", "failed: rose from 5 to 7"}, {"6", "failed: rose from 5 to 6"},
			{"\ufeff5\r\n", "completed"}, {"4.5", "completed"}, {"few", "failed: one number"},
		} {
			s.Scripts["count"] = sim.Leave(sim.Files{"n": step[0]})
			s.expect(s.Run("count"), "count", step[1])
		}
	})
}
