package runner_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/initiative"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

const yearActs, yearIssues = 2, 3

// A year watches the forge and the sandbox, and trusts nothing that the ledger says of its caps.
type year struct {
	garden
	dice *rand.Rand

	mu sync.Mutex
	// started holds the templates of each cycle; ended counts, by template and slot, the runs that lived to report one.
	started map[string]map[string]bool
	ended   map[string]int
	failing bool
	counts  map[string]int
}

func TestAYearOfCyclesWithCrashesKeepsItsCaps(t *testing.T) {
	var jobs []string
	for i, fields := range []string{acting, acting, offering, acting, asking, asking, asking, asking} {
		jobs = append(jobs, fmt.Sprintf("t%d:%s", i, strings.Replace(fields, `match: "x"`, fmt.Sprintf(`match: "%d"`, i), 1)))
	}
	rules := fmt.Sprintf("initiative: {schedule: \"0 6 * * *\", maxActs: %d, maxOpenIssues: %d}", yearActs, yearIssues)
	files := gardenFiles("", jobs...)
	files["policy/cycle.cue"] = "package policy\n" + rules
	sim.Bubble(t, files, func(t *testing.T, r *sim.Repo) {
		y := &year{garden: garden{scene{r, t}}, dice: rand.New(rand.NewPCG(8, 2027)), started: map[string]map[string]bool{}, ended: map[string]int{}, counts: map[string]int{}}
		r.Scripts["t0"], r.Scripts["t1"], r.Scripts["t2"], r.Scripts["t3"] = y.act, y.act, y.act, y.act
		r.Run()
		for first, day := r.Now().Add(22*time.Hour), 0; day < 365 && !t.Failed(); day++ {
			r.Advance(first.Add(time.Duration(day) * gardenDay).Sub(r.Now()))
			y.people()
			var runs sync.WaitGroup
			for range 1 + y.dice.IntN(2) {
				runs.Go(y.process())
			}
			if runs.Wait(); y.dice.IntN(3) == 0 {
				r.Advance(time.Duration(y.dice.IntN(120)) * time.Minute)
				y.process()()
			}
		}
		y.finish()
	})
}

// people change the signals, close issues and answer pull requests.
func (y *year) people() {
	if y.failing = y.dice.IntN(12) == 0; y.dice.IntN(4) == 0 {
		y.Push(sim.Files{"todo": fmt.Sprintf("%d\n", y.dice.Int64N(1e9))})
	}
	for _, i := range y.issues() {
		if i.Open && y.dice.IntN(3) == 0 {
			y.setOpen(i.Number, false)
		}
	}
	for _, p := range y.Forge.Pulls() {
		if head, _ := y.Git.Store().Commit(p.Head); p.Open && len(head.Parents) > 0 && y.dice.IntN(3) == 0 {
			y.Merge(p.Number)
		} else if p.Open && y.dice.IntN(10) == 0 {
			y.setOpen(p.Number, false)
		}
	}
}

func (y *year) act(ctx context.Context, s *sim.Start) (result sandbox.Result) {
	y.Advance(time.Second)
	y.mu.Lock()
	defer y.mu.Unlock()
	if s.Argv[0] == "check" {
		if y.failing {
			return failsCheck(ctx, s)
		}
		return result
	}
	cycle := s.Env["SLUICE_SLOT"]
	if y.started[cycle] == nil {
		y.started[cycle] = map[string]bool{}
	}
	if y.started[cycle][s.Job] = true; len(y.started[cycle]) > yearActs {
		y.t.Errorf("the cycle of %s ran %v", cycle, y.started[cycle])
	}
	if s.Job == "t2" {
		result.Work = sandbox.Files{"docs/new.md": {Data: []byte(cycle)}}
	}
	return result
}

// process returns a run that may die, lose an answer or see empty listings. Its
// calls take time, so that overlapping runs interleave.
func (y *year) process() func() {
	p, delay := y.Process(), time.Duration(y.dice.IntN(3e9))
	latency, sightless, loses := time.Duration(1e6+y.dice.IntN(3e8)), y.dice.IntN(4) == 0, y.dice.IntN(5) == 0
	death := int64(1000)
	if y.dice.IntN(2) == 0 {
		death = 5 + y.dice.Int64N(30)
	}
	mortal, died := dying(death, y.dice.IntN(2) == 0)
	p.Intercept = func(ctx context.Context, call sim.Call, do func() error) error {
		y.Advance(latency)
		return mortal(ctx, call, func() error {
			if sightless && strings.HasSuffix(call.Op, "Issues") {
				return nil
			}
			err := do()
			if call.Op == "CreateIssue" {
				if y.checkIssues(); loses {
					y.count("lost answers")
					return forge.ErrUnreachable
				}
			}
			return err
		})
	}
	return func() {
		y.Advance(delay)
		summary, err := p.Run(y.t.Context())
		if died() {
			y.count("crashes")
			return
		} else if _, fault := errors.AsType[*receipts.Fault](err); fault || summary == nil {
			y.t.Errorf("a run ended in %v", err)
			return
		}
		y.checkActs(summary)
	}
}

func (y *year) count(what string) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.counts[what]++
}

func (y *year) checkActs(summary *runner.Summary) {
	y.mu.Lock()
	defer y.mu.Unlock()
	for _, e := range summary.Jobs {
		if e.Reason == runner.Running || e.Reason == "cap" {
			y.counts[string(e.Reason)]++
		}
		if e.Attempts == 0 {
			continue
		}
		y.counts[string(e.Status)]++
		if y.ended[e.Name+e.Slot.Key]++; y.ended[e.Name+e.Slot.Key] > 1 {
			y.t.Errorf("%s ran twice in %s", e.Name, e.Slot.Key)
		}
	}
}

// checkIssues is called the moment that one is created.
func (y *year) checkIssues() {
	open, tickets := map[string]bool{}, map[string]bool{}
	for _, i := range y.issues() {
		name, rest, _ := strings.Cut(strings.TrimPrefix(i.Body, "<!-- sluice-template "), " ")
		id, _, _ := strings.Cut(rest, " ")
		if tickets[id] || i.Open && open[name] {
			y.t.Errorf("at %s, issue #%d of %s is a duplicate", y.Now(), i.Number, name)
		}
		if tickets[id] = true; i.Open {
			open[name] = true
		}
	}
	if len(open) > yearIssues {
		y.t.Errorf("at %s, these have open issues: %v", y.Now(), open)
	} else if len(open) == yearIssues {
		y.count("full")
	}
}

// finish checks that sound runs leave nothing half done, and that the year had what it is meant to test.
func (y *year) finish() {
	y.nextCycle()
	tracked := map[int]bool{}
	for name, t := range y.Open().Ledger.State().Initiative.Templates {
		if tracked[t.Ticket.Number] = true; t.Act.Slot != "" || t.Ticket.Closing() || t.Ticket.Placed && t.Ticket.Text != "" {
			y.t.Errorf("%s is unfinished: %+v", name, t)
		}
	}
	for _, i := range y.issues() {
		if name, _, _ := initiative.Marked(i.Body); i.Open && !tracked[i.Number] {
			y.t.Errorf("the ledger has lost issue #%d of %s", i.Number, name)
		}
	}
	y.t.Logf("%d issues, %d pull requests, %v", len(y.issues()), len(y.Forge.Pulls()), y.counts)
	for _, what := range []string{"crashes", "lost answers", "full", "running", "cap", "completed", "failed"} {
		if y.counts[what] < 3 {
			y.t.Errorf("the year had too few of: %s", what)
		}
	}
}
