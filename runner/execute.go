package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/leak"
	"github.com/sluice-ci/sluice/runner/proposal"
	"github.com/sluice-ci/sluice/runner/report"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

const (
	// exitRetry is EX_TEMPFAIL.
	exitRetry = 75
	// maxSummary bounds what a job can say in a receipt.
	maxSummary = 1000
	// shortestMasked is the shortest private line that is kept out of what a job says.
	shortestMasked = 4
)

// An outcome is how a task ended.
type outcome struct {
	*task
	// unstarted says that no program ran, and interrupted that the run's end,
	// not the job, is why it failed.
	unstarted, interrupted bool
	// connected says that some attempt reached the world.
	connected bool
	verdict
}

// A verdict is what one attempt came to.
type verdict struct {
	retryable bool
	// notSent is the job's own word that nothing left.
	notSent  bool
	question string
	outputs  map[string]receipts.Output
	handoff  *receipts.Handoff
	change   *receipts.Change
}

// safeToRepeat reports whether a second start for this slot could do no harm.
func (o *outcome) safeToRepeat() bool { return !o.connected || o.job.Repeatable() }

func notStarted(t *task, now time.Time, err error) *outcome {
	t.entry.Status, t.entry.EndedAt = receipts.Failed, now
	t.entry.Cause = "it did not start: " + text.Clip(strings.ReplaceAll(err.Error(), "\n", "; "), maxSummary)
	return &outcome{task: t, unstarted: true}
}

// pause is the longest wait before an extra attempt.
func pause(attempt int) time.Duration { return min(time.Second<<min(attempt-1, 6), time.Minute) }

// attemptSpan is the longest that one attempt can take, with its checks.
func attemptSpan(job *cue.Job) time.Duration {
	if slices.ContainsFunc(job.Checks, func(c cue.Check) bool { return len(c.Run) > 0 }) {
		return 2 * job.Timeout
	}
	return job.Timeout
}

// span is the longest that a job can take, with its retries.
func span(job *cue.Job) time.Duration {
	total := attemptSpan(job)
	for attempt := 1; attempt <= job.Retries; attempt++ {
		total += pause(attempt) + attemptSpan(job)
	}
	return total
}

// execute runs a task to its end, with its retries.
func execute(run context.Context, exec Executor, clock Clock, t *task) *outcome {
	ctx := run
	if !t.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(run, t.deadline.Sub(clock.Now()), t.overtime)
		defer cancel()
	}
	if err := cmp.Or(context.Cause(ctx), t.load(ctx)); err != nil {
		return notStarted(t, clock.Now(), err)
	}
	o := &outcome{task: t}
	t.spec.Collect = proposal.Selector(t.job)
	if t.spec.Log = t.log; t.discreet() {
		t.spec.Log = nil
	}
	t.entry.StartedAt = clock.Now()
	for {
		result, err := exec.Run(ctx, t.spec)
		if err != nil && t.entry.Attempts == 0 {
			return notStarted(t, clock.Now(), err)
		} else if err != nil {
			break
		}
		t.entry.Attempts++
		o.count(result)
		o.assess(ctx, exec, clock, result)
		if t.entry.Status != receipts.Failed || !o.retryable || o.question != "" || !o.safeToRepeat() || t.entry.Attempts > t.job.Retries {
			break
		}
		longest := pause(t.entry.Attempts)
		clock.Sleep(ctx, longest/2+jitter(clock, longest/2))
		if ctx.Err() != nil || !t.deadline.IsZero() && clock.Now().Add(attemptSpan(t.job)).After(t.deadline) {
			break
		}
	}
	if t.entry.EndedAt = clock.Now(); t.entry.Status == receipts.Failed {
		if o.interrupted = run.Err() != nil; !o.safeToRepeat() && !o.notSent {
			t.entry.Status = receipts.Indeterminate
		}
	}
	t.spec = sandbox.Spec{} // A run of many jobs keeps every outcome, but needs none of their files.
	return o
}

// discreet reports whether the job handles private bytes, which its log could show.
func (t *task) discreet() bool {
	return t.vault.key != nil && (len(t.private) > 0 || slices.ContainsFunc(slices.Collect(maps.Values(t.job.Outputs)), func(o cue.Output) bool { return o.Private }))
}

