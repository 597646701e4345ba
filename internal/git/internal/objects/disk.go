package objects

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/helper/chroot"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// GitDir is a git directory as go-git should see it. Symbolic links are left
// to the system, as git leaves them, which also saves a call for each part of a path.
func GitDir(dir string) billy.Filesystem {
	return chroot.New(system{osfs.Default}, dir)
}

type system struct{ withoutLinks }

type withoutLinks interface {
	billy.Basic
	billy.Dir
	billy.TempFile
	billy.Chmod
}

// ReadDir leaves out lock files, which go-git would read as refs, and files
// that have just gone, for which it would take the whole directory as empty.
func (system) ReadDir(dir string) (infos []fs.FileInfo, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if info, err := e.Info(); err == nil && !strings.HasSuffix(e.Name(), ".lock") {
			infos = append(infos, info)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return infos, err
}

// A Disk is a repository's objects, with those of its alternates.
type Disk struct {
	dirs []string // each named objects

	mu       sync.Mutex
	storages []*filesystem.Storage
	packs    []string // the files that the storages were opened on
	lookups  int      // since then
}

// maxLookups bounds the life of the storages, in which go-git remembers the
// offset of every object that it has ever found.
const maxLookups = 200_000

// OpenDisk reads the list of alternates, whose indexes go-git would load again for every object.
func OpenDisk(dir string) (*Disk, error) {
	d := &Disk{dirs: []string{dir}}
	for i := 0; i < len(d.dirs); i++ {
		list, err := os.ReadFile(filepath.Join(d.dirs[i], "info", "alternates"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for line := range strings.Lines(string(list)) {
			other := filepath.Clean(strings.TrimSpace(line))
			if !filepath.IsAbs(other) {
				other = filepath.Join(d.dirs[i], other)
			}
			if !slices.Contains(d.dirs, other) {
				d.dirs = append(d.dirs, other)
			}
		}
	}
	d.refresh()
	return d, nil
}

// refresh opens the storages anew if git has changed the packs or they are worn, and says so.
func (d *Disk) refresh() bool {
	var packs []string
	for _, dir := range d.dirs {
		files, _ := os.ReadDir(filepath.Join(dir, "pack")) // go-git reports an unreadable one
		for _, file := range files {
			packs = append(packs, file.Name())
		}
	}
	if d.storages != nil && slices.Equal(packs, d.packs) && d.lookups < maxLookups {
		return false
	}
	for _, s := range d.storages {
		_ = s.Close() // only read
	}
	d.storages, d.packs, d.lookups = nil, packs, 0
	for _, dir := range d.dirs {
		options := filesystem.Options{KeepDescriptors: true, LargeObjectThreshold: MaxObject}
		d.storages = append(d.storages, filesystem.NewStorageWithOptions(GitDir(filepath.Dir(dir)), cache.NewObjectLRU(cacheSize), options))
	}
	return true
}

// find tries each storage until one has what try looks for.
func (d *Disk) find(try func(*filesystem.Storage) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lookups++; d.lookups >= maxLookups {
		d.refresh()
	}
	for again := true; again; again = d.refresh() {
		for _, s := range d.storages {
			// A pack that git gc has just taken must never read as a file that does not exist.
			if err := try(s); !errors.Is(err, plumbing.ErrObjectNotFound) && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return ErrMissing
}

// whole reports whether the commit is here with all of its files, without
// reading them. Git keeps it so, except in a partial clone; and go-git reads
// only the packs that have git's usual name.
func (d *Disk) whole(commit plumbing.Hash) bool {
	if !d.has(commit) {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return !slices.ContainsFunc(d.packs, func(name string) bool {
		return strings.HasSuffix(name, ".promisor") || strings.HasSuffix(name, ".pack") && !strings.HasPrefix(name, "pack-")
	})
}

// has reads a small object into the cache, which costs no more than the search
// for a loose file with which HasEncodedObject starts. A large one stays unread.
func (d *Disk) has(id plumbing.Hash) bool {
	return d.find(func(s *filesystem.Storage) error {
		_, err := s.EncodedObject(plumbing.AnyObject, id)
		return err
	}) == nil
}

// get checks the hash, since an audit must not trust a clone's index.
func (d *Disk) get(id plumbing.Hash) (o plumbing.EncodedObject, err error) {
	err = d.find(func(s *filesystem.Storage) (err error) {
		if o, err = s.EncodedObject(plumbing.AnyObject, id); err != nil {
			return err
		}
		if o.Size() > MaxObject {
			return errTooLarge
		}
		if _, loaded := o.(*plumbing.MemoryObject); !loaded { // it would read the storage later, without the lock
			data, err := Bytes(o)
			if err != nil {
				return err
			}
			o = Encoded(o.Type(), data)
		}
		if o.Hash() != id {
			return errors.New("the object does not match its hash; run git fsck")
		}
		return nil
	})
	return o, err
}

// Write adds a loose object.
func (d *Disk) Write(o plumbing.EncodedObject) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, err := d.storages[0].SetEncodedObject(o)
	return err
}

// Expand lists the objects whose hashes start with prefix, of 2 to 40 lower-case digits.
func (d *Disk) Expand(prefix string) (ids []plumbing.Hash, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refresh()
	start := plumbing.NewHash(prefix)
	for _, s := range d.storages {
		found, err := s.HashesWithPrefix(start[:len(prefix)/2])
		if err != nil {
			return nil, err
		}
		for _, id := range found {
			if strings.HasPrefix(id.String(), prefix) && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids, nil
}
