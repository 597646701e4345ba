package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/initiative"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// A garden is a scene with templates. Its first cycle is due at once.
type garden struct{ scene }

const (
	gardenDay = 24 * time.Hour
	// Templates whose signal is the count of lines "x" in the file todo.
	onTodo   = `trigger: signal: {lines: "todo", match: "x"}` + "\n"
	asking   = onTodo + "trigger: priority: 50\n"
	acting   = onTodo + "trigger: priority: 80\n" + `checks: [{run: ["check"]}]` + "\n"
	offering = acting + `proposes: paths: ["docs/*"]` + "\n"
)

func gardenFiles(rules string, jobs ...string) sim.Files {
	files := sceneJobs(jobs...)
	files["todo"], files["policy/cycle.cue"] = "x\n", "package policy\ninitiative: fresh: \"1d\"\n"+rules
	return files
}

func newGarden(t *testing.T, rules string, jobs ...string) garden {
	return garden{scene{sim.New(t, gardenFiles(rules, jobs...)), t}}
}

func (g garden) nextCycle() *runner.Summary {
	g.t.Helper()
	g.Advance(gardenDay)
	return g.Run()
}

func (g garden) issues() []forge.Issue {
	return slices.DeleteFunc(g.Forge.Issues(), func(i forge.Issue) bool { return !i.HasLabel(initiative.Label) || i.Author != sim.Bot })
}

// has checks every template issue, oldest first, as "open NAME" or "closed NAME".
func (g garden) has(want ...string) {
	g.t.Helper()
	var got []string
	for _, i := range g.issues() {
		got = append(got, map[bool]string{true: "open ", false: "closed "}[i.Open]+strings.Fields(i.Title)[1])
	}
	if !slices.Equal(got, want) {
		g.t.Fatalf("at %s the issues are %q; want %q", g.Now(), got, want)
	}
}

func (g garden) setOpen(number int, open bool) {
	g.must(g.Forge.As(sim.Ada).SetIssueOpen(g.t.Context(), number, open))
}

// acts counts the starts of a template's program, without those of its checks.
func (g garden) acts(job string, want int) {
	g.t.Helper()
	if got := len(slices.DeleteFunc(g.Starts(job), func(s *sim.Start) bool { return s.Argv[0] != "job" })); got != want {
		g.t.Fatalf("at %s, %q has run %d times; want %d", g.Now(), job, got, want)
	}
}

func (g garden) boardSays(want string) {
	g.t.Helper()
	if board, _ := fs.ReadFile(g.Ledger(), "README.md"); !strings.Contains(string(board), want) {
		g.t.Fatalf("the board lacks %q:\n%s", want, board)
	}
}

func (g garden) reading(s *runner.Summary, job string) receipts.Reading {
	g.t.Helper()
	i := slices.IndexFunc(s.Events, func(e receipts.Event) bool { return e.Kind == "signal" && e.Job == job })
	if i < 0 {
		g.t.Fatalf("no reading of %s in %+v", job, s.Events)
	}
	return *s.Events[i].Trigger
}

// dying kills a run at its nth call: before it is made or, with after, before its answer.
func dying(n int64, after bool) (intercept sim.Intercept, died func() bool) {
	var calls atomic.Int64
	return func(_ context.Context, _ sim.Call, do func() error) error {
		at := calls.Add(1)
		if at < n {
			return do()
		} else if at == n && after {
			_ = do()
		}
		return errors.New("killed")
	}, func() bool { return calls.Load() >= n }
}

// blind makes every listing of issues come back empty.
func blind(_ context.Context, call sim.Call, do func() error) error {
	if call.Op == "OpenIssues" || call.Op == "RecentIssues" {
		return nil
	}
	return do()
}

func failsCheck(_ context.Context, s *sim.Start) (result sandbox.Result) {
	if s.Argv[0] == "check" {
		result.ExitCode = 1
	}
	return result
}

func writesDoc(_ context.Context, s *sim.Start) sandbox.Result {
	return sandbox.Result{Work: sandbox.Files{"docs/new.md": {Data: []byte("new\n")}}}
}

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

func TestEveryOtherGateHoldsATemplate(t *testing.T) {
	g := newGarden(t, `quietHours: {from: "07:00", to: "09:00"}`,
		"a:"+acting+`approval: "each-run"`, "b:"+acting+`needs: ["broken"]`, "c:"+acting+`autonomy: "supervised"`, "broken: fresh: \"1d\"", "q:"+asking)
	g.Scripts["broken"] = sim.Exit(1)
	g.Run()
	g.has()
	g.Advance(time.Hour)
	summary := g.Run()
	g.expect(summary, "a", "skipped unapproved")
	g.expect(summary, "b", "skipped dependency")
	g.expect(summary, "c", "gated")
	g.has("open q")
	g.Accept("c")
	g.Run()
	g.has("open q", "closed c")
	g.grant(runner.Approval{}, "a")
	g.expect(g.Run(), "a", "skipped cap")
	g.grant(runner.Approval{Long: true}, "a")
	g.expect(g.nextCycle(), "a", "completed")
	g.has("open q", "closed c", "closed a")
}

func TestNamingATemplateSpendsAnAct(t *testing.T) {
	g := newGarden(t, "", "a:"+acting)
	g.Push(sim.Files{"todo": "none\n"})
	g.Run()
	p := g.Process("a")
	for _, want := range []string{"completed", "skipped not-due"} {
		summary, err := p.Run(t.Context())
		g.must(err)
		g.expect(summary, "a", want)
	}
	g.expect(g.Run("a"), "a", "skipped cap: maxActs")
	g.has("closed a")
}

