// Package objects puts one lock and a layer of memory over go-git's storage,
// which is not safe for concurrent use, and answers questions about histories
// that may be shallow or lack their files.
package objects

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Limits on what is read from another party.
const (
	MaxObject = 128 << 20 // above GitHub's limit for one file
	MaxPack   = 512 << 20
)

// ErrMissing means that an object is not in the store.
var ErrMissing = errors.New("git object is missing")

var errTooLarge = fmt.Errorf("an object is over the limit of %d MiB", MaxObject>>20)

// ParseHash reads a full hexadecimal hash.
func ParseHash(hash string) (plumbing.Hash, error) {
	if !plumbing.IsHash(hash) {
		return plumbing.ZeroHash, fmt.Errorf("%q is not a full git hash", hash)
	}
	return plumbing.NewHash(hash), nil
}

// A DB is a set of objects that only grows. It is safe for concurrent use.
type DB struct {
	disk *Disk // nil without a repository underneath

	mu       sync.Mutex
	plain    map[plumbing.Hash]plumbing.EncodedObject
	made     map[plumbing.Hash]bool
	packs    []*packfile.Packfile
	cache    cache.Object // for packs
	unpacked atomic.Int64 // the size of all that AddPack was given, once inflated

	trees    recent[[]object.TreeEntry]
	commits  recent[*object.Commit]
	complete recent[Level]
	latest   [Blobs + 1]atomic.Pointer[plumbing.Hash] // by level, the last root tree found complete
}

// New returns an empty store, layered over disk if that is not nil.
func New(disk *Disk) *DB {
	db := &DB{disk: disk, plain: map[plumbing.Hash]plumbing.EncodedObject{}, made: map[plumbing.Hash]bool{}, cache: cache.NewObjectLRU(cacheSize)}
	db.trees.limit, db.commits.limit, db.complete.limit = 1<<15, 1<<18, 1<<17
	return db
}

// Encoded returns an object that holds a copy of data.
func Encoded(kind plumbing.ObjectType, data []byte) *plumbing.MemoryObject {
	o := &plumbing.MemoryObject{}
	o.SetType(kind)
	_, _ = o.Write(data) // it only appends
	return o
}

// Bytes returns a copy of an object's content.
func Bytes(o plumbing.EncodedObject) ([]byte, error) {
	r, err := o.Reader()
	if err != nil {
		return nil, err
	}
	data := make([]byte, o.Size())
	_, err = io.ReadFull(r, data)
	return data, errors.Join(err, r.Close())
}

// Put adds an object, which must not change afterwards.
func (db *DB) Put(o plumbing.EncodedObject) plumbing.Hash {
	id := o.Hash()
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.plain[id] = o; o.Type() == plumbing.CommitObject {
		db.made[id] = true
	}
	return id
}

// PutCommit adds a commit.
func (db *DB) PutCommit(c *object.Commit) (plumbing.Hash, error) {
	o := &plumbing.MemoryObject{}
	if err := c.Encode(o); err != nil {
		return plumbing.ZeroHash, err
	}
	return db.Put(o), nil
}

// PutTree sorts entries, keeps them and adds their tree.
func (db *DB) PutTree(entries []object.TreeEntry) (plumbing.Hash, error) {
	slices.SortFunc(entries, Compare)
	o := &plumbing.MemoryObject{}
	if err := (&object.Tree{Entries: entries}).Encode(o); err != nil {
		return plumbing.ZeroHash, err
	}
	db.trees.put(o.Hash(), entries, len(entries)+1)
	return db.Put(o), nil
}

// Compare gives git's order, in which a subtree's name ends in a slash.
func Compare(a, b object.TreeEntry) int {
	if n := min(len(a.Name), len(b.Name)); a.Name[:n] == b.Name[:n] {
		slash := map[filemode.FileMode]string{filemode.Dir: "/"}
		return strings.Compare(a.Name[n:]+slash[a.Mode], b.Name[n:]+slash[b.Mode])
	}
	return strings.Compare(a.Name, b.Name)
}

