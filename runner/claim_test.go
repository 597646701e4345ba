package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
	"github.com/sluice-ci/sluice/runner/stop"
)

// playOneSend plays a mail job that is due, under a single-use grant.
func playOneSend(t *testing.T, test func(scene)) {
	t.Helper()
	playScene(t, []string{`send: effects: ["mail"], fresh: "7d", retries: 2`}, func(s scene) {
		s.grant(runner.Approval{Uses: 1}, "send")
		test(s)
	})
}

// atClaim sends the pushes of claims through handle.
func atClaim(handle func(do func() error) error) sim.Intercept {
	return func(_ context.Context, call sim.Call, do func() error) error {
		if call.Claims() {
			return handle(do)
		}
		return do()
	}
}

func TestTheLoserOfAClaimDecidesAgainWhateverTheWording(t *testing.T) {
	for _, wording := range []error{git.ErrRejected, git.ErrDenied, git.ErrUnreachable, errors.New("cannot lock ref")} {
		playOneSend(t, func(s scene) {
			summary, err := s.through(atClaim(func(do func() error) error {
				s.expect(s.Run(), "send", "completed")
				if do() == nil {
					s.t.Error("both claims landed")
				}
				return wording
			}))
			s.must(err)
			s.expect(summary, "send", "skipped not-due")
			s.started("send", 1)
		})
	}
}

func TestAClaimWhoseReplyWasLostIsLookedFor(t *testing.T) {
	playOneSend(t, func(s scene) {
		summary, err := s.through(atClaim(func(do func() error) error {
			s.must(do())
			s.expect(s.Run(), "send", "skipped running") // This one buries the claim's commit.
			return git.ErrUnreachable
		}))
		s.must(err)
		s.expect(summary, "send", "completed")
		s.started("send", 1)
	})
}

func TestAClaimThatDoesNotLandStartsNothing(t *testing.T) {
	playOneSend(t, func(s scene) {
		summary, err := s.through(atClaim(func(func() error) error { return git.ErrUnreachable }))
		if !errors.Is(err, git.ErrUnreachable) {
			s.t.Fatal(err)
		}
		s.expect(summary, "send", "skipped halted: its claim did not land")
		s.started("send", 0)
		s.expect(s.Run(), "send", "completed")
	})
}

