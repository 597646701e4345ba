package runner

import (
	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/code"
)

// Subject is what a run tells the gate of job, so that an audit can ask the same question.
func Subject(set *code.Set, state *receipts.State, gate policy.Gate, job *cue.Job) policy.Subject {
	return (&planner{facts: facts{code: set, state: state, gate: gate}}).subject(job)
}

// Lineage fingerprints the code under which a run counts job's verbatim sends.
func Lineage(set *code.Set, job *cue.Job) string {
	return (&planner{facts: facts{code: set}}).lineage(job)
}
