package receipts

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/policy"
)

// ErrBehind means that another run wrote first. Follow the new tip and decide again.
var ErrBehind = errors.New("another run wrote to the ledger first")

// pushTries bounds the pushes of one commit to a tip that has not moved.
const pushTries = 4

// A push is a commit that was sent, with what it holds.
type push struct {
	commit  string
	staged  int
	receipt Receipt
}

// Commit signs and pushes the staged changes and those of w.Decide. The push is
// the lock: it is never forced, and nil means that it landed or that there was
// nothing to write. wait pauses between tries.
func (l *Ledger) Commit(ctx context.Context, w Write, wait func(context.Context, time.Duration)) error {
	l.pristine = false
	if w.Decide != nil {
		w.Decide(l.tx)
	}
	changed, err := l.changed()
	if err != nil || !changed {
		return err
	}
	commit, err := l.write(w)
	if err == nil {
		err = l.push(ctx, commit, wait)
	}
	if err != nil {
		// Nothing that Decide did may outlive its commit.
		return errors.Join(err, l.Prepare(l.prepare))
	}
	tree, err := l.remote.Tree(commit)
	if err != nil {
		return err
	}
	l.tip, l.tree = commit, tree
	l.begin(l.tx.State)
	return nil
}

// push never reads a refusal's wording, which differs between forges, and never
// takes a failed call for a failed push. It looks at the branch instead.
func (l *Ledger) push(ctx context.Context, commit string, wait func(context.Context, time.Duration)) error {
	sent := push{commit: commit, staged: len(l.staged), receipt: l.tx.Receipt.clone()}
	l.pushes = append(l.pushes, sent)
	var failure error
	for try := range pushTries {
		if try > 0 {
			wait(ctx, 250*time.Millisecond<<try)
		}
		if failure = l.remote.Push(ctx, Branch, l.tip, commit); failure == nil {
			l.landed(sent)
			return nil
		}
		refs, err := l.remote.Refs(ctx)
		if err != nil || refs.Branches[Branch] == l.tip {
			continue
		}
		landed, err := l.trace(ctx, refs.Branches[Branch])
		switch {
		case errors.Is(err, git.ErrUnreachable):
			failure = err
		case err != nil:
			return err
		case landed == commit:
			return nil
		default:
			return ErrBehind
		}
	}
	return fmt.Errorf("pushing to %s: %w", Branch, failure)
}

// trace checks that a new tip continues the one that we know, and returns the
// push of ours that it holds, if any.
func (l *Ledger) trace(ctx context.Context, tip string) (landed string, err error) {
	if l.tip == "" && len(l.pushes) == 0 {
		return "", nil
	}
	if tip == "" {
		return "", damaged("its branch was deleted during this run")
	}
	var ours *push
	continues := l.tip == ""
	err = l.remote.Walk(ctx, tip, func(c git.Commit) (bool, error) {
		for i := range l.pushes {
			if l.pushes[i].commit == c.Hash {
				ours = &l.pushes[i]
			}
		}
		found := ours != nil || len(c.Parents) == 1 && c.Parents[0] == l.tip
		continues = continues || found
		return !found, nil
	})
	switch {
	case err != nil:
		return "", fmt.Errorf("fetching the ledger: %w", err)
	case !continues:
		return "", damaged("it was rewound during this run: %s does not continue %s", policy.Short(tip), policy.Short(l.tip))
	case ours == nil:
		l.pushes = nil // The tip that they built on is gone, so none can land.
		return "", nil
	}
	landed = ours.commit
	l.landed(*ours)
	return landed, nil
}

func (l *Ledger) landed(p push) {
	l.staged, l.receipt, l.pushes = l.staged[p.staged:], p.receipt, nil
}
