package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

// A Request is a decision that a person has yet to sign. It is only data.
type Request struct {
	Decision policy.Decision
	// Shown is what the signer and the reviewers must read.
	Shown []Shown
}

// Shown is a draft that a grant pins, or a result that an accept releases.
type Shown struct {
	Job, Name string
	Data      []byte
	Private   bool
	Edited    bool
}

// Title says in a line what the request is for.
func (r *Request) Title() string {
	verb := map[policy.Kind]string{policy.Grant: "Grant", policy.Accept: "Accept the result of", policy.Resolve: "Resolve"}[r.Decision.Kind]
	if len(r.Decision.Jobs) == 0 {
		return fmt.Sprintf("Lift what issue %d stopped", r.Decision.Lifts[0])
	}
	return verb + " " + scopeNames(&r.Decision)
}

// newRequest starts a decision for this repository and ledger, issued now.
func (w *World) newRequest(kind policy.Kind, life time.Duration) (*Request, error) {
	if w.Ledger.Tip() == "" {
		return nil, errors.New("there is no ledger yet, and every decision names one\nhint: let the workflow run once, or run `sluice run`")
	}
	now := w.Clock.Now().UTC().Truncate(time.Second)
	return &Request{Decision: policy.Decision{Version: policy.Version, Kind: kind, Repository: w.run.Repository,
		Ledger: w.Ledger.State().Position(), IssuedAt: now, ExpiresAt: now.Add(life), Jobs: []policy.Scope{}}}, nil
}

func (w *World) show(ctx context.Context, job string, outputs map[string]receipts.Output, unseal Unseal) ([]Shown, error) {
	var shown []Shown
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		data, err := w.ReadOutput(ctx, outputs[name], unseal)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", name, err)
		}
		shown = append(shown, Shown{Job: job, Name: name, Data: data, Private: outputs[name].Private})
	}
	return shown, nil
}

// Accept asks to release the result of job that waits for review.
func (w *World) Accept(ctx context.Context, job string, unseal Unseal) (*Request, error) {
	if _, err := w.Named([]string{job}); err != nil {
		return nil, err
	}
	state := w.Ledger.State().Job(job)
	if state.Pending == nil {
		return nil, fmt.Errorf("no result of %s waits for review\nhint: `sluice status` shows what waits on a person", job)
	}
	r, err := w.newRequest(policy.Accept, policy.AnswerLife(w.Policy))
	if err != nil {
		return nil, err
	}
	r.Decision.Jobs = []policy.Scope{{Name: job, Digest: state.Last.Digest, Result: state.Pending.ID}}
	r.Shown, err = w.show(ctx, job, state.Pending.Outputs, unseal)
	return r, err
}

// Resolve asks to end all that stops job: an unknown outcome, a question, a
// denial or a halt. With no job it asks to lift the halt of everything.
func (w *World) Resolve(job string, outcome policy.Outcome, reply string) (*Request, error) {
	r, err := w.newRequest(policy.Resolve, policy.AnswerLife(w.Policy))
	if err != nil {
		return nil, err
	}
	for _, s := range w.Ledger.State().Stops {
		if s.Job == job && !slices.Contains(r.Decision.Lifts, s.Issue) {
			r.Decision.Lifts = append(r.Decision.Lifts, s.Issue)
		}
	}
	state := w.Ledger.State().Job(job)
	scope := policy.Scope{Name: job, Digest: w.Code.Digest(job), Outcome: outcome, Reply: reply}
	switch claim := state.Claim; {
	case claim != nil && claim.Unknown && outcome == "":
		return nil, fmt.Errorf("%s is indeterminate: its effect, started at %s, may have left\nhint: find out, then run `sluice resolve %[1]s --sent` or `sluice resolve %[1]s --not-sent`", job, policy.Stamp(claim.At))
	case claim != nil && claim.Unknown:
		scope.Claim, scope.Digest = claim.ID, claim.Digest
	case claim != nil && outcome != "":
		return nil, fmt.Errorf("%s may still be running: its claim lasts until %s\nhint: resolve it after that, if it has not reported back", job, policy.Stamp(claim.Deadline))
	case outcome != "":
		return nil, fmt.Errorf("--%s is for a job whose outcome is indeterminate\nhint: `sluice status` shows what waits on a person", outcome)
	}
	if state.Block != nil {
		scope.Block = state.Block.ID
	} else if reply != "" {
		return nil, errors.New("--reply is for a job that is blocked\nhint: `sluice status` shows what waits on a person")
	}
	if scope.Claim+scope.Block != "" {
		r.Decision.Jobs = []policy.Scope{scope}
	} else if len(r.Decision.Lifts) == 0 {
		return nil, w.nothingToResolve(job)
	}
	return r, nil
}

