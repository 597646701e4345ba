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

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/proposal"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// A result under review holds what it proposes among its outputs, under names
// that no output can have, so that accept shows it and deny remembers it.
const (
	proposedFiles   = ".proposed/"
	proposedDeletes = ".deleted"
)

// proposed returns what the job proposes, and its files as its checks should see them.
func (o *outcome) proposed(result sandbox.Result, now time.Time) (*receipts.Change, sandbox.Files, error) {
	if len(o.job.Proposes) == 0 {
		return nil, o.spec.Work, nil
	}
	edits, err := proposal.Find(o.code, o.job, o.spec.Work, result, o.private)
	if err != nil {
		return nil, nil, err
	}
	change := &receipts.Change{At: now, Base: o.source, Summary: o.entry.Summary, Deleted: edits.Deleted}
	content := map[string]string{}
	for _, name := range edits.Paths() {
		file, written := edits.Files[name]
		if content[name] = "deleted"; !written {
			continue
		}
		put(&change.Files, name, o.vault.ledger.Keep(file.Data, file.Data, false))
		if content[name] = change.Files[name].SHA256; file.Executable {
			change.Executable, content[name] = append(change.Executable, name), content[name]+" executable"
		}
	}
	if len(content) > 0 {
		change.ID = policy.Fingerprint(content)
	}
	return change, edits.Apply(o.spec.Work), nil
}

// attachChange makes what the job proposes a part of its result, until release.
func (o *outcome) attachChange(result *receipts.Result) {
	if o.change == nil {
		return
	}
	for name, file := range o.change.Files {
		put(&result.Outputs, proposedFiles+name, file)
	}
	if list := []byte(strings.Join(o.change.Deleted, "\n")); len(list) > 0 {
		put(&result.Outputs, proposedDeletes, o.vault.ledger.Keep(list, list, false))
	}
	result.Change = new(*o.change)
	result.Change.Files = nil
}

// release gives a result to the jobs that need it, and its change to the next propose.
func release(state *receipts.Job, result *receipts.Result) {
	state.Result, state.Pending = result, nil
	if result.Change == nil {
		return
	}
	if state.Proposal == nil {
		state.Proposal = &receipts.Proposal{}
	}
	p := state.Proposal
	p.Change, p.Waits, result.Change = *result.Change, "", nil
	delete(result.Outputs, proposedDeletes)
	for name, file := range result.Outputs {
		if path, ok := strings.CutPrefix(name, proposedFiles); ok {
			put(&p.Files, path, file)
			delete(result.Outputs, name)
		}
	}
}

// propose brings each job's pull request up to date with its proposal, and the
// ledger with what became of it. A run may call it again. An idle run asks the
// forge only about a proposal that is owed, or whose branches have moved.
func (r *run) propose(ctx context.Context) {
	if r.Forge == nil {
		return
	}
	owed := func(job *receipts.Job) bool { return job.Proposal.Owed() }
	if slices.ContainsFunc(slices.Collect(maps.Values(r.Ledger.State().Jobs)), owed) {
		// No pull request without its receipt, nor from a result that another run has replaced.
		if err := r.commit(ctx, false, receipts.Write{Subject: "Record results"}); err != nil {
			r.fail(err)
			return
		}
	}
	desk := proposal.Desk{Git: r.Git, Forge: r.Forge, Ledger: r.Ledger, Branches: r.Refs.Branches, Base: r.Repo.DefaultBranch, Code: r.Code}
	for _, job := range r.Code.Jobs {
		p := r.Ledger.State().Job(job.Name).Proposal
		if p == nil || len(job.Proposes) == 0 {
			continue
		}
		// Closing and reopening move no branch.
		unsure := p.State == receipts.PullOpen && len(r.ran) > 0 || p.State == receipts.PullClosed && r.ran[job.Name] ||
			p.Pull != 0 && p.State != receipts.PullMerged && r.cycled && job.Trigger != nil
		if !p.Owed() && !desk.Moved(p) && !unsure {
			continue
		}
		before := *p
		after, err := desk.Sync(ctx, job.Name, before)
		if err != nil {
			r.Watch.Warn(fmt.Sprintf("the proposal of %s: %v", job.Name, err))
		} else if after.Waits != "" {
			r.Watch.Warn(fmt.Sprintf("the proposal of %s waits: %s", job.Name, after.Waits))
		}
		if errors.Is(err, git.ErrRejected) {
			continue
		}
		now := r.Clock.Now()
		r.Ledger.Stage(func(tx *receipts.Tx) { recordOffer(tx, job.Name, before, after, now) })
	}
}

// recordOffer keeps what a run learnt, unless another run has been there since.
func recordOffer(tx *receipts.Tx, job string, before, after receipts.Proposal, now time.Time) {
	p := tx.Job(job).Proposal
	if p == nil || p.Offer != before.Offer {
		return
	}
	if p.Offer, p.Declined = after.Offer, after.Declined; p.ID == before.ID && !after.Owed() {
		p.Files, p.Executable, p.Deleted = nil, nil, nil
	}
	event := receipts.Event{Kind: "proposal", At: now, Job: job, Issue: after.Pull}
	switch {
	case after.Waits != "" && after.Waits != before.Waits:
		event.Detail = "waits: " + after.Waits
	case after.State == receipts.PullOpen && after.Pull != before.Pull:
		event.Detail = "opened"
	case after.State != before.State && after.State != "":
		event.Detail = string(after.State)
	case after.Commit != before.Commit && after.Pull != 0:
		event.Detail = "updated"
	default:
		return
	}
	tx.Note(event)
}

// waitingProposals lists the proposals that wait on a person.
func (w *World) waitingProposals() (items []Waiting) {
	for _, job := range w.Code.Jobs {
		switch p := w.Ledger.State().Job(job.Name).Proposal; {
		case p == nil || len(job.Proposes) == 0:
		case p.Owed():
			items = append(items, Waiting{job.Name, "proposal waits", cmp.Or(p.Waits, "the next run offers it"), p.URL})
		case p.State == receipts.PullOpen:
			items = append(items, Waiting{job.Name, "proposal", fmt.Sprintf("pull request #%d waits to be merged or closed", p.Pull), p.URL})
		}
	}
	return items
}
