package runner

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/policy"
)

// decisionBranches starts the name of each branch that carries a decision.
const decisionBranches = "sluice/decision/"

// DecisionBranch is the branch of the pull request that brings a decision.
func DecisionBranch(id string) string { return decisionBranches + id }

// A Pending is a decision whose pull request is open.
type Pending struct {
	*policy.Signed
	Pull int
}

// Pending returns the decisions that wait on branches of their own. It costs a
// call to the forge only where a branch suggests that there is one.
func (w *World) Pending(ctx context.Context) ([]Pending, error) {
	if !w.mayBePending() {
		return nil, nil
	}
	return w.unmerged(ctx, decisionBranches)
}

// unmerged returns the decisions that this repository's open pull requests add,
// from the branches that start with prefix. Beside an error it returns those that it could read.
func (w *World) unmerged(ctx context.Context, prefix string) (pending []Pending, unread error) {
	pulls, err := w.Forge.OpenPulls(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the open pull requests: %w", err)
	}
	pulls = slices.DeleteFunc(pulls, func(p forge.Pull) bool { return p.Fork || !strings.HasPrefix(p.Branch, prefix) })
	slices.SortFunc(pulls, func(a, b forge.Pull) int { return a.Number - b.Number })
	heads := make([]string, len(pulls))
	for i, pull := range pulls {
		heads[i] = pull.Head
	}
	_ = w.Git.Need(ctx, heads...) // One fetch serves all. If it fails, each is asked for again.
	for _, pull := range pulls {
		added, err := w.addedBy(ctx, pull)
		if err != nil && unread == nil {
			unread = fmt.Errorf("reading pull request #%d: %w", pull.Number, err)
		}
		pending = append(pending, added...)
	}
	return pending, unread
}

func (w *World) addedBy(ctx context.Context, pull forge.Pull) (added []Pending, err error) {
	tree, err := w.TreeAt(ctx, pull.Head)
	if err != nil {
		return nil, err
	}
	// One that is older than the branch's own was on the default branch, and has left it since.
	var since time.Time
	if id, own := strings.CutPrefix(pull.Branch, decisionBranches); own {
		if first, err := ReadDecision(tree, policy.Path(id)); err == nil {
			since = first.IssuedAt
		}
	}
	names, err := DecisionFiles(tree)
	for _, name := range names {
		if _, err := fs.Stat(w.Tree, name); err == nil {
			continue
		}
		if s, err := ReadDecision(tree, name); err == nil && !s.IssuedAt.Before(since) {
			added = append(added, Pending{Signed: s, Pull: pull.Number})
		}
	}
	return added, err
}

func (w *World) mayBePending() bool {
	for branch := range w.Refs.Branches {
		if id, carries := strings.CutPrefix(branch, decisionBranches); carries && w.decisions.byID[id] == nil && w.Ledger.State().Decisions[id] == nil {
			return w.Forge != nil
		}
	}
	return false
}

// findPending lets the plan point at the pull request that a held job waits
// for. It only words a cause, so a failure to find out changes nothing.
func (w *World) findPending(ctx context.Context, named map[string]bool) {
	if w.decisions.pending != nil || !w.mayBePending() {
		return
	}
	p := w.planner(named, localRun+"plan")
	if !slices.ContainsFunc(w.Code.Jobs, func(j *cue.Job) bool { return p.step(j).Reason == policy.Unapproved }) {
		return
	}
	w.decisions.pending = map[string]int{}
	pending, _ := w.Pending(ctx)
	for _, p := range pending {
		for _, scope := range p.Jobs {
			if p.Kind == policy.Grant && scope.Digest == w.Code.Digest(scope.Name) && w.Gate().Screen(p.Signed) == nil {
				w.decisions.pending[scope.Name] = p.Pull
			}
		}
	}
}
