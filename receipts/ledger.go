package receipts

import (
	"context"
	"fmt"
	"io/fs"
	"sync"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/policy"
)

// A Fault means that the ledger fails verification. Nothing may run on it.
type Fault struct {
	Cause string
	Next  string
}

func (f *Fault) Error() string { return f.Cause + "\nhint: " + f.Next }

// Recovery is how a person gets out of a Fault.
const Recovery = "to recover, keep a copy of the branch " + Branch + " under another name and delete it, " +
	"then remove everything under grants/ in a pull request. The next run starts a new ledger, " +
	"for which no earlier grant is live, so no spent use comes back (docs/ledger.md)"

func damaged(format string, args ...any) *Fault {
	return &Fault{Cause: "the ledger fails verification: " + fmt.Sprintf(format, args...), Next: Recovery}
}

// A Ledger is a verified tip, with the changes that this process has staged on
// it. Only Read and Record are safe for concurrent use.
type Ledger struct {
	remote *git.Remote
	tip    string
	tree   fs.FS

	// tx is the tip's state after prepare and staged; pristine says that neither
	// has touched it.
	tx       *Tx
	pristine bool
	prepare  func(*Tx)
	staged   []func(*Tx)
	// receipt is this run's, as far as the tip holds it.
	receipt Receipt
	// atTip is what the tip's state stores, by path.
	atTip map[string]string
	// pushes are those whose fate is not yet known.
	pushes []push
	// blobs holds the outputs of this run by blob id.
	blobs sync.Map
}

// New returns the empty ledger of a remote, which may be nil, for one run.
func New(remote *git.Remote, run Receipt) *Ledger {
	l := &Ledger{remote: remote, receipt: run}
	l.begin(newState())
	return l
}

// Tip is the ledger's last commit, or "" before the first.
func (l *Ledger) Tip() string { return l.tip }

// State is the tip's state with the staged changes. A later call to Follow,
// Prepare or Commit may replace it.
func (l *Ledger) State() *State { return l.tx.State }

// Receipt is this run's receipt with the staged changes.
func (l *Ledger) Receipt() *Receipt { return &l.tx.Receipt }

// Follow verifies tip, the remote's present one, and moves there. Until the
// next Prepare, State is the tip's alone.
func (l *Ledger) Follow(ctx context.Context, tip string, trusted []cue.RunnerKey) error {
	if tip != l.tip {
		if _, err := l.trace(ctx, tip); err != nil {
			return err
		}
	}
	if tip == "" {
		l.begin(newState())
		return nil
	}
	if err := l.remote.Need(ctx, tip); err != nil {
		return fmt.Errorf("fetching the ledger: %w", err)
	}
	commit, err := l.remote.Commit(tip)
	if err != nil {
		return fmt.Errorf("reading the ledger: %w", err)
	}
	if !signedBy(commit, trusted, func(k cue.RunnerKey) bool { return k.LastCommit == "" || k.LastCommit == tip }) {
		return damaged("its last commit %s is not signed by a runner key of the policy", policy.Short(tip))
	}
	return l.load(tip)
}

// signedBy reports whether one of the keys that may sign commit did.
func signedBy(commit git.Commit, trusted []cue.RunnerKey, may func(cue.RunnerKey) bool) bool {
	for _, k := range trusted {
		if key, err := keys.Parse(k.Key); err == nil && may(k) && key.Verify(keys.CommitNamespace, commit.Payload, commit.Signature) == nil {
			return true
		}
	}
	return false
}

func (l *Ledger) load(tip string) error {
	if tip == "" {
		l.begin(newState())
		return nil
	}
	tree, err := l.remote.Tree(tip)
	if err != nil {
		return fmt.Errorf("reading the ledger: %w", err)
	}
	state, err := readState(tree, tip)
	if err != nil {
		return err
	}
	// A copy on no forge has no id to compare, and no grant is live there.
	if want := l.receipt.Repository.ID; want != 0 && state.Repository != want {
		return damaged("it belongs to the repository with id %d, and this one has %d", state.Repository, want)
	}
	l.tip, l.tree = tip, tree
	l.begin(state)
	return nil
}

func (l *Ledger) begin(s *State) {
	l.tx = &Tx{State: s, Receipt: l.receipt.clone(), files: map[string][]byte{}}
	l.atTip, l.pristine = s.stored(), true
}

// Prepare sets what comes between the tip and the staged changes: whatever the
// world outside the ledger implies for its state. It replaces the last one.
func (l *Ledger) Prepare(prepare func(*Tx)) error {
	if !l.pristine {
		if err := l.load(l.tip); err != nil {
			return err
		}
	}
	l.prepare, l.pristine = prepare, false
	if prepare != nil {
		prepare(l.tx)
	}
	for _, change := range l.staged {
		change(l.tx)
	}
	return nil
}

// Stage applies a change now, and again on each newer tip until a commit holds
// it. So change must check that it still applies.
func (l *Ledger) Stage(change func(*Tx)) {
	l.staged, l.pristine = append(l.staged, change), false
	change(l.tx)
}

// Record returns a decision that the ledger has honoured.
func (l *Ledger) Record(id string) (Record, error) {
	var r Record
	err := decode(l.tree, recordPath(id), &r)
	return r, err
}

// Keep makes stored, the form in which plain is kept, available to commits and to Read.
func (l *Ledger) Keep(plain, stored []byte, private bool) Output {
	o := Output{SHA256: policy.Hash(plain), Private: private, Size: len(stored), Blob: git.BlobHash(stored)}
	l.blobs.Store(o.Blob, stored)
	return o
}

// Read returns an output as it is stored: encrypted, if it is private.
func (l *Ledger) Read(ctx context.Context, o Output) ([]byte, error) {
	if data, ok := l.blobs.Load(o.Blob); ok {
		return data.([]byte), nil
	}
	if o.Commit != "" {
		if err := l.remote.Need(ctx, o.Commit); err != nil {
			return nil, fmt.Errorf("fetching an output: %w", err)
		}
	}
	return l.remote.Blob(o.Blob)
}
