package runner_test

import (
	"context"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/initiative"
)

func TestTheNextRunFinishesACycleThatDiedAtAnyCall(t *testing.T) {
	for n, more := int64(1), true; more; n++ {
		for _, after := range []bool{false, true} {
			g := newGarden(t, "initiative: maxOpenIssues: 1", "a:"+acting, "a2:"+acting, "b:"+asking, "b2:"+asking)
			intercept, died := dying(n, after)
			_, _ = g.through(intercept)
			more = died()
			g.Advance(2 * time.Hour)
			_, err := g.through(blind)
			g.must(err)
			g.has("closed a", "open b")
			g.acts("a2", 0)
		}
	}
}

func TestAnEmptyListingBringsNoSecondIssue(t *testing.T) {
	g := newGarden(t, "initiative: maxOpenIssues: 1", "b:"+asking, "c:"+asking)
	for range 3 {
		_, err := g.through(blind)
		g.must(err)
		g.Advance(5 * gardenDay)
	}
	g.has("open b")
}

func TestAnIssueInDoubt(t *testing.T) {
	lose := func(g garden) (create func() error) {
		_, err := g.through(func(_ context.Context, call sim.Call, do func() error) error {
			if call.Op != "CreateIssue" {
				return do()
			}
			create = do
			return forge.ErrUnreachable
		})
		g.must(err)
		return create
	}
	t.Run("is not created while the forge cannot say", func(t *testing.T) {
		g := newGarden(t, "", "b:"+asking)
		g.must(lose(g)())
		_, err := g.through(func(ctx context.Context, call sim.Call, do func() error) error {
			if call.Op == "Issue" {
				return forge.ErrUnreachable
			}
			return blind(ctx, call, do)
		})
		g.must(err)
		g.has("open b")
	})
	t.Run("gets time to land", func(t *testing.T) {
		sim.Bubble(t, gardenFiles("", "b:"+asking), func(t *testing.T, r *sim.Repo) {
			g := garden{scene{r, t}}
			create := lose(g)
			time.AfterFunc(5*time.Second, func() { _ = create() })
			g.Run()
			g.nextCycle()
			g.has("open b")
		})
	})
	t.Run("is not someone else's copy", func(t *testing.T) {
		g := newGarden(t, "", "b:"+asking)
		lose(g)
		ticket := g.Open().Ledger.State().Initiative.Template("b").Ticket
		_, err := g.Forge.As(sim.Ada).CreateIssue(t.Context(), "Copy", initiative.Marker("b", ticket.ID, ticket.News), initiative.Label)
		g.must(err)
		g.Run()
		g.has("open b")
	})
}

func TestAClosedQuestionRestsUntilItsCooldownOrAClearedSignal(t *testing.T) {
	g := newGarden(t, "", "b:"+asking)
	g.Run()
	g.setOpen(1, false)
	g.Push(sim.Files{"todo": ""})
	if r := g.reading(g.nextCycle(), "b"); r.Unknown == "" || r.Value != nil {
		t.Fatalf("a missing file reads as %+v", r)
	}
	g.Push(sim.Files{"todo": "x\n"})
	for range 5 {
		g.nextCycle()
	}
	g.has("closed b") // Unknown did not count as cleared.
	g.nextCycle()
	g.has("closed b", "open b")

	g.Push(sim.Files{"todo": "none\n"})
	g.nextCycle()
	g.has("closed b", "open b") // Sluice never closes a question.
	g.setOpen(2, false)
	g.nextCycle()
	g.Push(sim.Files{"todo": "x\n"})
	g.nextCycle()
	g.has("closed b", "closed b", "open b")
}

func TestReopenedIssuesAndThoseOfALostLedgerCount(t *testing.T) {
	g := newGarden(t, "initiative: maxOpenIssues: 1", "b:"+asking)
	g.Run()
	g.Git.SetBranch(receipts.Branch, "")
	g.nextCycle()
	g.has("open b")
	g.setOpen(1, false)
	g.nextCycle()
	g.setOpen(1, true)
	files := sceneJobs("c:" + asking)
	files["jobs/b/job.cue"] = ""
	g.Push(files)
	g.nextCycle()
	g.has("open b")
	g.Advance(gardenDay)
	_, err := g.through(blind)
	g.must(err)
	g.has("open b")
	g.setOpen(1, false)
	g.nextCycle()
	g.has("closed b", "open c")
}

func TestTiesGoToTheTemplateThatHasWaitedLongest(t *testing.T) {
	g := newGarden(t, "", "a:"+acting, "b:"+acting, "c:"+acting)
	g.Run()
	for range 3 {
		g.nextCycle()
	}
	g.has("closed a", "closed b", "closed c", "closed a")
}

func TestWhatAnActLeavesWaitsForAPlace(t *testing.T) {
	g := newGarden(t, "initiative: {maxOpenIssues: 1, maxActs: 3}", "b:"+asking)
	g.Run()
	g.Push(sceneJobs("done:"+acting, "fails:"+acting, "offers:"+offering))
	g.Scripts["fails"], g.Scripts["offers"] = failsCheck, writesDoc
	g.nextCycle()
	g.has("open b")
	g.boardSays("held back: maxOpenIssues")
	g.setOpen(1, false)
	g.Push(sim.Files{"todo": "none\n"})
	g.nextCycle()
	g.has("closed b", "closed done", "open fails")
}

func TestAFailedActRestsAndLetsOthersRun(t *testing.T) {
	g := newGarden(t, "", "a:"+acting+"trigger: weight: 5", "b:"+acting)
	g.Scripts["a"] = failsCheck
	g.Run()
	g.nextCycle()
	g.has("open a", "closed b")
	g.setOpen(g.issues()[0].Number, false)
	for range 6 {
		g.nextCycle()
	}
	g.acts("a", 1)
	g.nextCycle()
	g.acts("a", 2)
}

func TestATemplatesProposal(t *testing.T) {
	start := func(t *testing.T) garden {
		g := newGarden(t, "", "a:"+offering)
		g.Scripts["a"] = writesDoc
		return g
	}
	t.Run("is done once merged", func(t *testing.T) {
		g := start(t)
		g.Run()
		g.nextCycle()
		g.acts("a", 1)
		g.has("open a")
		g.Merge(g.Forge.Pulls()[0].Number)
		g.Run()
		g.has("closed a")
	})
	t.Run("is never reopened unchanged", func(t *testing.T) {
		g := start(t)
		g.Run()
		pull := g.Forge.Pulls()[0]
		g.setOpen(pull.Number, false)
		g.nextCycle()
		g.nextCycle()
		g.has("open a")
		g.acts("a", 1)
		g.setOpen(g.issues()[0].Number, false)
		for range 8 {
			g.nextCycle()
		}
		if g.has("closed a", "open a"); len(g.Forge.Pulls()) != 1 {
			t.Fatalf("pull requests: %+v", g.Forge.Pulls())
		}
	})
	t.Run("may be merged after all", func(t *testing.T) {
		g := start(t)
		g.Run()
		pull := g.Forge.Pulls()[0].Number
		g.setOpen(pull, false)
		g.nextCycle()
		g.Merge(pull)
		g.nextCycle()
		g.has("closed a")
	})
	t.Run("waits visibly where CI may not open it", func(t *testing.T) {
		g := start(t)
		_, err := g.through(func(_ context.Context, call sim.Call, do func() error) error {
			if call.Op == "CreatePull" {
				return forge.ErrForbidden
			}
			return do()
		})
		g.must(err)
		g.has("open a")
		g.boardSays("Allow GitHub Actions to create")
	})
}
