package odb

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const (
	packHeader   = 12
	offsetDelta  = 6
	refDelta     = 7
	maxDeltaLine = 10000 // git makes chains of at most 4095
)

var (
	errCorrupt  = errors.New("the pack is corrupt")
	errTooLarge = fmt.Errorf("a git object is over the limit of %d MiB", MaxObject>>20)
)

type pack struct {
	data []byte
	find func(ID) (offset int, ok bool)
}

// A record is one entry of a pack: an object, or a delta and where its base is.
type record struct {
	Object
	baseOffset int
	baseID     ID
	end        int
}

func (p *pack) record(offset int) (r record, err error) {
	if offset < packHeader || offset+2+sha1.Size > len(p.data) {
		return r, errCorrupt
	}
	rest := p.data[offset:]
	r.Kind = Kind(rest[0] >> 4 & 7)
	size, n := uint64(rest[0]&15), 0
	if rest[0]&0x80 != 0 {
		var high uint64
		if high, n = binary.Uvarint(rest[1:]); n <= 0 {
			return r, errCorrupt
		}
		size |= min(high, MaxObject) << 4
	}
	if size > MaxObject {
		return r, errTooLarge
	}
	rest = rest[1+n:]
	switch r.Kind {
	case KindCommit, KindTree, KindBlob, KindTag:
	case refDelta:
		rest = rest[copy(r.baseID[:], rest):]
	case offsetDelta:
		back := -1
		for more := true; more; rest = rest[1:] {
			if len(rest) == 0 || back > offset {
				return r, errCorrupt
			}
			back, more = (back+1)<<7|int(rest[0]&0x7f), rest[0]&0x80 != 0
		}
		r.baseOffset = offset - back
	default:
		return r, errCorrupt
	}
	r.Data, n, err = inflate(rest, int(size))
	r.end = len(p.data) - len(rest) + n
	return r, err
}

var inflaters sync.Pool

// inflate reads one zlib stream and says how long it was. Its checksum is left
// unread, since every object is hashed.
func inflate(stream []byte, size int) ([]byte, int, error) {
	const header, checksum, bestRatio = 2, 4, 1032
	if len(stream) < header || size/bestRatio > len(stream) {
		return nil, 0, errCorrupt
	}
	source := bytes.NewReader(stream[header:])
	z, ok := inflaters.Get().(io.ReadCloser)
	if !ok {
		z = flate.NewReader(source)
	} else if err := z.(flate.Resetter).Reset(source, nil); err != nil {
		return nil, 0, err
	}
	defer inflaters.Put(z)
	data := make([]byte, size+1) // the spare byte makes the reader reach the stream's end
	for n := 0; n <= size; {
		got, err := z.Read(data[n:])
		if n += got; err == io.EOF && n == size {
			return data[:size:size], len(stream) - source.Len() + checksum, nil
		} else if err != nil {
			break
		}
	}
	return nil, 0, errCorrupt
}

func (db *DB) unpack(at location, line int) (Object, error) {
	if o, ok := db.bases.get(at); ok {
		return o, nil
	}
	r, err := at.pack.record(at.offset)
	if err != nil {
		return Object{}, err
	}
	return db.resolve(at, r, line)
}

// resolve applies a record to its base, if it has one.
func (db *DB) resolve(at location, r record, line int) (Object, error) {
	o := r.Object
	if o.Kind == offsetDelta || o.Kind == refDelta {
		if line > maxDeltaLine {
			return Object{}, errCorrupt
		}
		base, err := db.base(at.pack, r, line)
		if err != nil {
			return Object{}, err
		}
		if o.Data, err = patch(base.Data, r.Data); err != nil {
			return Object{}, err
		}
		o.Kind = base.Kind
	}
	db.bases.put(at, o, len(o.Data)+128)
	return o, nil
}

func (db *DB) base(p *pack, r record, line int) (Object, error) {
	if r.Kind == offsetDelta {
		return db.unpack(location{p, r.baseOffset}, line+1)
	}
	if offset, ok := p.find(r.baseID); ok {
		return db.unpack(location{p, offset}, line+1)
	}
	return db.Get(r.baseID) // a thin pack builds on what we have
}

func patch(base, delta []byte) ([]byte, error) {
	if _, n := binary.Uvarint(delta); n > 0 {
		if size, _ := binary.Uvarint(delta[n:]); size > MaxObject {
			return nil, errTooLarge
		}
	}
	return packfile.PatchDelta(base, delta)
}

// AddPack adds all of a pack's objects, or none. It keeps data.
func (db *DB) AddPack(data []byte) error {
	end := len(data) - sha1.Size
	if end < packHeader || string(data[:4]) != "PACK" || sha1.Sum(data[:end]) != [sha1.Size]byte(data[end:]) {
		return errCorrupt
	}
	// A base is looked for in the pack only if the store lacked it. So a chain
	// leads to older objects, never back here, even if the pack repeats a base.
	added := map[ID]location{}
	p := &pack{data: data, find: func(id ID) (int, bool) {
		at, ok := added[id]
		return at.offset, ok
	}}
	var waiting []int // deltas that came before their bases
	add := func(offset int) (next int, err error) {
		r, err := p.record(offset)
		if err != nil {
			return 0, err
		}
		o, err := db.resolve(location{p, offset}, r, 0)
		if errors.Is(err, ErrMissing) {
			waiting = append(waiting, offset)
		} else if err != nil {
			return 0, err
		} else if id := o.ID(); added[id].pack == nil && !db.Has(id) {
			added[id] = location{p, offset}
		}
		return r.end, nil
	}
	offset := packHeader
	for range binary.BigEndian.Uint32(data[8:]) {
		var err error
		if offset, err = add(offset); err != nil {
			return err
		}
	}
	for len(waiting) > 0 {
		round := waiting
		waiting = nil
		for _, offset := range round {
			if _, err := add(offset); err != nil {
				return err
			}
		}
		if len(waiting) == len(round) {
			return fmt.Errorf("the base of a delta: %w", ErrMissing)
		}
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	for id, at := range added {
		if db.fetched[id].pack == nil {
			db.fetched[id] = at
		}
	}
	return nil
}

// deflaters holds writers that only frame, and writers that compress.
var deflaters [2]sync.Pool

func deflate(w io.Writer, data []byte) error {
	level := zlib.BestSpeed
	if len(data) < 512 { // too small to gain
		level = zlib.NoCompression
	}
	z, ok := deflaters[level].Get().(*zlib.Writer)
	if !ok {
		z, _ = zlib.NewWriterLevel(w, level) // both levels are valid
	}
	defer deflaters[level].Put(z)
	z.Reset(w)
	_, err := z.Write(data)
	return errors.Join(err, z.Close())
}

// Pack returns those objects as a pack without deltas.
func (db *DB) Pack(ids []ID) ([]byte, error) {
	out := bytes.NewBuffer(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(ids))))
	for _, id := range ids {
		o, err := db.Get(id)
		if err != nil {
			return nil, err
		}
		header := []byte{byte(o.Kind)<<4 | byte(len(o.Data)&15)}
		if high := len(o.Data) >> 4; high > 0 {
			header[0] |= 0x80
			header = binary.AppendUvarint(header, uint64(high))
		}
		out.Write(header)
		if err := deflate(out, o.Data); err != nil {
			return nil, err
		}
	}
	sum := sha1.Sum(out.Bytes())
	return append(out.Bytes(), sum[:]...), nil
}