// count adds an attempt's connections to the receipt.
func (o *outcome) count(result sandbox.Result) {
	e := &o.entry
	for _, r := range result.Reached {
		o.connected = true
		i := slices.IndexFunc(e.Reached, func(t receipts.Traffic) bool { return t.Address == r.Address })
		if i < 0 {
			i, e.Reached = len(e.Reached), append(e.Reached, receipts.Traffic{Address: r.Address})
		}
		e.Reached[i].Connections += r.Connections
		e.Reached[i].Sent += r.Sent
		e.Reached[i].Received += r.Received
	}
	for _, r := range result.Refused {
		if refusal := receipts.Refusal(r); !slices.Contains(e.Refused, refusal) {
			e.Refused = append(e.Refused, refusal)
		}
	}
}

// assess turns what an attempt did into the task's entry and verdict.
func (o *outcome) assess(ctx context.Context, exec Executor, clock Clock, result sandbox.Result) {
	e := &o.entry
	e.Cause, e.Summary, e.LogTail, e.Checks, o.verdict = "", "", "", nil, verdict{}
	declared := o.declared()
	for name, file := range result.Out {
		if declared[name].Private && o.vault.key != nil {
			o.private[name] = string(file.Data)
		}
	}
	said, handoff, err := readReport(result)
	if err != nil {
		// The fault may quote a key, and cut it too short to be masked.
		if data := string(result.Report.Data); o.mask(data) != data {
			err = errors.New("it holds a secret or private text, so its fault is not shown")
		}
		// The log is left out too: the fault may be a value that must not be kept.
		e.Status, e.Cause = receipts.Failed, "its result file is refused: "+err.Error()
		return
	}
	if handoff != nil && handoff.Private && o.vault.key != nil {
		o.private[handoff.File] = string(handoff.Context)
	}
	e.Summary, o.question = o.clean(said.Summary), o.clean(string(said.Blocked))
	o.notSent = said.Sent != nil && !*said.Sent

	switch {
	case result.Fault != "":
		err = errors.New(result.Fault)
	case result.ExitCode != 0:
		err = fmt.Errorf("it exited with status %d", result.ExitCode)
	case said.Status == report.Failed:
		err = errors.New("it reported a failure")
	case handoff != nil:
		e.Status, err = receipts.Delegated, o.delegate(handoff)
	case o.question != "" && (said.Status == "" || said.Status == report.Skipped):
		e.Status, e.Reason, e.Cause = receipts.Skipped, policy.Blocked, o.question
	case said.Status == report.Skipped:
		e.Status, e.Reason = receipts.Skipped, NoWork
	default:
		if e.Status = receipts.Completed; said.Status == report.Partial {
			e.Status = receipts.Partial
		}
		err = o.prove(ctx, exec, clock, result)
	}
	if err == nil {
		return
	}
	e.Status, e.Cause = receipts.Failed, o.clean(err.Error())
	if !o.discreet() {
		e.LogTail = result.LogTail
	}
	if o.retryable = result.ExitCode == exitRetry; said.Retryable != nil {
		o.retryable = *said.Retryable
	}
}

func readReport(result sandbox.Result) (report.Report, *report.Handoff, error) {
	file := result.Report
	switch {
	case file == nil:
		return report.Report{}, nil, nil
	case file.Refused != "" || file.Link != "":
		return report.Report{}, nil, errors.New(cmp.Or(file.Refused, "it is a symbolic link"))
	}
	said, err := report.Parse(file.Data)
	if err != nil {
		return said, nil, err
	}
	handoff, err := said.Handoff(result.OutDir, result.Out)
	return said, handoff, err
}

// clean makes a job's words fit for the ledger, which is for ever.
func (o *outcome) clean(s string) string {
	if s == "" {
		return ""
	}
	return text.Clip(text.Line(o.mask(s)), maxSummary)
}

func (o *outcome) mask(s string) string {
	return leak.Index(o.private, shortestMasked).Mask(sandbox.Mask(o.spec.Secrets, s))
}

// delegate records a handoff in both of its forms.
func (o *outcome) delegate(h *report.Handoff) error {
	request := report.Request{Task: text.Line(o.mask(h.Task)), ContextPath: o.clean(h.ContextPath)}
	private := h.Private || o.job.Outputs[h.File].Private || leak.Whole(o.private, h.Context)
	stored, err := o.vault.keep(h.Context, private)
	if err != nil {
		return err
	}
	id := policy.Fingerprint(map[string]string{"job": o.job.Name, "task": policy.Hash([]byte(request.Task)), "context": stored.SHA256})
	o.handoff = &receipts.Handoff{ID: id, Task: request.Task, Path: request.ContextPath, Context: stored}
	o.entry.Summary, o.entry.Handoff = request.Summary(), &receipts.Request{Task: request.Task, ContextPath: request.ContextPath}
	return nil
}
