package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/evidence"
)

const (
	// maxDecisions bounds grants/, from which approve removes dead files.
	maxDecisions = 20_000
	// maxRemovalWalk bounds the commits searched for a decision that was removed and put back.
	maxRemovalWalk = 5_000
)

// A Decision is a signed decision at the default branch's tip.
type Decision struct {
	*policy.Signed
	// Paths lists its copies, the one that counts first.
	Paths []string
}

// decisions is what lies under grants/.
type decisions struct {
	tip    string
	all    []*Decision // oldest first
	byID   map[string]*Decision
	grants map[string][]*policy.Signed
	// reliances holds, by job, the digests that grants take it to have.
	reliances map[string][]reliance
	// unreadable says what is wrong with the first file that is no decision.
	unreadable, unreadablePath string
	// removed holds those that left the branch since the ledger last looked.
	removed map[string]bool
	// pending holds, by job, the open pull request that would grant it.
	pending map[string]int
}

// Decisions returns those at the default branch's tip, oldest first.
func (w *World) Decisions() []*Decision { return w.decisions.all }

func (w *World) readDecisions() error {
	d, tree, rules := &w.decisions, w.Tree, w.Policy
	fresh := decisions{tip: w.Tip, byID: map[string]*Decision{}}
	names, err := w.shelved()
	if err != nil {
		return err
	}
	for _, name := range names {
		s, err := ReadDecision(tree, name)
		if errors.Is(err, git.ErrMissing) {
			return err
		} else if err != nil {
			if fresh.unreadable == "" {
				fresh.unreadable, fresh.unreadablePath = text.Clip(err.Error(), 300), name
			}
			continue
		}
		known := fresh.byID[s.ID]
		if known == nil {
			fresh.byID[s.ID] = &Decision{Signed: s, Paths: []string{name}}
			fresh.all = append(fresh.all, fresh.byID[s.ID])
			continue
		}
		// A copy is the same decision, and must not get in the original's way.
		known.Paths = append(known.Paths, name)
		if _, err := known.SignedBy(policy.PanelOf(rules)); err != nil || name == policy.Path(s.ID) {
			known.Signed = s
			slices.Reverse(known.Paths)
		}
	}
	slices.SortStableFunc(fresh.all, func(a, b *Decision) int {
		return cmp.Or(a.IssuedAt.Compare(b.IssuedAt), cmp.Compare(a.Ledger.Sequence, b.Ledger.Sequence))
	})
	*d = fresh // No evidence carries over: a file may have been removed and put back since.
	d.index()
	return nil
}

func (d *decisions) index() {
	d.byID, d.grants, d.reliances = map[string]*Decision{}, map[string][]*policy.Signed{}, map[string][]reliance{}
	for _, s := range d.all {
		d.byID[s.ID] = s
		for _, scope := range s.Jobs {
			if s.Kind == policy.Grant {
				d.grants[scope.Name] = append(d.grants[scope.Name], s.Signed)
				d.indexReliances(s.ID, scope)
			}
		}
	}
}

// DecisionFiles lists the paths in tree, which may be nil, that should hold decisions.
func DecisionFiles(tree fs.FS) ([]string, error) {
	if tree == nil {
		return nil, nil
	}
	if info, err := fs.Stat(tree, policy.Dir); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil, nil
	}
	entries, err := fs.ReadDir(tree, policy.Dir)
	if err != nil {
		return nil, fmt.Errorf("reading %s/: %w", policy.Dir, err)
	}
	var names []string
	for _, e := range entries {
		if e.Type().IsRegular() && fs.ValidPath(e.Name()) && strings.EqualFold(path.Ext(e.Name()), ".json") {
			names = append(names, policy.Dir+"/"+e.Name())
		}
	}
	if len(names) > maxDecisions {
		return nil, fmt.Errorf("%s/ holds more than %d decisions\nhint: delete the expired ones", policy.Dir, maxDecisions)
	}
	return names, nil
}

// ReadDecision reads one file and the signature beside it.
func ReadDecision(tree fs.FS, name string) (*policy.Signed, error) {
	data, err := fs.ReadFile(tree, name)
	if err != nil {
		return nil, err
	}
	signature, err := fs.ReadFile(tree, name+policy.SignatureSuffix)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	s, err := policy.Open(data, signature)
	if err != nil {
		return nil, fmt.Errorf("%s is refused: %w", name, err)
	}
	return s, nil
}

// hint adds to the cause of an unapproved job what the gate cannot know, and says what releases it.
func (d *decisions) hint(job string) (hint, release string) {
	release = "sluice approve " + job
	if pull := d.pending[job]; pull > 0 {
		hint, release = fmt.Sprintf("; pull request #%d not merged", pull), fmt.Sprintf("review and merge pull request #%d", pull)
	}
	if d.unreadable != "" {
		hint += "; " + d.unreadable
	}
	return hint, release
}

