package runner

import (
	"context"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner/code"
)

// Preview moves a world that is only read to what a merge would leave: set's
// jobs and policy, and those decisions, oldest first.
func (w *World) Preview(ctx context.Context, set *code.Set, all []*Decision) error {
	w.Policy, w.decisions.all = set.Policy, all
	w.decisions.index()
	return w.Use(ctx, set)
}

// Subjects returns what tells the gate of a job, as the ledger now stands.
func (w *World) Subjects() func(*cue.Job) policy.Subject { return w.planner(nil, "").subject }
