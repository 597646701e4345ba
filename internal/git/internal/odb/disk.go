package odb

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/edsrzf/mmap-go"
)

// A Disk is a repository's objects directory, with its alternates. Packs are
// mapped, not loaded, so opening one costs the same whatever its size.
type Disk struct {
	dirs  []string
	reads atomic.Int64

	mu    sync.RWMutex
	packs map[string]*diskPack
}

type diskPack struct {
	pack
	index []byte
	count int
}

// OpenDisk reads only the list of alternates; packs are found on first use.
func OpenDisk(dir string) (*Disk, error) {
	d := &Disk{dirs: []string{dir}, packs: map[string]*diskPack{}}
	for i := 0; i < len(d.dirs); i++ {
		list, err := os.ReadFile(filepath.Join(d.dirs[i], "info", "alternates"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for line := range strings.Lines(string(list)) {
			other := strings.TrimSpace(line)
			if !filepath.IsAbs(other) {
				other = filepath.Join(d.dirs[i], other)
			}
			if !slices.Contains(d.dirs, other) {
				d.dirs = append(d.dirs, other)
			}
		}
	}
	return d, nil
}

// scan opens the packs that have appeared since the last scan.
func (d *Disk) scan() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, dir := range d.dirs {
		files, err := os.ReadDir(filepath.Join(dir, "pack"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, file := range files {
			name, ok := strings.CutSuffix(filepath.Join(dir, "pack", file.Name()), ".idx")
			if !ok || d.packs[name] != nil {
				continue
			}
			if p, err := d.openPack(name); err == nil {
				d.packs[name] = p
			} else if !errors.Is(err, fs.ErrNotExist) { // else git gc has just removed it
				return fmt.Errorf("open %s.pack: %w", name, err)
			}
		}
	}
	return nil
}

func (d *Disk) mapFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	m, err := mmap.Map(f, mmap.RDONLY, 0)
	if err == nil {
		runtime.AddCleanup(d, func(m mmap.MMap) { _ = m.Unmap() }, m)
	}
	return m, err
}

// A version 2 index is a header, 256 running counts, and then tables of the
// sorted ids, their checksums, their offsets, and offsets past 2 GiB.
const (
	indexCounts = 8
	indexIDs    = indexCounts + 256*4
	idSize      = len(ID{})
)

func (d *Disk) openPack(name string) (p *diskPack, err error) {
	p = &diskPack{}
	if p.index, err = d.mapFile(name + ".idx"); err != nil {
		return nil, err
	}
	if len(p.index) < indexIDs || string(p.index[:indexCounts]) != "\xfftOc\x00\x00\x00\x02" {
		return nil, errors.New("its index is damaged or not of version 2; run git repack -ad")
	}
	if p.count = p.word(indexIDs - 4); len(p.index) < indexIDs+p.count*(idSize+8) {
		return nil, errCorrupt
	}
	p.find = p.offset
	p.data, err = d.mapFile(name + ".pack")
	return p, err
}

func (p *diskPack) word(at int) int { return int(binary.BigEndian.Uint32(p.index[at:])) }

func (p *diskPack) id(i int) []byte { return p.index[indexIDs+i*idSize:][:idSize] }

// search returns the place of the first id that is not below this one.
func (p *diskPack) search(id ID) int {
	low, high := 0, min(p.word(indexCounts+4*int(id[0])), p.count)
	if id[0] > 0 {
		low = min(p.word(indexCounts+4*int(id[0]-1)), high)
	}
	return low + sort.Search(high-low, func(i int) bool { return bytes.Compare(p.id(low+i), id[:]) >= 0 })
}

func (p *diskPack) offset(id ID) (int, bool) {
	i := p.search(id)
	if i == p.count || ID(p.id(i)) != id {
		return 0, false
	}
	offsets := indexIDs + p.count*(idSize+4)
	offset := p.word(offsets + 4*i)
	if offset>>31 == 0 {
		return offset, true
	}
	at := offsets + 4*p.count + 8*(offset&(1<<31-1))
	if at+8 > len(p.index) {
		return 0, false
	}
	return int(min(binary.BigEndian.Uint64(p.index[at:]), uint64(len(p.data)))), true
}

func (d *Disk) packed(id ID) location {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, p := range d.packs {
		if offset, ok := p.offset(id); ok {
			return location{&p.pack, offset}
		}
	}
	return location{}
}

func loosePath(dir string, id ID) string {
	hash := id.String()
	return filepath.Join(dir, hash[:2], hash[2:])
}

// locate finds an object in a pack or else in a loose file.
func (d *Disk) locate(id ID) (at location, file string, err error) {
	if at = d.packed(id); at.pack != nil {
		return at, "", nil
	}
	for _, dir := range d.dirs {
		if _, err := os.Stat(loosePath(dir, id)); err == nil {
			return at, loosePath(dir, id), nil
		}
	}
	if err = d.scan(); err != nil {
		return at, "", err
	}
	if at = d.packed(id); at.pack == nil {
		err = ErrMissing
	}
	return at, "", err
}

func (d *Disk) has(id ID) bool {
	_, _, err := d.locate(id)
	return err == nil
}

// fromDisk checks the hash, since an audit must not trust a clone's index.
func (db *DB) fromDisk(id ID) (Object, error) {
	at, file, err := db.disk.locate(id)
	if err != nil {
		return Object{}, err
	}
	var o Object
	if file == "" {
		o, err = db.unpack(at, 0)
		if db.disk.reads.Add(1)%(1<<14) == 0 { // or a long walk would keep the whole pack resident
			release(at.pack.data)
		}
	} else if o, err = readLoose(file); errors.Is(err, fs.ErrNotExist) {
		err = ErrMissing // git gc took it just now
	}
	if err == nil && o.ID() != id {
		err = errors.New("the object does not match its hash; run git fsck")
	}
	return o, err
}

var looseReaders sync.Pool

func readLoose(file string) (Object, error) {
	stream, err := os.ReadFile(file)
	if err != nil {
		return Object{}, err
	}
	z, ok := looseReaders.Get().(io.ReadCloser)
	if ok {
		err = z.(zlib.Resetter).Reset(bytes.NewReader(stream), nil)
	} else {
		z, err = zlib.NewReader(bytes.NewReader(stream))
	}
	if err != nil {
		return Object{}, err
	}
	defer looseReaders.Put(z)
	data, err := io.ReadAll(io.LimitReader(z, MaxObject+1))
	if err != nil {
		return Object{}, err
	} else if len(data) > MaxObject {
		return Object{}, errTooLarge
	}
	header, data, _ := bytes.Cut(data, []byte{0})
	name, _, _ := bytes.Cut(header, []byte(" "))
	kind := slices.Index(kindNames[:], string(name))
	return Object{Kind(max(kind, 0)), data}, nil // a bad header fails the hash check
}

// Write adds a loose object.
func (d *Disk) Write(o Object) error {
	id := o.ID()
	if d.has(id) {
		return nil
	}
	file := loosePath(d.dirs[0], id)
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(file), "tmp_obj_")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(deflate(f, append(o.Header(), o.Data...)), f.Chmod(0o444), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), file)
}

// Expand lists the objects whose hashes start with prefix, of 2 to 40 lower-case digits.
func (d *Disk) Expand(prefix string) ([]ID, error) {
	first, err := ParseID(prefix + strings.Repeat("0", 2*idSize-len(prefix)))
	if err == nil {
		err = d.scan()
	}
	if err != nil {
		return nil, err
	}
	var ids []ID
	match := func(hash string) bool {
		id, err := ParseID(hash)
		ok := err == nil && strings.HasPrefix(hash, prefix)
		if ok && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
		return ok
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, p := range d.packs {
		for i := p.search(first); i < p.count && match(ID(p.id(i)).String()); {
			i++
		}
	}
	for _, dir := range d.dirs {
		files, _ := os.ReadDir(filepath.Join(dir, prefix[:2])) // most such directories do not exist
		for _, file := range files {
			match(prefix[:2] + file.Name())
		}
	}
	return ids, nil
}