func TestAClaimThatLandsAsTheRunIsInterruptedIsGivenBack(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`}, func(s scene) {
		s.grant(runner.Approval{Uses: 1}, "send")
		s.Run() // From here on, only the claim is worth a commit.
		ctx, interrupt := context.WithCancel(s.t.Context())
		p := s.Process("send")
		p.Intercept = atClaim(func(do func() error) error {
			interrupt()
			return errors.Join(do(), ctx.Err())
		})
		summary, _ := p.Run(ctx)
		s.expect(summary, "send", "failed: it did not start")
		s.started("send", 0)
		s.expect(s.Run("send"), "send", "completed")
	})
}

func TestASlowClaimCannotOutrunAHalt(t *testing.T) {
	playOneSend(t, func(s scene) {
		summary, err := s.through(atClaim(func(do func() error) error {
			s.Stop(stop.Stop{Kind: stop.Halt})
			s.Advance(2 * time.Minute)
			return do()
		}))
		s.must(err)
		s.expect(summary, "send", "failed: confirmed too late")
		s.started("send", 0)
		s.Resolve("", "", "")
		s.expect(s.Run(), "send", "completed")
	})
}

func TestAHaltDuringASlowReadingIsSeen(t *testing.T) {
	playOneSend(t, func(s scene) {
		var readings atomic.Int32
		summary, err := s.through(func(_ context.Context, call sim.Call, do func() error) error {
			if call.Op == "refs" && readings.Add(1) == 2 {
				s.Advance(20 * time.Second)
				s.Stop(stop.Stop{Kind: stop.Halt})
				s.Advance(20 * time.Second)
			}
			return do()
		})
		s.must(err)
		s.expect(summary, "send", "skipped halted")
	})
}

func TestAResultOutlastsABriefOutage(t *testing.T) {
	playOneSend(t, func(s scene) {
		var until atomic.Int64
		summary, err := s.through(func(_ context.Context, call sim.Call, do func() error) error {
			if call.Op == "exec" {
				until.Store(s.Now().Add(10 * time.Second).Unix())
			} else if call.Op == "push" && s.Now().Unix() < until.Load() {
				return git.ErrUnreachable
			}
			return do()
		})
		s.must(err)
		s.expect(summary, "send", "completed")
		s.expect(s.Run(), "send", "skipped not-due")
	})
}

func TestADeadRunsClaimWaitsForAPerson(t *testing.T) {
	for _, outcome := range []policy.Outcome{policy.Sent, policy.NotSent} {
		playOneSend(t, func(s scene) {
			s.crash()
			s.expect(s.Run(), "send", "skipped running")
			if _, err := s.Open().Resolve("send", outcome, ""); err == nil || !strings.Contains(err.Error(), "may still be running") {
				s.t.Fatalf("resolving before the deadline: %v", err)
			}
			s.Advance(time.Hour)
			for range 2 {
				s.expect(s.Run("send"), "send", "indeterminate blocked: may have left")
			}
			s.Resolve("send", outcome, "")
			if outcome == policy.Sent {
				s.expect(s.Run(), "send", "skipped not-due")
				s.AdvanceTo("2027-01-11T08:00:00Z") // Fresh counts from the send.
				s.expect(s.Run(), "send", "skipped unapproved")
				return
			}
			s.expect(s.Run(), "send", "skipped unapproved: no uses left")
			s.grant(runner.Approval{}, "send")
			s.expect(s.Run(), "send", "completed")
			if sends := s.Starts("send"); sends[0].Env["SLUICE_EFFECT_ID"] != sends[1].Env["SLUICE_EFFECT_ID"] {
				s.t.Error("one slot had two effect ids")
			}
		})
	}
}

func TestADeadRunsIdempotentEffectIsRepeated(t *testing.T) {
	playScene(t, []string{`sync: effects: ["store"], fresh: "7d"`}, func(s scene) {
		s.grant(runner.Approval{}, "sync")
		s.crash()
		s.Advance(time.Hour)
		s.expect(s.Run(), "sync", "completed")
		s.started("sync", 2)
	})
}

func TestAConnectionDecidesWhatAFailureMeans(t *testing.T) {
	connected := []sandbox.Traffic{{Address: "smtp.example.com:587", Connections: 1}}
	for name, c := range map[string]struct {
		result     sandbox.Result
		starts     int
		want, next string
	}{
		"timed out":       {sandbox.Result{Reached: connected, Fault: "it timed out"}, 1, "indeterminate", "indeterminate blocked"},
		"asks to retry":   {sandbox.Result{Reached: connected, ExitCode: 75}, 1, "indeterminate", "indeterminate blocked"},
		"says not sent":   {sandbox.Result{Reached: connected, ExitCode: 75, Report: &sandbox.File{Data: []byte(`{"sent": false}`)}}, 1, "failed", "skipped unapproved: no uses left"},
		"never connected": {sandbox.Result{ExitCode: 75}, 3, "failed", "completed"},
	} {
		t.Run(name, func(t *testing.T) {
			playOneSend(t, func(s scene) {
				s.Scripts["send"] = func(context.Context, *sim.Start) sandbox.Result { return c.result }
				s.expect(s.Run(), "send", c.want)
				s.started("send", c.starts)
				delete(s.Scripts, "send")
				s.expect(s.Run("send"), "send", c.next)
			})
		})
	}
}

func TestClaimsThatAreReadyTogetherShareAPushAndACap(t *testing.T) {
	var jobs, names []string
	for i, effect := range []string{"mail", "mail", "mail", "pager", "pager", "pager"} {
		names, jobs = append(names, fmt.Sprint("job", i)), append(jobs, fmt.Sprintf("job%d: effects: [%q]", i, effect))
	}
	playScene(t, jobs, func(s scene) {
		s.grant(runner.Approval{Long: true}, names...)
		pushes := 0
		summary, err := s.through(atClaim(func(do func() error) error { pushes++; return do() }), names...)
		if s.must(err); pushes != 1 {
			s.t.Errorf("%d pushes of claims", pushes)
		}
		s.started("", 5)
		s.expect(summary, "job5", "skipped cap: maxPerDay")
		s.Advance(24*time.Hour - time.Second)
		s.expect(s.Run("job5"), "job5", "skipped cap")
		s.Advance(time.Second)
		s.expect(s.Run("job5"), "job5", "completed")
	})
}

func TestAJobIsStoppedWhenItsGrantExpires(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`}, func(s scene) {
		s.grant(runner.Approval{TTL: 5 * time.Minute}, "send")
		s.Scripts["send"] = takes(9 * time.Minute)
		summary := s.Run("send")
		s.expect(summary, "send", "indeterminate: its grant expired")
		if ended := sim.Entry(summary, "send").EndedAt; ended.Format(time.TimeOnly) != "08:05:00" {
			s.t.Errorf("it was stopped at %s", ended)
		}
	})
}

