package receipts

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
)

// clockSpread is how much older a commit can look than its parent, when two runners wrote them.
const clockSpread = 5 * time.Minute

// History visits the receipt of each run, newest first and in its last form,
// back to since or until visit returns false. The verified tip vouches for the
// commits before it by their hashes.
func (l *Ledger) History(ctx context.Context, since time.Time, visit func(Receipt) bool) error {
	if l.tip == "" {
		return nil
	}
	seen := map[string]bool{}
	return l.remote.WalkWhole(ctx, l.tip, func(c git.Commit) (bool, error) {
		if c.Time.Add(clockSpread).Before(since) {
			return false, nil
		}
		tree, err := l.remote.Tree(c.Hash)
		if err != nil {
			return false, fmt.Errorf("reading the ledger: %w", err)
		}
		head, err := readHead(tree, c.Hash)
		if err != nil {
			return false, err
		}
		path := head.Receipts[len(head.Receipts)-1].Path
		if seen[path] {
			return true, nil
		}
		seen[path] = true
		receipt, err := readReceipt(tree, head)
		return err == nil && visit(receipt), err
	})
}
