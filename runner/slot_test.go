package runner_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

func TestOneSlotEachNightAcrossClockChanges(t *testing.T) {
	for from, want := range map[string][]string{
		"2027-03-26T12:00:00Z": {"2027-03-27T01:30:00Z", "2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"},
		"2027-10-29T12:00:00Z": {"2027-10-30T00:30:00Z", "2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"},
	} {
		playScene(t, []string{`night: schedule: "30 2 * * *", timezone: "Europe/Berlin"`}, func(s scene) {
			s.AdvanceTo(from)
			for range 3 * 48 {
				s.Run()
				s.Advance(30 * time.Minute)
			}
			s.ranSlots("night", want...)
		})
	}
}

func TestThreeDaysWithoutCI(t *testing.T) {
	playScene(t, []string{`latest: schedule: "* * * * *"`, `all: schedule: "* * * * *", catchUp: "all"`}, func(s scene) {
		s.Advance(time.Second)
		s.Run()
		s.Advance(72 * time.Hour)
		s.Run()
		s.ranSlots("latest", "2027-01-07T08:00:00Z")
		if all := s.slots("all"); len(all) != 24 || !slices.IsSorted(all) || all[0] != "2027-01-07T07:37:00Z" {
			s.t.Fatalf("catchUp: all ran %v", all)
		}
		s.Advance(time.Minute)
		s.Run()
		s.started("latest", 2)
		s.started("all", 25)
	})
}

func TestANewJobOwesNoPastSlot(t *testing.T) {
	playScene(t, []string{`other: fresh: "30d"`}, func(s scene) {
		s.Run()
		s.Push(sceneJobs(`weekly: schedule: "0 9 * * fri"`))
		s.expect(s.Run(), "weekly", "skipped not-due")
		s.AdvanceTo("2027-01-08T08:59:59Z")
		s.expect(s.Run(), "weekly", "skipped not-due")
		s.Advance(time.Second)
		s.Run()
		s.ranSlots("weekly", "2027-01-08T09:00:00Z")
	})
}

func TestAChangedScheduleOwesNoPastSlot(t *testing.T) {
	playScene(t, []string{`daily: schedule: "0 9 * * *"`}, func(s scene) {
		s.Run()
		s.AdvanceTo("2027-01-04T09:05:00Z")
		s.Run()
		s.AdvanceTo("2027-01-04T11:00:00Z")
		s.Push(sceneJobs(`daily: schedule: "0 10 * * *"`))
		s.expect(s.Run(), "daily", "skipped not-due")
		s.AdvanceTo("2027-01-05T10:01:00Z")
		s.Run()
		s.ranSlots("daily", "2027-01-04T09:00:00Z", "2027-01-05T10:00:00Z")
	})
}

func TestAScheduleThatArrivesDuringALongRunOwesNoPastSlot(t *testing.T) {
	playScene(t, []string{`slow: timeout: "3h"`, `send: needs: ["slow"], effects: ["mail"]`}, func(s scene) {
		s.grant(runner.Approval{}, "send")
		s.Scripts["slow"] = func(context.Context, *sim.Start) sandbox.Result {
			s.Advance(2 * time.Hour)
			s.Push(sceneJobs(`daily: schedule: "0 9 * * *"`))
			return sandbox.Result{}
		}
		s.expect(s.Run("slow", "send"), "send", "completed")
		s.expect(s.Run(), "daily", "skipped not-due")
	})
}

func TestALateTickAndItsRerunExecuteOnce(t *testing.T) {
	playScene(t, []string{`daily: schedule: "0 9 * * *"`, `punctual: schedule: "0 9 * * *", lateness: "1h"`}, func(s scene) {
		s.Run()
		s.AdvanceTo("2027-01-04T11:40:00Z")
		workflow := s.Process()
		for range 2 {
			summary, err := workflow.Run(s.t.Context())
			s.must(err)
			s.expect(summary, "punctual", "skipped not-due: missed its slot")
		}
		s.ranSlots("daily", "2027-01-04T09:00:00Z")
		s.started("punctual", 0)
	})
}

func TestLatenessCountsTheWaitForUpstream(t *testing.T) {
	playScene(t, []string{`slow: schedule: "0 9 * * *", timeout: "3h"`, `after: schedule: "0 9 * * *", lateness: "1h", needs: ["slow"]`}, func(s scene) {
		s.Scripts["slow"] = takes(2 * time.Hour)
		s.Run()
		s.AdvanceTo("2027-01-04T09:00:00Z")
		s.expect(s.Run(), "after", "skipped not-due: missed its slot")
	})
}

func TestStatusShowsOverdueSlots(t *testing.T) {
	playScene(t, []string{`daily: schedule: "0 9 * * *"`}, func(s scene) {
		s.Run()
		for _, c := range []struct {
			wait    time.Duration
			overdue bool
		}{{2 * time.Hour, false}, {61 * 24 * time.Hour, true}} {
			s.Advance(c.wait)
			status, board, err := s.Open().Board(s.t.Context())
			if s.must(err); status.Jobs[0].Overdue != c.overdue || strings.Contains(board.Markdown(), "overdue") != c.overdue {
				s.t.Errorf("after %s:\n%s", c.wait, board.Markdown())
			}
		}
	})
}

