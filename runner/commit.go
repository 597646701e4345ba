package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/stop"
)

const (
	// commitTries bounds the races that one commit may lose to other runs.
	commitTries = 40
	// The pause after a lost race grows to half a minute, which leaves dozens of shards room for a push each.
	firstPause = 250 * time.Millisecond
	doublings  = 7
	// current is how long an answer of the forge's is good enough for a claim.
	current = 10 * time.Second
	forGood = time.Duration(math.MaxInt64)
)

// commit is the run's one way to write the ledger. With fresh, and after every
// lost race, it first reads the world again.
func (r *run) commit(ctx context.Context, fresh bool, w receipts.Write) error {
	w.Key = r.Key
	w.Check = func(tx *receipts.Tx) error {
		err := r.checkRewind(ctx, forGood)
		r.shelve(tx)
		if r.Ledger.Tip() == "" {
			tx.Created, tx.Rewrites = r.Repo.Clock, r.earlierRewrites
		}
		return err
	}
	for try := range commitTries {
		if try > 0 {
			r.Clock.Sleep(ctx, jitter(r.Clock, firstPause<<min(try-1, doublings)))
		}
		if began := r.Clock.Now(); fresh || try > 0 || r.halfRead {
			err := r.reread(ctx, fresh)
			// The halt switch is read first, and a new tip can take long.
			if err == nil && fresh && r.Clock.Now().Sub(began) > current {
				err = r.reread(ctx, fresh)
			}
			if err != nil {
				return err
			}
		}
		w.Now, w.Source = r.Clock.Now(), r.Tip
		tip := r.Ledger.Tip()
		err := r.Ledger.Commit(ctx, w, r.Clock.Sleep)
		if err == nil && r.Ledger.Tip() != tip {
			r.written = r.Ledger.Tip()
		}
		if !errors.Is(err, receipts.ErrBehind) {
			return err
		}
	}
	return fmt.Errorf("%w: other runs wrote to the ledger first %d times in a row", git.ErrUnreachable, commitTries)
}

// jitter returns a time below d. The clock seeds it, so that a simulated history repeats.
func jitter(clock Clock, d time.Duration) time.Duration {
	return time.Duration(rand.New(rand.NewPCG(uint64(clock.Now().UnixNano()), 0)).Int64N(int64(d)))
}

// reread refreshes the world, and leaves the staged changes in place whatever happens.
func (r *run) reread(ctx context.Context, forClaim bool) (err error) {
	tip, ledger := r.Tip, r.Ledger.Tip()
	defer func() { r.halfRead = err != nil && (r.halfRead || r.Tip != tip || r.Ledger.Tip() != ledger) }()
	if err := r.refresh(ctx); err != nil {
		return errors.Join(err, r.Ledger.Prepare(r.reconcile))
	}
	maxAge := forGood
	if forClaim {
		maxAge = current
	}
	if err := r.checkRewind(ctx, maxAge); err != nil {
		return err
	}
	r.inheritStops(ctx)
	return r.preflight()
}

// checkRewind asks the forge whether the ledger's branch was ever forced or
// deleted, which its signatures cannot show. Until it has an answer younger
// than maxAge, no effect starts.
func (r *run) checkRewind(ctx context.Context, maxAge time.Duration) error {
	if r.Forge == nil || !r.rewindChecked.IsZero() && r.Clock.Now().Sub(r.rewindChecked) < maxAge {
		return nil
	}
	r.rewindChecked = time.Time{}
	rewrites, err := r.Forge.Rewrites(ctx, receipts.Branch)
	if err != nil && !errors.Is(err, forge.ErrUnsupported) {
		r.unsure = "the forge's record of the ledger's branch cannot be read, so a rewind cannot be ruled out"
		return nil
	}
	state := r.Ledger.State()
	for _, u := range rewrites {
		if r.Ledger.Tip() == "" {
			r.earlierRewrites = append(r.earlierRewrites, u.ID)
		} else if !slices.Contains(state.Rewrites, u.ID) && !u.At.Before(state.Created) {
			return &receipts.Fault{Next: receipts.Recovery, Cause: fmt.Sprintf("the ledger was rewound: the forge records that %s force-pushed or deleted %s at %s",
				u.By.Login, receipts.Branch, policy.Stamp(u.At))}
		}
	}
	r.rewindChecked = r.Clock.Now()
	return nil
}

// forgetStop drops a closed issue, so that reopening it would count anew.
func (r *run) forgetStop(issue int) {
	is := func(n int) bool { return n == issue }
	r.stops = slices.DeleteFunc(r.stops, func(s stop.Stop) bool { return is(s.Issue) })
	r.Ledger.Stage(func(tx *receipts.Tx) {
		tx.Done, tx.Lifted = slices.DeleteFunc(tx.Done, is), slices.DeleteFunc(tx.Lifted, is)
	})
}
