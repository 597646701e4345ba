package runner

import (
	"context"
	"fmt"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/stop"
)

// inheritStops gives a new ledger the halts and denials whose issues are closed,
// of which only the ledger before it knew. Until it has them, no effect starts.
func (r *run) inheritStops(ctx context.Context) {
	if r.Forge == nil || !r.Repo.HasIssues || r.Ledger.State().Inherited {
		return
	}
	closed, err := stop.ReadClosed(ctx, r.Forge)
	if err != nil {
		r.unsure = "the halts and denials from before this ledger cannot be read: " + text.Clip(err.Error(), 300)
		return
	}
	now := r.Clock.Now()
	r.Ledger.Stage(func(tx *receipts.Tx) {
		for _, s := range closed {
			// No earlier grant is live on this ledger, revoked or not.
			if !tx.Inherited && s.Kind != stop.Revoke {
				recordStop(tx, s, now)
			}
		}
		tx.Inherited = true
	})
}

// unmarkReopened keeps a new ledger from taking a stop that is in force again for a lifted one.
func (r *run) unmarkReopened(ctx context.Context) {
	for _, s := range r.stops {
		if !s.Marked || !r.inForce(s) {
			continue
		}
		if err := stop.Unmark(ctx, r.Forge, s.Issue); err != nil {
			r.Watch.Warn(fmt.Sprintf("issue #%d is in force again, and its title could not be changed to say so: %v", s.Issue, err))
		}
	}
}

// reseal encrypts the private outputs anew once the runner keys have changed, so
// that the next key can read what this one wrote. A job that needs one which
// this key cannot open says so itself.
func (r *run) reseal(ctx context.Context) {
	keyring, resealed := runnerKeyring(r.Policy), map[string]receipts.Output{}
	for _, old := range r.Ledger.State().PrivateOutputs() {
		if old.SealedTo == keyring {
			continue
		}
		plain, err := r.ReadOutput(ctx, old, r.Key.Unseal)
		if err != nil {
			continue
		}
		if o, err := (vault{r.Ledger, r.Key, r.Policy}).keep(plain, true); err == nil {
			resealed[old.Blob] = o
		}
	}
	if len(resealed) > 0 {
		r.Ledger.Stage(func(tx *receipts.Tx) { tx.Replace(resealed) })
	}
}

// runnerKeyring fingerprints the runner keys in use.
func runnerKeyring(p *cue.Policy) string {
	inUse := map[string]string{}
	for _, k := range p.RunnerKeys {
		if k.LastCommit == "" {
			inUse[k.Key] = ""
		}
	}
	return policy.Short(policy.Fingerprint(inUse))
}
