package runner_test

import (
	"context"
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

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/stop"
)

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

func TestSignalsOfAJobThatFails(t *testing.T) {
	g := newGarden(t, "", `watch: fresh: "1h"`,
		`failing: trigger: {signal: failing: "watch", priority: 50}`, `since: trigger: {signal: sinceSuccess: "watch", above: 1.5, priority: 50}`)
	g.Scripts["watch"] = sim.Exit(1)
	if r := g.reading(g.Run(), "since"); r.Value != nil || r.Unknown == "" {
		t.Errorf("with no success, the reading is %+v", r)
	}
	g.has("open failing")
	g.Scripts["watch"] = sim.Succeed
	g.nextCycle()
	g.Scripts["watch"] = sim.Exit(1)
	g.nextCycle()
	g.has("open failing")
	g.nextCycle()
	g.has("open failing", "open since")
}

func TestATemplateThatHandsOffIsNotDoneAndADeniedOneDoesNotAsk(t *testing.T) {
	g := newGarden(t, "", "a:"+acting, "b:"+asking)
	g.Scripts["a"] = handsOff("which?")
	g.Stop(stop.Stop{Kind: stop.Deny, Job: "b"})
	g.expect(g.Run(), "a", "delegated")
	g.has()
}
