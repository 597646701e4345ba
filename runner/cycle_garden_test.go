package runner_test

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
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