// Made reports whether the commit was put here, and not found in a pack or on disk.
func (db *DB) Made(commit plumbing.Hash) bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.made[commit]
}

// packOf needs the lock.
func (db *DB) packOf(id plumbing.Hash) *packfile.Packfile {
	for _, p := range slices.Backward(db.packs) {
		if ok, _ := p.Contains(id); ok { // an index in memory cannot fail
			return p
		}
	}
	return nil
}

// Has reports whether the object is there.
func (db *DB) Has(id plumbing.Hash) bool {
	db.mu.Lock()
	ok := db.plain[id] != nil || db.packOf(id) != nil
	db.mu.Unlock()
	return ok || db.disk != nil && db.disk.has(id)
}

func (db *DB) inMemory(id plumbing.Hash) (plumbing.EncodedObject, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if o := db.plain[id]; o != nil {
		return o, nil
	}
	if p := db.packOf(id); p != nil {
		return p.Get(id)
	}
	return nil, ErrMissing
}

// Get returns an object, which must be of that kind unless that is AnyObject.
func (db *DB) Get(id plumbing.Hash, kind plumbing.ObjectType) (plumbing.EncodedObject, error) {
	o, err := db.inMemory(id)
	if errors.Is(err, ErrMissing) && db.disk != nil {
		o, err = db.disk.get(id)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", id, err)
	}
	if kind != plumbing.AnyObject && o.Type() != kind {
		return nil, fmt.Errorf("%s is a %s, not a %s", id, o.Type(), kind)
	}
	return o, nil
}

// Read returns a copy of an object's content.
func (db *DB) Read(id plumbing.Hash, kind plumbing.ObjectType) ([]byte, error) {
	o, err := db.Get(id, kind)
	if err != nil {
		return nil, err
	}
	return Bytes(o)
}

// Tree returns a tree's entries, which are shared. The zero hash is an empty tree.
func (db *DB) Tree(id plumbing.Hash) ([]object.TreeEntry, error) {
	if entries, ok := db.trees.get(id); ok || id.IsZero() {
		return entries, nil
	}
	o, err := db.Get(id, plumbing.TreeObject)
	if err != nil {
		return nil, err
	}
	tree, err := object.DecodeTree(nil, o)
	if err != nil {
		return nil, fmt.Errorf("read tree %s: %w", id, err)
	}
	db.trees.put(id, tree.Entries, len(tree.Entries)+1)
	return tree.Entries, nil
}

// Commit returns a commit, which is shared and has no storage behind its methods.
func (db *DB) Commit(id plumbing.Hash) (*object.Commit, error) {
	if c, ok := db.commits.get(id); ok {
		return c, nil
	}
	o, err := db.Get(id, plumbing.CommitObject)
	if err != nil {
		return nil, err
	}
	c, err := object.DecodeCommit(nil, o)
	if err == nil && c.TreeHash.IsZero() {
		err = errors.New("it names no tree")
	}
	if err != nil {
		return nil, fmt.Errorf("read commit %s: %w", id, err)
	}
	db.commits.put(id, c, int(o.Size()))
	return c, nil
}

// recent is a cache of two generations, each of a bounded weight.
type recent[V any] struct {
	mu            sync.Mutex
	young, old    map[plumbing.Hash]V
	weight, limit int
}

func (c *recent[V]) get(key plumbing.Hash) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if v, ok := c.young[key]; ok {
		return v, true
	}
	v, ok := c.old[key]
	return v, ok
}

func (c *recent[V]) put(key plumbing.Hash, v V, weight int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.young == nil || c.weight > c.limit {
		c.old, c.young, c.weight = c.young, map[plumbing.Hash]V{}, 0
	}
	c.young[key] = v
	c.weight += weight
}
