package runner_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// A scene is a simulated repository with the checks that these tests share.
type scene struct {
	*sim.Repo
	t *testing.T
}

// sceneJobs returns the files of jobs that are written as "name: fields".
func sceneJobs(jobs ...string) sim.Files {
	files := sim.Files{"policy/effects.cue": `package policy
effects: mail: {kind: "sends_email", hosts: ["smtp.example.com:587"], maxPerDay: 5000}
effects: store: {kind: "writes_db", hosts: ["db.example.com:5432"], idempotent: true, maxPerDay: 5000}
effects: pager: {kind: "sends_email", hosts: ["pager.example.com:443"], maxPerDay: 2}`}
	for _, job := range jobs {
		name, fields, _ := strings.Cut(job, ":")
		files["jobs/"+name+"/job.cue"] = "package jobs\njobs: \"" + name + "\": {run: [\"job\"]\n" + fields + "}\n"
	}
	return files
}

// playScene runs test in a bubble, on Monday 4 January 2027 from 08:00 UTC.
func playScene(t *testing.T, jobs []string, test func(scene)) {
	t.Helper()
	sim.Bubble(t, sceneJobs(jobs...), func(t *testing.T, r *sim.Repo) { test(scene{r, t}) })
}

// grant lets a first run make the ledger, and merges a grant.
func (s scene) grant(a runner.Approval, jobs ...string) string {
	s.t.Helper()
	if s.Git.Branch(receipts.Branch) == "" {
		s.Run()
	}
	a.Jobs = jobs
	return s.Approve(a)
}

// expect checks a job's entry against "status", "status reason" or either with ": part of its cause".
func (s scene) expect(summary *runner.Summary, job, want string) {
	s.t.Helper()
	e := sim.Entry(summary, job)
	outcome, cause, _ := strings.Cut(want, ": ")
	if got := strings.TrimSpace(string(e.Status) + " " + string(e.Reason)); got != outcome || !strings.Contains(e.Cause, cause) {
		s.t.Fatalf("at %s, %s is %q with cause %q; want %q", s.Now(), job, got, e.Cause, want)
	}
}

func (s scene) started(job string, want int) {
	s.t.Helper()
	if got := len(s.Starts(job)); got != want {
		s.t.Fatalf("at %s, %q has started %d times; want %d", s.Now(), job, got, want)
	}
}

func (s scene) slots(job string) (slots []string) {
	for _, start := range s.Starts(job) {
		slots = append(slots, start.Env["SLUICE_SLOT"])
	}
	return slots
}

func (s scene) ranSlots(job string, want ...string) {
	s.t.Helper()
	if got := s.slots(job); !slices.Equal(got, want) {
		s.t.Fatalf("%s ran the slots %v; want %v", job, got, want)
	}
}

// through makes a run whose calls pass through intercept.
func (s scene) through(intercept sim.Intercept, names ...string) (*runner.Summary, error) {
	p := s.Process(names...)
	p.Intercept = intercept
	return p.Run(s.t.Context())
}

// crash makes a run that dies once its claim has landed.
func (s scene) crash(names ...string) {
	ctx, die := context.WithCancel(s.t.Context())
	defer die()
	p := s.Process(names...)
	p.Intercept = func(_ context.Context, call sim.Call, do func() error) error {
		if ctx.Err() != nil {
			return errors.New("killed")
		}
		if call.Op == "exec" {
			defer die()
		}
		return do()
	}
	_, _ = p.Run(ctx)
}

// faults checks that a run refuses the ledger, starts nothing and writes nothing.
func (s scene) faults(want string, names ...string) {
	s.t.Helper()
	tip, starts := s.Git.Branch(receipts.Branch), len(s.Starts(""))
	_, err := s.Process(names...).Run(s.t.Context())
	if fault, ok := errors.AsType[*receipts.Fault](err); !ok || !strings.Contains(fault.Error(), want) {
		s.t.Fatalf("the run ended in %v; want a fault with %q", err, want)
	}
	if s.started("", starts); s.Git.Branch(receipts.Branch) != tip {
		s.t.Fatal("the run wrote to a ledger that fails verification")
	}
}

func (s scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// takes is a job that connects, and then needs d.
func takes(d time.Duration) sim.Script {
	return func(ctx context.Context, start *sim.Start) sandbox.Result {
		runner.SystemClock{}.Sleep(ctx, d)
		return sim.Succeed(ctx, start)
	}
}

// handsOff is a job that asks for judgment on question.
func handsOff(question string) sim.Script {
	return func(context.Context, *sim.Start) sandbox.Result {
		return sandbox.Result{OutDir: "/out", Out: sandbox.Files{"list": {Data: []byte(question)}},
			Report: &sandbox.File{Data: []byte(`{"status": "skipped", "needs_llm": {"task": "Pick one", "context_path": "list"}}`)}}
	}
}
