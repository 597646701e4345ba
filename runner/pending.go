package runner

import (
	"context"
	"io/fs"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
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

// Pending returns the decisions that wait to be merged. It costs a call to the
// forge only where a branch suggests that there is one.
func (w *World) Pending(ctx context.Context) ([]Pending, error) {
	if !w.mayBePending() {
		return nil, nil
	}
	pulls, err := w.Forge.OpenPulls(ctx)
	if err != nil {
		return nil, err
	}
	var pending []Pending
	for _, pull := range pulls {
		if !strings.HasPrefix(pull.Branch, decisionBranches) || pull.Fork {
			continue
		}
		tree, err := w.TreeAt(ctx, pull.Head)
		if err != nil {
			return nil, err
		}
		// A renewal on mixed terms brings several.
		all, _ := DecisionFiles(tree)
		first, err := ReadDecision(tree, policy.Path(strings.TrimPrefix(pull.Branch, decisionBranches)))
		if err != nil {
			continue
		}
		for _, name := range all {
			if _, err := fs.Stat(w.Tree, name); err == nil {
				continue
			}
			// An older one was on the default branch, and has left it since.
			if s, err := ReadDecision(tree, name); err == nil && !s.IssuedAt.Before(first.IssuedAt) {
				pending = append(pending, Pending{Signed: s, Pull: pull.Number})
			}
		}
	}
	slices.SortFunc(pending, func(a, b Pending) int { return a.Pull - b.Pull })
	return pending, nil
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
