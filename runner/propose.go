package runner

import (
	"context"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// proposedPaths selects what to read back from a job's copy.
func proposedPaths(*cue.Job) func(string) bool { return nil }

// proposed returns what the job proposes, and its files as its checks should see them.
func (o *outcome) proposed(sandbox.Result) (*receipts.Proposal, sandbox.Files, error) {
	return nil, o.spec.Work, nil
}

func (o *outcome) keepProposal(state *receipts.Job) { state.Proposal = o.proposal }

func (r *run) propose(context.Context) {}

// waitingProposals lists the proposals that wait on a person.
func (w *World) waitingProposals() []Waiting { return nil }
