package receipts

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/keys"
)

// The tip keeps the newest receipt, and older ones within these bounds.
const (
	keptReceipts     = 10
	keptReceiptBytes = 64 << 10
)

// A Write is what Commit needs to make one.
type Write struct {
	Key *keys.Runner
	Now time.Time
	// Source is the default branch's tip.
	Source  string
	Subject string
	// Decide makes changes that hold only if this very commit lands. It may be nil.
	Decide func(*Tx)
	// Check is asked once there is something to write, and may forbid it.
	Check func(*Tx) error
	// Pages renders the plan and the board, if there is to be a commit. It may be nil.
	Pages func(*Tx) (plan, board []byte, err error)
}

// changed reports whether the Tx holds anything worth a commit.
func (l *Ledger) changed() (bool, error) {
	// A push in doubt may hold a claim. Only another push finds it, or shuts it out.
	if l.tip == "" || l.tx.noted || len(l.pushes) > 0 {
		return true, nil
	}
	files, err := l.tx.State.files()
	if err != nil {
		return false, err
	}
	for name, data := range files {
		if old, err := fs.ReadFile(l.tree, name); err != nil || !slices.Equal(old, data) {
			return true, err
		}
	}
	return false, nil
}

// write turns the Tx into local commits on the tip, and returns the last.
func (l *Ledger) write(w Write) (string, error) {
	tx := l.tx
	if tx.err != nil {
		return "", tx.err
	}
	if w.Check != nil {
		if err := w.Check(tx); err != nil {
			return "", err
		}
	}
	if w.Pages != nil {
		var err error
		if tx.files[planPath], tx.files[boardPath], err = w.Pages(tx); err != nil {
			return "", err
		}
	}
	changes := map[string]git.Change{}
	for id, known := range tx.Decisions {
		if known.Honoured {
			changes[recordPath(id)] = git.Change{Delete: true}
		}
	}
	tx.prune(w.Now)
	for id := range tx.Decisions {
		delete(changes, recordPath(id))
	}
	for name, data := range tx.files {
		changes[name] = git.Change{Data: data}
	}
	tx.Receipt.Source = w.Source
	if err := tx.keepReceipt(changes); err != nil {
		return "", err
	}
	commit, err := l.append(w, l.tip, l.atTip, changes)
	if err != nil {
		return "", err
	}

	// A second commit takes large outputs off the tip, so that only a run which
	// needs one ever fetches it.
	before, moved := tx.stored(), false
	tx.eachOutput(func(_ string, o Output) Output {
		if o.Commit == "" && o.Size > largeOutput {
			o.Commit, moved = commit, true
		}
		return o
	})
	if !moved {
		return commit, nil
	}
	w.Subject = "Leave large outputs in history"
	return l.append(w, commit, before, map[string]git.Change{})
}

// keepReceipt puts the run's receipt on the tip, and takes old ones off.
func (tx *Tx) keepReceipt(changes map[string]git.Change) error {
	data, err := tx.Receipt.encode()
	if err != nil {
		return err
	}
	path := tx.Receipt.path()
	changes[path] = git.Change{Data: data}
	kept := append(slices.DeleteFunc(tx.Receipts, func(k Kept) bool { return k.Path == path }), Kept{path, len(data)})
	first, size := len(kept)-1, 0
	for first > 0 && len(kept)-first < keptReceipts && size+kept[first-1].Size <= keptReceiptBytes {
		first--
		size += kept[first].Size
	}
	for _, old := range kept[:first] {
		changes[old.Path] = git.Change{Delete: true}
	}
	tx.Receipts = kept[first:]
	return nil
}

// append signs one commit that holds the Tx's state. before is what parent stores.
func (l *Ledger) append(w Write, parent string, before map[string]string, changes map[string]git.Change) (string, error) {
	s := l.tx.State
	s.Format, s.Repository, s.Source = Format, cmp.Or(s.Repository, l.receipt.Repository.ID), w.Source
	s.Sequence++
	files, err := s.files()
	if err != nil {
		return "", err
	}
	if files[headPath], err = encode(s.Head); err != nil {
		return "", err
	}
	for name, data := range files {
		changes[name] = git.Change{Data: data}
	}
	after := s.stored()
	for path := range before {
		if after[path] == "" {
			changes[path] = git.Change{Delete: true}
		}
	}
	for path, blob := range after {
		if before[path] == blob {
			continue
		}
		changes[path] = git.Change{Blob: blob}
		if data, ok := l.blobs.Load(blob); ok {
			changes[path] = git.Change{Data: data.([]byte)}
		}
	}
	commit, err := l.remote.Write(git.NewCommit{
		Parent: parent, Changes: changes, Time: w.Now, Sign: w.Key.SignCommit,
		Author: "Sluice", Email: "runner@sluice.invalid",
		Message: fmt.Sprintf("%s\n\nRun: %s\nSequence: %d%s%s\n", w.Subject, l.receipt.Run, s.Sequence, sourceTrailer, w.Source),
	})
	if s.Sequence == 1 {
		s.First = commit
	}
	return commit, err
}
