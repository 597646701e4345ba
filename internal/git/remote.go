package git

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// A Remote is a store that fetches what it lacks from one repository.
type Remote struct {
	*Store
	transport Transport

	mu    sync.Mutex
	haves []string // the latest commits found whole, which a fetch builds on
}

// NewRemote fills s through t.
func NewRemote(t Transport, s *Store) *Remote { return &Remote{Store: s, transport: t} }

// Refs asks where the branches are now.
func (r *Remote) Refs(ctx context.Context) (Refs, error) { return r.transport.Refs(ctx) }

// Push moves a branch from old to new, as Transport describes.
func (r *Remote) Push(ctx context.Context, branch, old, new string) error {
	err := r.transport.Push(ctx, r.Store, branch, old, new)
	if err == nil {
		r.Offer(new)
	}
	return err
}

// Offer names a commit of the store, such as a checkout's HEAD, that later
// fetches may build on. It is checked only when a fetch is needed.
func (r *Remote) Offer(commit string) {
	const maxHaves = 8
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.haves, commit) {
		r.haves = slices.Insert(r.haves[:min(len(r.haves), maxHaves-1)], 0, commit)
	}
}

// Need makes commits readable with all their files, in one fetch at most.
func (r *Remote) Need(ctx context.Context, commits ...string) error {
	err := r.ensure(ctx, commits, 1, objects.Blobs)
	if err == nil {
		for _, commit := range commits {
			r.Offer(commit)
		}
	}
	return err
}

func (s *Store) lacking(commits []string, level objects.Level) (missing []string, err error) {
	for _, commit := range commits {
		id, err := objects.ParseHash(commit)
		if err != nil {
			return nil, err
		}
		if held, err := s.db.Holds(id, level); err != nil {
			return nil, err
		} else if !held && !slices.Contains(missing, commit) {
			missing = append(missing, commit)
		}
	}
	return missing, nil
}

func (r *Remote) ensure(ctx context.Context, commits []string, depth int, level objects.Level) error {
	wants, err := r.lacking(commits, level)
	if err != nil || len(wants) == 0 {
		return err
	}
	r.mu.Lock()
	haves := slices.Clone(r.haves)
	r.mu.Unlock()
	haves = slices.DeleteFunc(haves, func(commit string) bool {
		missing, err := r.lacking([]string{commit}, objects.Blobs)
		return err != nil || len(missing) > 0
	})
	req := FetchRequest{Wants: wants, Haves: haves, Depth: depth, NoBlobs: level == objects.Trees}
	if err := r.transport.Fetch(ctx, r.Store, req); err != nil {
		return err
	}
	if wants, err = r.lacking(wants, level); len(wants) > 0 {
		return fmt.Errorf("the server did not send all of commit %s: %w", wants[0], ErrMissing)
	}
	return err
}

// Walk calls fn for tip and its first parents, newest first, until fn wants no
// more. Each commit's directories are readable; its files may take a Need.
func (r *Remote) Walk(ctx context.Context, tip string, fn func(Commit) (more bool, err error)) error {
	return r.walk(ctx, tip, objects.Trees, fn)
}

// WalkWhole is Walk with every file readable.
func (r *Remote) WalkWhole(ctx context.Context, tip string, fn func(Commit) (more bool, err error)) error {
	return r.walk(ctx, tip, objects.Blobs, fn)
}

func (r *Remote) walk(ctx context.Context, hash string, level objects.Level, fn func(Commit) (bool, error)) error {
	const minStep, maxStep = 16, 4096
	for walked := 0; ; walked++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Each fetch is in proportion to how far the caller has come.
		if err := r.ensure(ctx, []string{hash}, min(max(4*walked, minStep), maxStep), level); err != nil {
			return err
		}
		c, err := r.Commit(hash)
		if err != nil {
			return err
		}
		if more, err := fn(c); err != nil || !more || len(c.Parents) == 0 {
			return err
		}
		hash = c.Parents[0]
	}
}
