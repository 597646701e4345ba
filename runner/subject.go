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

// Rule is a run's ruling on subject, about to start under grant.
func Rule(state *receipts.State, gate policy.Gate, subject policy.Subject, grant *policy.Signed) policy.Ruling {
	grants := map[string][]*policy.Signed{subject.Job.Name: {grant}}
	return (&planner{facts: facts{state: state, gate: gate, grants: grants}}).rule(subject, true)
}

// Lineage fingerprints the code under which a run counts job's verbatim sends.
func Lineage(set *code.Set, job *cue.Job) string {
	return (&planner{facts: facts{code: set}}).lineage(job)
}