// checkLedgerExists keeps a lost ledger from passing for a repository's first run.
func (w *World) checkLedgerExists() error {
	if w.Ledger.Tip() != "" {
		return nil
	}
	for _, d := range w.decisions.all {
		if _, err := d.SignedBy(policy.PanelOf(w.Policy)); err == nil && d.Repository.ID == w.Repo.ID {
			return &receipts.Fault{Next: receipts.Recovery,
				Cause: fmt.Sprintf("the ledger is missing: %s names one, and the branch %s does not exist", d.Paths[0], receipts.Branch)}
		}
	}
	return nil
}

// gatherEvidence finds out how each decision that could count was merged: from
// the ledger if it was honoured before, and else from the forge.
func (w *World) gatherEvidence(ctx context.Context) (err error) {
	gate, state := w.Gate(), w.Ledger.State()
	unproven := make([]bool, len(w.decisions.all))
	var screening errgroup.Group // A signature is the largest cost of a known decision.
	screening.SetLimit(runtime.GOMAXPROCS(0))
	for i, d := range w.decisions.all {
		screening.Go(func() error {
			known := state.Decisions[d.ID]
			wanted := d.Evidence == nil && d.Doubt == "" && (known == nil || !known.Applied) && gate.Screen(d.Signed) == nil
			if wanted && known != nil && known.Honoured {
				record, err := w.Ledger.Record(d.ID)
				if err != nil {
					return err
				}
				d.Evidence = &record.Evidence
			} else if wanted {
				unproven[i] = d.Kind != policy.Grant || slices.ContainsFunc(d.Jobs, func(s policy.Scope) bool { return s.Digest == w.Code.Digest(s.Name) })
			}
			return nil
		})
	}
	if err := screening.Wait(); err != nil {
		return err
	}
	for i, d := range w.decisions.all {
		if !unproven[i] {
			continue
		}
		if d.Evidence, err = w.prove(ctx, d); err != nil {
			d.Doubt = text.Clip(err.Error(), 300)
		}
	}
	return ctx.Err()
}

func (w *World) prove(ctx context.Context, d *Decision) (*policy.Evidence, error) {
	src := evidence.Source{Forge: w.Forge, Repo: w.Repo, Git: w.Git, Tip: w.Tip, Attachments: policy.AttachmentDir(d.ID), Wait: w.mergeWait}
	merge, err := evidence.Gather(ctx, src, d.Paths[0])
	if _, refused := errors.AsType[*evidence.Refusal](err); refused {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("its review could not be read: %w", err)
	}
	tree, err := w.TreeAt(ctx, merge.Before)
	if err != nil {
		return nil, err
	}
	before, err := cue.LoadPolicy(ctx, tree)
	if err != nil {
		return nil, fmt.Errorf("there was no valid policy before pull request #%d", merge.Pull)
	}
	return &policy.Evidence{Merge: merge, Before: policy.PanelOf(before)}, nil
}

// findRemovals looks at the commits since the ledger's last, so that deleting a
// grant revokes it even if someone puts it back before the next run.
func (w *World) findRemovals(ctx context.Context) error {
	state := w.Ledger.State()
	watched := slices.DeleteFunc(slices.Clone(w.decisions.all), func(d *Decision) bool {
		return state.Decisions[d.ID] == nil || state.Dead[d.ID] != "" || !w.Clock.Now().Before(d.ExpiresAt)
	})
	if len(watched) == 0 || state.Source == w.Tip || w.decisions.removed != nil {
		return nil
	}
	absent, putBack, steps, reached, lastDir := map[string]bool{}, map[string]bool{}, 0, false, "unread"
	err := w.Git.Walk(ctx, w.Tip, func(c git.Commit) (bool, error) {
		tree, err := w.Git.Tree(c.Hash)
		if err != nil {
			return false, err
		}
		if dir, _ := tree.Hash(policy.Dir); dir != lastDir {
			lastDir = dir
			if err := markAbsent(tree, watched, absent, putBack); err != nil {
				return false, err
			}
		}
		steps++
		reached = len(c.Parents) > 0 && c.Parents[0] == state.Source
		return !reached && steps < maxRemovalWalk, nil
	})
	if err != nil {
		return fmt.Errorf("reading the default branch's history: %w", err)
	}
	if w.decisions.removed = absent; !reached {
		w.decisions.removed = putBack // Other commits without them may be older than the decisions.
	}
	return nil
}

// markAbsent is given trees newest first. A decision that is there again further back was put back.
func markAbsent(tree *git.Tree, watched []*Decision, absent, putBack map[string]bool) error {
	names, err := DecisionFiles(tree)
	present := map[string]bool{}
	for _, name := range names {
		blob, err := tree.Hash(name)
		if err != nil {
			return err
		}
		present[blob] = true
	}
	for _, d := range watched {
		if !present[git.BlobHash(d.Bytes)] {
			absent[d.ID] = true
		} else if absent[d.ID] {
			putBack[d.ID] = true
		}
	}
	return err
}
