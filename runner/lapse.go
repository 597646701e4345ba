package runner

import (
	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

// A reliance is the trust that a grant for job puts in one digest, its own or an upstream job's.
type reliance struct{ grant, job, digest string }

func (d *decisions) indexReliances(grant string, scope policy.Scope) {
	d.reliances[scope.Name] = append(d.reliances[scope.Name], reliance{grant, scope.Name, scope.Digest})
	for name, digest := range scope.Upstream {
		d.reliances[name] = append(d.reliances[name], reliance{grant, scope.Name, digest})
	}
}

// lapse ends the grants that rely on other code than that which ran, where it
// has left something behind. Changing the code back would not undo that: outputs
// live on in previous/ and in the jobs between, and a job's marks decide its slot.
func (o *outcome) lapse(tx *receipts.Tx) {
	// A person reviews a supervised job's outputs, but its handoff goes straight to the judge.
	left := len(o.outputs) > 0 && o.job.Autonomy != cue.Supervised || o.handoff != nil
	for _, r := range o.reliances {
		own := r.job == o.job.Name
		if r.digest != o.entry.Digest && tx.Decisions[r.grant] != nil && (own && o.entry.Authority == nil || !own && left) {
			put(&tx.Edit(r.job).Lapsed, r.grant, o.job.Name)
		}
	}
}