func TestNoEffectStartsThatCouldOutlastTheBudget(t *testing.T) {
	playScene(t, []string{`slow: timeout: "6h"`, `send: needs: ["slow"], effects: ["mail"]`}, func(s scene) {
		s.grant(runner.Approval{Long: true}, "send")
		s.Scripts["slow"] = takes(5*time.Hour + 25*time.Minute)
		s.expect(s.Run("slow", "send"), "send", "skipped cap: time budget")
		s.expect(s.Run(), "send", "completed")
		s.Scripts["slow"] = takes(5*time.Hour + 31*time.Minute)
		s.expect(s.Run("slow"), "slow", "failed: time budget")
	})
}

func TestARunWithAWrongClockDoesNothing(t *testing.T) {
	playOneSend(t, func(s scene) {
		p, tip := s.Process(), s.Git.Branch(receipts.Branch)
		for _, p.Skew = range []time.Duration{3 * time.Minute, -3 * time.Minute} {
			if _, err := p.Run(s.t.Context()); !errors.Is(err, runner.ErrClock) || s.Git.Branch(receipts.Branch) != tip {
				s.t.Fatalf("with a skew of %s: %v", p.Skew, err)
			}
		}
		p.Skew = time.Minute
		_, err := p.Run(s.t.Context())
		s.must(err)
		s.started("send", 1)
	})
}

func TestAGrantDoesNotCoverWhatRevertedCodeLeft(t *testing.T) {
	playScene(t, []string{`write: fresh: "7d"`, `send: needs: ["write"], effects: ["mail"]`}, func(s scene) {
		s.grant(runner.Approval{}, "send")
		for _, cure := range []func(){func() { s.Run("write") }, func() { s.grant(runner.Approval{TTL: time.Hour}, "send") }} {
			s.Push(sim.Files{"jobs/write/script": "unreviewed"})
			s.Run("write")
			s.Push(sim.Files{"jobs/write/script": ""})
			s.expect(s.Run(), "send", "skipped unapproved: made by code that no grant covers")
			cure()
			s.expect(s.Run(), "send", "completed")
		}
	})
}

func TestANewDraftDoesNotRepeatAnOldOne(t *testing.T) {
	playScene(t, []string{`write: fresh: "30d", outputs: text: {}`, `send: needs: ["write"], effects: ["mail"], approval: "content"`}, func(s scene) {
		s.Scripts["write"] = sim.Leave(sim.Files{"text": "January"})
		s.grant(runner.Approval{}, "send")
		s.expect(s.Run(), "send", "completed")
		s.Advance(30*24*time.Hour - time.Hour)
		s.grant(runner.Approval{}, "send") // Of January's, in the belief that it covers the next.
		s.expect(s.Run(), "send", "skipped not-due")
		s.Advance(time.Hour)
		s.Scripts["write"] = sim.Leave(sim.Files{"text": "February"})
		s.expect(s.Run(), "send", "skipped unapproved: already sent")
	})
}

