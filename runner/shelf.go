package runner

import (
	"slices"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

// shelveFrom is how many spent decisions make a shelf worth keeping.
const shelveFrom = 20

// hashOf is "" where the default branch has no such directory.
func (w *World) hashOf(dir string) (hash string) {
	if tree, ok := w.Tree.(*git.Tree); ok {
		hash, _ = tree.Hash(dir)
	}
	return hash
}

// shelved lists the decision files to read. Only a run skips any, on the signed
// ledger's word and for that very tree; approve must see them all to remove them.
func (w *World) shelved() ([]string, error) {
	if shelf := w.Ledger.State().Shelf; w.run.Run != "" && shelf.Tree != "" && shelf.Tree == w.hashOf(policy.Dir) {
		return shelf.Paths, nil
	}
	return DecisionFiles(w.Tree)
}

// shelve notes which decisions can still change a plan: all but the spent ones,
// and each job's newest grant, which words the cause of its hold.
func (w *World) shelve(tx *receipts.Tx) {
	newest := map[*policy.Signed]bool{}
	for _, grants := range w.decisions.grants {
		newest[grants[len(grants)-1]] = true
	}
	shelf, spent := receipts.Shelf{Tree: w.hashOf(policy.Dir)}, 0
	for _, d := range w.decisions.all {
		if d.Spent(w.Clock.Now()) && !newest[d.Signed] {
			spent++
		} else {
			shelf.Paths = append(shelf.Paths, d.Paths...)
		}
	}
	if w.decisions.unreadable != "" {
		shelf.Paths = append(shelf.Paths, w.decisions.unreadablePath)
	}
	if slices.Sort(shelf.Paths); spent >= shelveFrom {
		tx.Shelf = shelf
	} else if tx.Shelf.Tree != shelf.Tree {
		tx.Shelf = receipts.Shelf{}
	}
}
