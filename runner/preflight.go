package runner

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice-ci/sluice/internal/keys"
)

// maxClockError is how far the runner's clock may be from the forge's.
const maxClockError = 2 * time.Minute

// ErrClock means that the runner cannot be trusted to know the time.
var ErrClock = errors.New("the runner's clock disagrees with the forge's")

// preflight refuses a run that could write what it should not.
func (r *run) preflight() error {
	if r.Forge != nil && !r.Repo.Private && !r.Policy.PublicLedger {
		return errors.New("the repository is public, so anyone could read the ledger's outputs and logs\n" +
			"hint: make it private, or set publicLedger: true in policy/")
	}
	if off := r.clockError.Abs(); off > maxClockError {
		return fmt.Errorf("%w by %s, so neither slots nor grants can be judged\nhint: synchronise this machine's clock", ErrClock, off.Round(time.Second))
	}
	for _, listed := range r.Policy.RunnerKeys {
		if key, err := keys.Parse(listed.Key); err != nil || key.Fingerprint() != r.Key.Public().Fingerprint() {
			continue
		}
		if listed.LastCommit != "" {
			return errors.New("SLUICE_RUNNER_KEY holds a key that the policy has retired\nhint: store the new runner key in that secret")
		}
		return nil
	}
	return errors.New("SLUICE_RUNNER_KEY holds a key that is not among the policy's runnerKeys on the default branch\n" +
		"hint: add its public half to runnerKeys in policy/, or run `sluice init`")
}