func (w *World) nothingToResolve(job string) error {
	if job == "" {
		return errors.New("no halt of all effects is in force\nhint: name the job to resolve; `sluice status` shows what waits on a person")
	}
	if _, err := w.Named([]string{job}); err != nil {
		return err
	}
	if w.planner(nil, "").stop("", false) != "" {
		return fmt.Errorf("%s is stopped only by the halt of all effects\nhint: lift that with `sluice resolve`, naming no job", job)
	}
	return fmt.Errorf("%s has nothing to resolve\nhint: `sluice status` shows what waits on a person", job)
}

// Explain says what merging a decision would do, from the repository and the
// ledger rather than from anything that its author wrote.
func (w *World) Explain(d *policy.Decision) []render.Section {
	if d.Kind == policy.Grant {
		return w.coverage(d)
	}
	state := w.Ledger.State()
	var notes []string
	for _, s := range state.Stops {
		if slices.Contains(d.Lifts, s.Issue) {
			what := "the halt of all effects"
			if s.Denial {
				what = "the denial of " + s.Job
			} else if s.Job != "" {
				what = "the halt of " + s.Job
			}
			notes = append(notes, fmt.Sprintf("Lifts %s, filed by %s in issue #%d.", what, s.By, s.Issue))
		}
	}
	for _, scope := range d.Jobs {
		job := state.Job(scope.Name)
		if job.Pending != nil && job.Pending.ID == scope.Result {
			notes = append(notes, fmt.Sprintf("Releases the result of %s from %s to the jobs that need it, without running it again.", scope.Name, policy.Stamp(job.Pending.At)))
			if job.Last.Digest != w.Code.Digest(scope.Name) {
				notes = append(notes, fmt.Sprintf("The code of %s has changed since: this result is that of digest %s. If you deny it, the job is free to make another.", scope.Name, policy.Short(job.Last.Digest)))
			}
		}
		if claim := job.Claim; claim != nil && claim.ID == scope.Claim && scope.Outcome == policy.Sent {
			notes = append(notes, fmt.Sprintf("Records that the effect which %s started at %s left. That slot is done.", scope.Name, policy.Stamp(claim.At)))
		} else if claim != nil && claim.ID == scope.Claim {
			notes = append(notes, fmt.Sprintf("Records that the effect which %s started at %s did not leave. It owes that slot again, and takes it under a live grant.", scope.Name, policy.Stamp(claim.At)))
		}
		if job.Block != nil && job.Block.ID == scope.Block {
			notes = append(notes, fmt.Sprintf("Resumes %s, which was blocked: %s", scope.Name, job.Block.Question))
			if scope.Reply != "" {
				notes = append(notes, "Gives it the reply: "+scope.Reply)
			}
		}
	}
	return []render.Section{{Title: "Once merged", Notes: notes, Empty: "Nothing: what it answers is no longer waiting."}}
}

// DeadFiles lists what lies under grants/ for decisions that can never count again.
func (w *World) DeadFiles() []string {
	state, now := w.Ledger.State(), w.Clock.Now()
	var paths []string
	for _, d := range w.decisions.all {
		known := state.Decisions[d.ID]
		// What only this reading has carried out, a run has yet to find.
		unrecorded := slices.ContainsFunc(w.Ledger.Receipt().Events, func(e receipts.Event) bool { return e.Decision == d.ID })
		if !now.Before(d.ExpiresAt) || state.Dead[d.ID] != "" || known != nil && known.Applied && !unrecorded {
			for _, path := range d.Paths {
				paths = append(paths, path, path+policy.SignatureSuffix)
			}
			paths = append(paths, policy.AttachmentDir(d.ID))
		}
	}
	return paths
}

// validJob returns a job that a person may decide on.
func (w *World) validJob(name string) (*cue.Job, error) {
	if _, err := w.Named([]string{name}); err != nil {
		return nil, err
	}
	job := w.Code.Job(name)
	if len(job.Problems) > 0 {
		return nil, job.Problems
	}
	return job, nil
}