func TestACycleWaitsForTheShardThatHoldsItsSignal(t *testing.T) {
	for _, order := range [][]int{{1, 2, 3}, {3, 2, 1}} {
		g := newGarden(t, "", `watch: fresh: "1d", outputs: "n.json": {}`, `then: needs: ["a"]`,
			`a: trigger: {signal: {output: "watch/n.json", field: "n"}, priority: 80}, checks: [{run: ["check"]}]`)
		g.Scripts["watch"] = sim.Leave(sim.Files{"n.json": `{"n": 1}`})
		for _, i := range order {
			p := g.Process()
			p.Shard = runner.Shard{I: i, N: 3}
			_, err := p.Run(t.Context())
			g.must(err)
		}
		g.has("closed a")
		g.started("then", 1)
	}
}

func TestANewScheduleOwesNoCycleAndAnIdleRunCostsNothing(t *testing.T) {
	calls := func(g garden) (ops []string) {
		var mu sync.Mutex
		_, err := g.through(func(_ context.Context, call sim.Call, do func() error) error {
			mu.Lock()
			defer mu.Unlock()
			ops = append(ops, call.Op)
			return do()
		})
		g.must(err)
		slices.Sort(ops)
		return ops
	}
	plain := newGarden(t, "", "job:")
	plain.Run()
	g := newGarden(t, "", "a:"+acting, "a2:"+acting, "b:"+asking, "c:"+asking)
	g.Push(sim.Files{"policy/cycle.cue": "package policy\ninitiative: {timezone: \"Europe/Berlin\", maxOpenIssues: 1}"})
	g.Run()
	g.AdvanceTo("2027-01-05T04:59:00Z")
	g.Run()
	g.has()
	g.AdvanceTo("2027-01-05T05:20:00Z")
	g.Run()
	g.ranSlots("a", "2027-01-05T05:00:00Z", "2027-01-05T05:00:00Z")
	g.Advance(6 * time.Hour)
	if got, want := calls(g), calls(plain); !slices.Equal(got, want) {
		t.Fatalf("an idle run calls %v, and one without templates %v", got, want)
	}
}

func TestSinceChangeIsExactAndReadsOnlyNewHistory(t *testing.T) {
	g := newGarden(t, "", `b: trigger: {signal: sinceChange: "docs", above: 999, priority: 50}`)
	days := func() (float64, int64) {
		g.Advance(gardenDay)
		var fetches atomic.Int64
		summary, err := g.through(func(_ context.Context, call sim.Call, do func() error) error {
			if call.Op == "fetch" {
				fetches.Add(1)
			}
			return do()
		})
		g.must(err)
		return *g.reading(summary, "b").Value, fetches.Load()
	}
	g.Push(sim.Files{"docs/a": "one"})
	g.Advance(gardenDay)
	g.Push(sim.Files{"other": "start"})
	_, shortHistory := days()
	for i := range 300 {
		g.Push(sim.Files{"other": fmt.Sprint(i)})
	}
	days()
	g.Push(sim.Files{"other": "end"})
	if got, fetches := days(); got != 4 || fetches > shortHistory+1 {
		t.Fatalf("%v days in %d fetches; want 4 in about %d", got, fetches, shortHistory)
	}
	g.Push(sim.Files{"docs/a": "two"})
	g.Push(sim.Files{"docs/a": "one"})
	if got, _ := days(); got != 1 {
		t.Fatalf("%v days after a change and its revert; want 1", got)
	}
}

func TestAnEmptyListingIsNotZeroIssues(t *testing.T) {
	g := newGarden(t, "", `b: trigger: {signal: issues: "bug", above: 5, priority: 50}`)
	_, err := g.Forge.As(sim.Ada).CreateIssue(t.Context(), "Crash", "", "bug")
	g.must(err)
	g.Run()
	g.Advance(gardenDay)
	summary, err := g.through(blind)
	if g.must(err); g.reading(summary, "b").Unknown == "" {
		t.Fatalf("got %+v", g.reading(summary, "b"))
	}
	g.setOpen(1, false)
	if r := g.reading(g.nextCycle(), "b"); r.Value == nil || *r.Value != 0 {
		t.Fatalf("got %+v", r)
	}
}

func TestAPrivateNumberTriggersAndIsNeverShown(t *testing.T) {
	g := newGarden(t, "", `watch: fresh: "1d", outputs: "n.json": private: true`, `b: trigger: {signal: {output: "watch/n.json", field: "n"}, priority: 50}`)
	g.Scripts["watch"] = sim.Leave(sim.Files{"n.json": `{"n": 4711.25}`})
	g.Run()
	g.has("open b")
	shown := g.issues()[0].Body
	g.must(fs.WalkDir(g.Ledger(), ".", func(path string, _ fs.DirEntry, err error) error {
		data, _ := fs.ReadFile(g.Ledger(), path)
		shown += string(data)
		return err
	}))
	if strings.Contains(shown, "4711.25") {
		t.Fatal("the number is shown")
	}
	plan, err := g.Open().Plan(t.Context(), []string{"b"}, 1)
	if g.must(err); plan.Jobs[0].Tier != receipts.TierB || !plan.Jobs[0].Private {
		t.Fatalf("the plan says %+v", plan.Jobs[0].Standing)
	}
}

func TestATargetThatWasDownIsToldByTheNextRun(t *testing.T) {
	var down atomic.Bool
	var told atomic.Int64
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			told.Add(1)
		}
	}))
	defer target.Close()
	g := newGarden(t, fmt.Sprintf("notify: [%q]", target.URL), "b:"+asking)
	down.Store(true)
	g.Run()
	down.Store(false)
	g.Run()
	g.nextCycle()
	if g.has("open b"); told.Load() != 1 {
		t.Fatalf("told %d times", told.Load())
	}
}
