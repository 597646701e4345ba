package sim

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// A Call is one step of a process that leaves it.
type Call struct {
	// Op is "refs", "fetch", "push", "exec", or a method of forge.Client.
	Op string
	// Detail is the message of a push's commit, the author of a fetch's, an
	// exec's job or a listing's label.
	Detail string
}

// Claims reports whether the call pushes a claim.
func (c Call) Claims() bool { return c.Op == "push" && strings.HasPrefix(c.Detail, "Claim ") }

// An Intercept stands between a process and the world. It may call do at any
// time or never, and return anything. Calls come from several goroutines.
type Intercept func(ctx context.Context, call Call, do func() error) error

// A Process is one invocation of the runner, on a machine that holds nothing.
type Process struct {
	runner.Options
	Intercept Intercept
	// Skew is how far its clock is ahead of the forge's.
	Skew time.Duration
	// Warnings holds what the run warned of.
	Warnings []string

	repo *Repo
}

// Process prepares a new workflow run that names those jobs. Every secret is set.
func (r *Repo) Process(names ...string) *Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs++
	id := strconv.Itoa(r.runs)
	p := &Process{repo: r}
	p.Options = runner.Options{
		Key: RunnerKey(0).Runner, Names: names, WorkflowRun: id, URL: webURL + "/actions/runs/" + id, Version: "test", Watch: watcher{p},
		Getenv:  func(name string) string { return "the value of " + name },
		Sandbox: func(*cue.Policy) (runner.Executor, error) { return executor{p}, nil },
	}
	return p
}

// Run makes one run, which must end without an error.
func (r *Repo) Run(names ...string) *runner.Summary {
	r.t.Helper()
	summary, err := r.Process(names...).Run(r.t.Context())
	r.check(err)
	return summary
}

// Run calls runner.Run. Calling it again is pressing Re-run.
func (p *Process) Run(ctx context.Context) (*runner.Summary, error) {
	return runner.Run(ctx, p.Source(), p.Options)
}

// Source is the world as the process reaches it.
func (p *Process) Source() runner.Source {
	return runner.Source{Git: git.NewRemote(transport{p}, git.NewStore()),
		Forge: &client{Forge: p.repo.Forge, self: Bot, call: p.call}, Clock: skewed{p.repo.clock, p.Skew}}
}

func (p *Process) call(ctx context.Context, call Call, do func() error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case p.Intercept == nil:
		return do()
	}
	return p.Intercept(ctx, call, do)
}

// Entry returns a job's entry in a run's summary, or the zero one.
func Entry(s *runner.Summary, job string) receipts.Entry {
	if i := slices.IndexFunc(s.Jobs, func(e receipts.Entry) bool { return e.Name == job }); i >= 0 {
		return s.Jobs[i]
	}
	return receipts.Entry{}
}

type skewed struct {
	runner.Clock
	by time.Duration
}

func (c skewed) Now() time.Time { return c.Clock.Now().Add(c.by) }

type watcher struct{ p *Process }

func (watcher) Started(string) io.Writer { return io.Discard }
func (watcher) Ended(receipts.Entry)     {}
func (w watcher) Warn(message string)    { w.p.Warnings = append(w.p.Warnings, message) }

type transport struct{ p *Process }

func (t transport) Refs(ctx context.Context) (git.Refs, error) {
	return get(ctx, t.p.call, Call{Op: "refs"}, func() (git.Refs, error) { return t.p.repo.Git.Refs(ctx) })
}

func (t transport) Fetch(ctx context.Context, into *git.Store, req git.FetchRequest) error {
	commit, err := t.p.repo.Git.Store().Commit(req.Wants[0])
	if err != nil {
		return err
	}
	return t.p.call(ctx, Call{"fetch", commit.AuthorEmail}, func() error { return t.p.repo.Git.Fetch(ctx, into, req) })
}

func (t transport) Push(ctx context.Context, from *git.Store, branch, old, new string) error {
	commit, err := from.Commit(new)
	if err != nil {
		return err
	}
	// A push that has been sent can land after its sender has given up.
	return t.p.call(ctx, Call{"push", commit.Message}, func() error { return t.p.repo.Git.Push(context.WithoutCancel(ctx), from, branch, old, new) })
}

// get makes a call that has an answer, which is lost if the call fails.
func get[T any](ctx context.Context, through Intercept, call Call, do func() (T, error)) (T, error) {
	var answer, none T
	if err := through(ctx, call, func() (err error) { answer, err = do(); return err }); err != nil {
		return none, err
	}
	return answer, nil
}

// A Start is one start of a job's program or of one of its checks.
type Start struct {
	sandbox.Spec
	Job     string
	At      time.Time
	Process *Process
}

// A Script is what a job does. It must end when ctx does.
type Script func(ctx context.Context, s *Start) sandbox.Result

// Succeed connects to each destination that the job has, and exits 0.
func Succeed(_ context.Context, s *Start) sandbox.Result {
	var result sandbox.Result
	for _, to := range s.Allow {
		result.Reached = append(result.Reached, sandbox.Traffic{Address: to.Address, Connections: 1})
	}
	return result
}

// Leave is Succeed with outputs.
func Leave(outputs Files) Script {
	return func(ctx context.Context, s *Start) sandbox.Result {
		result := Succeed(ctx, s)
		result.Out = sandbox.Files{}
		for name, data := range outputs {
			result.Out[name] = sandbox.File{Data: []byte(data)}
		}
		return result
	}
}

// Exit ends with that status, and connects to nothing.
func Exit(status int) Script {
	return func(context.Context, *Start) sandbox.Result { return sandbox.Result{ExitCode: status} }
}

// Starts lists the starts of job so far, oldest first; with "" those of all jobs.
func (r *Repo) Starts(job string) []*Start {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.starts), func(s *Start) bool { return job != "" && s.Job != job })
}

type executor struct{ p *Process }

func (e executor) Run(ctx context.Context, spec sandbox.Spec) (sandbox.Result, error) {
	r, job := e.p.repo, spec.Env["SLUICE_JOB"]
	return get(ctx, e.p.call, Call{"exec", job}, func() (sandbox.Result, error) {
		start := &Start{Spec: spec, Job: job, At: r.Now(), Process: e.p}
		r.mu.Lock()
		r.starts = append(r.starts, start)
		r.mu.Unlock()
		script := r.Scripts[job]
		if script == nil {
			script = Succeed
		}
		ctx, cancel := context.WithTimeout(ctx, spec.Timeout)
		defer cancel()
		result := script(ctx, start)
		if ctx.Err() != nil {
			result.Fault = context.Cause(ctx).Error()
		}
		return result, nil
	})
}
