package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/code"
)

const (
	policyDir = "policy"
	// keptListings bounds the listings of grants/ that are remembered.
	keptListings = 64
)

// A branch is the line of commits that were in force on the default branch, where
// all trust comes from.
type branch struct {
	store   *git.Store
	commits []string // oldest first
	// places holds those of the commits that a run may rest on.
	places map[string]int
	// detours lists the merges at which the line is not the first parent's.
	detours []string
	// bypassed holds, by the place of such a merge, the first parents from the fork up to it.
	bypassed map[int][]string

	// mu guards the policies, by place and by the hash of their directory.
	mu       sync.Mutex
	byPlace  map[int]*cue.Policy
	policies map[string]*cue.Policy

	// set is the last config evaluated: at setCommit, and wherever the key is setKey.
	set       *code.Set
	setCommit string
	setKey    string
	listings  map[string]listing
}

// A listing maps blobs to the decision files that hold them.
type listing map[string][]string

// openBranch is given the commits that the ledger names, oldest first.
func openBranch(ctx context.Context, store *git.Store, tip string, named []string) (*branch, error) {
	b := &branch{store: store, places: map[string]int{}, bypassed: map[int][]string{},
		byPlace: map[int]*cue.Policy{}, policies: map[string]*cue.Policy{}, listings: map[string]listing{}}
	if err := b.trace(ctx, tip, named); err != nil {
		return nil, fmt.Errorf("reading the default branch: %w", err)
	}
	return b, nil
}

func (b *branch) find(commit string) (int, error) {
	at, ok := b.places[commit]
	if !ok {
		return 0, receipts.Bad("it rests on commit %q, which cannot be shown to have been the default branch's tip", policy.Short(commit))
	}
	return at, nil
}

func (b *branch) inForce(commit string) bool {
	_, ok := b.places[commit]
	return ok
}

// dir returns a commit's files, and the hash of one directory there, if it has it.
func (b *branch) dir(commit, name string) (tree *git.Tree, hash string, err error) {
	if tree, err = b.store.Tree(commit); err == nil {
		if hash, err = tree.Hash(name); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return tree, hash, err
}

// policy returns the same pointer wherever policy/ is the same.
func (b *branch) policy(ctx context.Context, at int) (*cue.Policy, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if rules := b.byPlace[at]; rules != nil {
		return rules, nil
	}
	tree, hash, err := b.dir(b.commits[at], policyDir)
	if err != nil {
		return nil, err
	}
	rules := b.policies[hash]
	if rules == nil {
		if rules, err = cue.LoadPolicy(ctx, tree); err != nil {
			return nil, err
		}
	}
	b.byPlace[at], b.policies[hash] = rules, rules
	return rules, nil
}

// pastPolicy is policy at a place that the ledger names.
func (b *branch) pastPolicy(ctx context.Context, at int) (*cue.Policy, error) {
	rules, err := b.policy(ctx, at)
	return rules, invalid(b.commits[at], err)
}

// invalid turns a configuration that no run would have accepted into a finding.
func invalid(commit string, err error) error {
	if _, broken := errors.AsType[cue.Problems](err); broken || errors.Is(err, cue.ErrNoRepo) {
		return receipts.Bad("it rests on commit %s of the default branch, which has no valid policy: %v", policy.Short(commit), err)
	}
	return err
}

// code returns the jobs at a commit. Most commits only add a decision, and cost no evaluation.
func (b *branch) code(ctx context.Context, commit string) (*code.Set, error) {
	if b.set != nil && b.setCommit == commit {
		return b.set, nil
	}
	tree, err := b.store.Tree(commit)
	if err != nil {
		return nil, err
	}
	key, err := keyWithoutGrants(tree)
	if err != nil {
		return nil, err
	}
	if b.set == nil || key != b.setKey || slices.ContainsFunc(b.set.Jobs, mayDigestGrants) {
		set, err := code.Load(ctx, tree)
		if err != nil {
			return nil, invalid(commit, err)
		}
		b.set = set
	}
	b.setCommit, b.setKey = commit, key
	return b.set, nil
}

func keyWithoutGrants(tree *git.Tree) (string, error) {
	entries, err := tree.ReadDir(".")
	var key strings.Builder
	for _, e := range entries {
		if e.Name() == policy.Dir {
			continue
		}
		hash, err := tree.Hash(e.Name())
		if err != nil {
			return "", err
		}
		info, err := e.Info()
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&key, "%s %o %q\n", hash, info.Mode(), e.Name())
	}
	return key.String(), err
}

func mayDigestGrants(job *cue.Job) bool {
	return slices.ContainsFunc(job.Sources, func(glob string) bool {
		first, _, _ := strings.Cut(glob, "/")
		return first == policy.Dir || strings.ContainsAny(first, `*?[{\`)
	})
}

// holders returns the files at a commit, and those of its decision files that are blob.
func (b *branch) holders(commit, blob string) (*git.Tree, []string, error) {
	tree, hash, err := b.dir(commit, policy.Dir)
	if err != nil {
		return nil, nil, err
	}
	if known, ok := b.listings[hash]; ok {
		return tree, known[blob], nil
	}
	names, err := runner.DecisionFiles(tree)
	if err != nil {
		return nil, nil, err
	}
	found := listing{}
	for _, name := range names {
		file, err := tree.Hash(name)
		if err != nil {
			return nil, nil, err
		}
		found[file] = append(found[file], name)
	}
	if len(b.listings) >= keptListings {
		clear(b.listings)
	}
	b.listings[hash] = found
	return tree, found[blob], nil
}