func TestFresh(t *testing.T) {
	playScene(t, []string{`aged: fresh: "150m"`, `both: schedule: "@hourly", fresh: "150m"`}, func(s scene) {
		for range 13 {
			s.Run()
			s.Advance(30 * time.Minute)
		}
		s.ranSlots("aged", "2027-01-04T08:00:00Z", "2027-01-04T10:30:00Z", "2027-01-04T13:00:00Z")
		s.ranSlots("both", "2027-01-04T08:00:00Z", "2027-01-04T11:00:00Z", "2027-01-04T14:00:00Z")
	})
}

func TestAFailedFreshJobBacksOffUntilItsCodeChanges(t *testing.T) {
	playScene(t, []string{`flaky: fresh: "7d"`}, func(s scene) {
		s.Scripts["flaky"] = sim.Exit(1)
		for range 9 {
			s.Run()
			s.Advance(5 * time.Minute)
		}
		s.ranSlots("flaky", "2027-01-04T08:00:00Z", "2027-01-04T08:05:00Z", "2027-01-04T08:15:00Z", "2027-01-04T08:35:00Z")
		s.Push(sim.Files{"jobs/flaky/fix": "fixed"})
		s.expect(s.Run(), "flaky", "failed")
	})
}

func TestNeedsHoldTransitively(t *testing.T) {
	playScene(t, []string{`a: schedule: "@hourly"`, `b: needs: ["a"]`, `c: needs: ["b"], schedule: "@hourly"`, `other: schedule: "@hourly"`}, func(s scene) {
		s.expect(s.Run(), "c", "completed")
		s.Scripts["a"] = sim.Exit(1)
		s.Advance(time.Hour)
		for range 2 { // A failure spends its slot, and goes on holding.
			summary := s.Run()
			s.expect(summary, "b", "skipped dependency: a last failed")
			s.expect(summary, "c", "skipped dependency: a last failed")
		}
		s.started("a", 2)
		s.started("other", 2)
		delete(s.Scripts, "a")
		s.Run("a")
		s.expect(s.Run(), "c", "completed")
		s.ranSlots("c", "2027-01-04T08:00:00Z", "2027-01-04T09:00:00Z")
	})
}

func TestNamedRunsAndRerun(t *testing.T) {
	playScene(t, []string{`manual: autonomy: "manual", fresh: "1h"`, `idle:`, `send: effects: ["mail"]`}, func(s scene) {
		summary := s.Run()
		s.expect(summary, "manual", "skipped manual")
		s.expect(summary, "idle", "skipped not-due")
		workflow := s.Process("manual", "idle", "send")
		again := func() *runner.Summary {
			summary, err := workflow.Run(s.t.Context())
			s.must(err)
			return summary
		}
		s.expect(again(), "send", "skipped unapproved")
		s.grant(runner.Approval{}, "send")
		s.expect(again(), "send", "completed")
		s.expect(again(), "send", "skipped not-due: already run")
		s.started("", 3)

		workflow.WorkflowRun = "" // Outside CI each invocation is new.
		again()
		again()
		s.started("", 9)
	})
}

// The model is the manual's words for schedules of every n hours, with no use of the cron package.
func TestSchedulesAgreeWithAModel(t *testing.T) {
	for seed := range uint64(40) {
		dice := rand.New(rand.NewPCG(seed, 0))
		type model struct {
			every, lateness time.Duration
			all             bool
			spent           time.Time
			slots           []string
		}
		models, jobs := map[string]*model{}, []string{}
		for i := range 4 {
			hours := []int{1, 2, 3, 6, 12}[dice.IntN(5)]
			m, fields := &model{every: time.Duration(hours) * time.Hour}, ""
			switch dice.IntN(3) {
			case 0:
				m.all, fields = true, `catchUp: "all"`
			case 1:
				m.lateness, fields = 40*time.Minute, `lateness: "40m"`
			}
			name := fmt.Sprint("job", i)
			models[name], jobs = m, append(jobs, fmt.Sprintf(`%s: schedule: "0 */%d * * *", %s`, name, hours, fields))
		}
		playScene(t, jobs, func(s scene) {
			s.Advance(time.Minute)
			s.Run()
			began := s.Now()
			for range 12 {
				s.Advance(time.Duration(dice.IntN([]int{30, 200, 3000}[dice.IntN(3)])) * time.Minute)
				plan, err := s.Open().Plan(s.t.Context(), nil, 1)
				s.must(err)
				s.Run()
				for _, step := range plan.Jobs {
					m := models[step.Name]
					latest, back, before := s.Now().Truncate(m.every), time.Duration(0), len(m.slots)
					if m.all {
						back = 23 * m.every
					}
					for at := latest.Add(-back); !at.After(latest); at = at.Add(m.every) {
						if at.After(began) && at.After(m.spent) && (m.lateness == 0 || s.Now().Sub(at) <= m.lateness) {
							m.spent, m.slots = at, append(m.slots, at.Format(time.RFC3339))
						}
					}
					if s.ranSlots(step.Name, m.slots...); (step.Action == runner.ActionRun) != (len(m.slots) > before) || !step.Next[0].Equal(latest.Add(m.every)) {
						s.t.Fatalf("seed %d at %s: the plan was %+v", seed, s.Now(), step)
					}
				}
			}
		})
	}
}
