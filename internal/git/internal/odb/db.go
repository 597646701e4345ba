package odb

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
)

// A DB is a set of objects that only grows. It is safe for concurrent use.
type DB struct {
	disk *Disk // nil without a repository underneath

	mu      sync.RWMutex
	plain   map[ID]Object
	fetched map[ID]location // left compressed, so that a long history stays small

	bases    recent[location, Object] // unpacked objects, for the deltas against them
	trees    recent[ID, string]
	complete recent[ID, Level]
	latest   [Blobs + 1]atomic.Pointer[ID] // by level, the last root tree found complete
}

type location struct {
	pack   *pack
	offset int
}

// New returns an empty store, layered over disk if that is not nil.
func New(disk *Disk) *DB {
	db := &DB{disk: disk, plain: map[ID]Object{}, fetched: map[ID]location{}}
	db.bases.limit = 16 << 20
	db.trees.limit = 2 << 20
	db.complete.limit = 1 << 17
	return db
}

// Put adds an object.
func (db *DB) Put(o Object) ID {
	id := o.ID()
	db.put(id, o)
	return id
}

func (db *DB) put(id ID, o Object) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if _, ok := db.plain[id]; !ok {
		db.plain[id] = o
	}
}

func (db *DB) inMemory(id ID) (Object, location) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.plain[id], db.fetched[id]
}

// Made reports whether the object was put here, and not found in a pack or on disk.
func (db *DB) Made(id ID) bool {
	o, _ := db.inMemory(id)
	return o.Kind != 0
}

// Has reports whether the object is there, without reading it.
func (db *DB) Has(id ID) bool {
	o, at := db.inMemory(id)
	return o.Kind != 0 || at.pack != nil || db.disk != nil && db.disk.has(id)
}

// Get returns an object of any kind.
func (db *DB) Get(id ID) (Object, error) {
	defer runtime.KeepAlive(db) // its disk's packs are unmapped once it is collected
	o, at := db.inMemory(id)
	var err error
	switch {
	case o.Kind != 0:
	case at.pack != nil:
		o, err = db.unpack(at, 0)
	case db.disk != nil:
		o, err = db.fromDisk(id)
	default:
		err = ErrMissing
	}
	if err != nil {
		return Object{}, fmt.Errorf("read %s: %w", id, err)
	}
	return o, nil
}

// Read returns the bytes of an object that must be of that kind.
func (db *DB) Read(id ID, kind Kind) ([]byte, error) {
	o, err := db.Get(id)
	if err == nil && o.Kind != kind {
		return nil, fmt.Errorf("%s is a %s, not a %s", id, o.Kind, kind)
	}
	return o.Data, err
}

// Tree returns a tree's entries in git's order. The zero ID is an empty tree.
func (db *DB) Tree(id ID) ([]Entry, error) {
	tree, err := db.rawTree(id)
	if err != nil {
		return nil, err
	}
	return parseTree(tree)
}

func (db *DB) rawTree(id ID) (string, error) {
	if tree, ok := db.trees.get(id); ok || id == (ID{}) {
		return tree, nil
	}
	data, err := db.Read(id, KindTree)
	if err != nil {
		return "", err
	}
	tree := string(data)
	db.trees.put(id, tree, len(tree)+64)
	return tree, nil
}

// Links returns a commit's tree and parents.
func (db *DB) Links(commit ID) (Links, error) {
	data, err := db.Read(commit, KindCommit)
	if err != nil {
		return Links{}, err
	}
	links, err := ParseLinks(data)
	if err != nil {
		return Links{}, fmt.Errorf("read commit %s: %w", commit, err)
	}
	return links, nil
}

// recent is a cache of two generations, each of a bounded weight.
type recent[K comparable, V any] struct {
	mu            sync.Mutex
	young, old    map[K]V
	weight, limit int
}

func (c *recent[K, V]) get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if v, ok := c.young[key]; ok {
		return v, true
	}
	v, ok := c.old[key]
	return v, ok
}

func (c *recent[K, V]) put(key K, v V, weight int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.young == nil || c.weight > c.limit {
		c.old, c.young, c.weight = c.young, map[K]V{}, 0
	}
	c.young[key] = v
	c.weight += weight
}
