package git

import (
	"context"
	"maps"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
)

// Memory is a bare repository in memory, and a Transport to itself.
type Memory struct {
	store         *Store
	defaultBranch string

	mu       sync.Mutex
	branches map[string]string
}

// NewMemory returns an empty repository.
func NewMemory(defaultBranch string) *Memory {
	return &Memory{store: NewStore(), defaultBranch: defaultBranch, branches: map[string]string{}}
}

// Store returns the repository's own objects.
func (m *Memory) Store() *Store { return m.store }

// Branch returns a branch's commit, or "".
func (m *Memory) Branch(name string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.branches[name]
}

// SetBranch moves a branch by force, or deletes it if hash is "".
func (m *Memory) SetBranch(name, hash string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.branches[name] = hash; hash == "" {
		delete(m.branches, name)
	}
}

// Refs implements Transport.
func (m *Memory) Refs(ctx context.Context) (Refs, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Refs{m.defaultBranch, maps.Clone(m.branches)}, ctx.Err()
}

// Fetch implements Transport.
func (m *Memory) Fetch(ctx context.Context, into *Store, req FetchRequest) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return copyCommits(m.store.db, into.db, req)
}

// Push implements Transport.
func (m *Memory) Push(ctx context.Context, from *Store, branch, old, new string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	u, err := newUpdate(from, branch, old, new)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.branches[branch] != old {
		return movedError(branch)
	}
	err = u.deliver(m.store.db, func(o plumbing.EncodedObject) error {
		m.store.db.Put(o)
		return nil
	})
	if err == nil {
		m.branches[branch] = new
	}
	return err
}