func TestADraftThatDidNotLeaveIsStillSentAfterANewerOne(t *testing.T) {
	playScene(t, []string{`write: outputs: text: {}`, `send: needs: ["write"], effects: ["mail"], approval: "content"`}, func(s scene) {
		s.Scripts["write"] = sim.Leave(sim.Files{"text": "first"})
		s.Run("write")
		s.grant(runner.Approval{}, "send")
		s.crash()
		s.Advance(time.Hour)
		s.Run()
		s.Resolve("send", policy.NotSent, "")
		s.grant(runner.Approval{}, "send")
		s.Scripts["write"] = sim.Leave(sim.Files{"text": "second"})
		s.Run("write")
		s.expect(s.Run(), "send", "completed")
		if got := s.Starts("send")[1].In["needs/write/text"].Data; string(got) != "first" {
			s.t.Errorf("it sent %q", got)
		}
	})
}

// Each call of a run is, in turn, its last: once before it takes effect, and once after.
func TestACrashAtEveryStepSendsAtMostOnce(t *testing.T) {
	for step, reached := int32(1), true; reached; step++ {
		for _, lands := range []bool{false, true} {
			playOneSend(t, func(s scene) {
				var calls atomic.Int32
				_, _ = s.through(func(_ context.Context, _ sim.Call, do func() error) error {
					n := calls.Add(1)
					if n < step {
						return do()
					}
					if n == step && lands {
						_ = do()
					}
					return errors.New("killed")
				})
				reached = calls.Load() >= step
				s.Advance(time.Hour)
				summary := s.Run()
				if sends := len(s.Starts("send")); sends > 1 || sends == 0 && sim.Entry(summary, "send").Status != receipts.Indeterminate {
					s.t.Errorf("after a crash at step %d: %d sends, and %+v", step, sends, summary.Jobs)
				}
			})
		}
	}
}

func TestAGrantThatIsRemovedAndPutBackDuringARunIsDead(t *testing.T) {
	playScene(t, []string{`slow:`, `send: needs: ["slow"], effects: ["mail"]`}, func(s scene) {
		path := policy.Path(s.grant(runner.Approval{}, "send"))
		data, err := fs.ReadFile(s.Open().Tree, path)
		s.must(err)
		s.Scripts["slow"] = func(context.Context, *sim.Start) sandbox.Result {
			s.Push(sim.Files{path: ""})
			s.Push(sim.Files{path: string(data)})
			return sandbox.Result{}
		}
		s.expect(s.Run("slow", "send"), "send", "skipped unapproved")
	})
}

func TestAGraduatedSendUsesUpItsDraft(t *testing.T) {
	playScene(t, []string{`write: outputs: text: {}`, `send: needs: ["write"], effects: ["mail"], approval: "content"`}, func(s scene) {
		draft := func() {
			s.Advance(time.Minute)
			s.Scripts["write"] = sim.Leave(sim.Files{"text": s.Now().String()})
			s.Run("write")
		}
		for range 10 {
			draft()
			s.grant(runner.Approval{}, "send")
			s.Run()
		}
		s.grant(runner.Approval{Graduate: true}, "send")
		draft()
		late, err := s.Open().Approve(s.t.Context(), runner.Approval{Jobs: []string{"send"}})
		s.must(err)
		s.Run()
		s.Decide(late)
		draft()
		s.Run()
		s.started("send", 12)
		if sends := s.Starts("send"); string(sends[10].In["needs/write/text"].Data) == string(sends[11].In["needs/write/text"].Data) {
			s.t.Error("one draft left twice")
		}
	})
}
