package objects

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/go-git/go-billy/v5/memfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/memory"
)

const (
	cacheSize = 8 * cache.MiByte
	// Past maxUnpacked, packs stay compressed: slower to read, but a long history stays small.
	maxUnpacked = 16 << 20
)

// AddPack adds all of a pack's objects, or none.
func (db *DB) AddPack(data []byte) error {
	size, bases, err := db.survey(data)
	if err == nil && len(bases) > 0 {
		data, err = db.thicken(data, bases)
	}
	if err != nil {
		return err
	}
	if db.unpacked.Add(size) > maxUnpacked {
		return db.keepPack(data)
	}
	staged := memory.NewStorage()
	if err := packfile.UpdateObjectStorage(staged, bytes.NewReader(data)); err != nil {
		return err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	maps.Copy(db.plain, staged.Objects)
	return nil
}

func (db *DB) keepPack(data []byte) error {
	var indexer idxfile.Writer
	parser, err := packfile.NewParser(packfile.NewScanner(bytes.NewReader(data)), &indexer)
	if err == nil {
		_, err = parser.Parse()
	}
	if err != nil {
		return err
	}
	index, errIndex := indexer.Index()
	file, errFile := memfs.New().Create("pack")
	if err = errors.Join(errIndex, errFile); err == nil {
		_, err = file.Write(data)
	}
	if err != nil {
		return err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	db.packs = append(db.packs, packfile.NewPackfileWithCache(index, nil, file, db.cache, 0))
	return nil
}

// thicken puts in front of a thin pack the objects that its deltas are made
// against, since go-git looks for them only in the same pack.
func (db *DB) thicken(thin []byte, bases map[plumbing.Hash]bool) ([]byte, error) {
	const countAt, headerSize = 8, 12
	var front bytes.Buffer
	if err := db.WritePack(&front, slices.Collect(maps.Keys(bases))); err != nil {
		return nil, err
	}
	data := append(front.Bytes()[:front.Len()-sha1.Size], thin[headerSize:len(thin)-sha1.Size]...)
	binary.BigEndian.PutUint32(data[countAt:], binary.BigEndian.Uint32(thin[countAt:])+uint32(len(bases)))
	sum := sha1.Sum(data)
	return append(data, sum[:]...), nil
}

// survey adds up a pack's objects and finds its bases in the store. It refuses an
// object that is too large, which go-git's parser would inflate before anyone could object.
func (db *DB) survey(data []byte) (total int64, bases map[plumbing.Hash]bool, err error) {
	bases = map[plumbing.Hash]bool{}
	scanner := packfile.NewScanner(bytes.NewReader(data))
	_, count, err := scanner.Header()
	var delta bytes.Buffer
	for ; count > 0 && err == nil; count-- {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return 0, nil, err
		}
		size := uint64(header.Length)
		if size <= MaxObject && header.Type.IsDelta() {
			delta.Reset()
			_, _, err = scanner.NextObject(&delta)
			_, _ = binary.ReadUvarint(&delta)    // the base's size
			size, _ = binary.ReadUvarint(&delta) // the parser reports a malformed delta
		}
		if size > MaxObject {
			return 0, nil, errTooLarge
		} else if err != nil {
			return 0, nil, err
		}
		if header.Type == plumbing.REFDeltaObject && db.Has(header.Reference) {
			bases[header.Reference] = true
		}
		total += int64(size)
	}
	if err == nil {
		_, err = scanner.Checksum() // the parser lets a missing one pass
	}
	return total, bases, err
}

// WritePack writes those objects as a pack without deltas.
func (db *DB) WritePack(w io.Writer, ids []plumbing.Hash) error {
	chosen := memory.NewStorage()
	for _, id := range ids {
		o, err := db.Get(id, plumbing.AnyObject)
		if err != nil {
			return err
		}
		chosen.Objects[id] = o
	}
	_, err := packfile.NewEncoder(w, chosen, false).Encode(ids, 0)
	return err
}
