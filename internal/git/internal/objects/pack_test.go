package objects

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
)

// seal makes a pack of records.
func seal(count uint32, records ...[]byte) []byte {
	data := append(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), count), bytes.Join(records, nil)...)
	sum := sha1.Sum(data)
	return append(data, sum[:]...)
}

// entry makes a record of fewer than 16 bytes.
func entry(kind plumbing.ObjectType, base []byte, data string) []byte {
	out := bytes.NewBuffer(append([]byte{byte(kind)<<4 | byte(len(data))}, base...))
	z := zlib.NewWriter(out)
	_, _ = z.Write([]byte(data))
	_ = z.Close()
	return out.Bytes()
}

const blob, refDelta, offsetDelta = plumbing.BlobObject, plumbing.REFDeltaObject, plumbing.OFSDeltaObject

var (
	abc, abcd = plumbing.ComputeHash(blob, []byte("abc")), plumbing.ComputeHash(blob, []byte("abcd"))
	addD      = "\x03\x04\x90\x03\x01d" // copy three bytes, insert one
)

// bothWays tests a store that inflates a pack, and one that keeps it compressed.
func bothWays(test func(db *DB)) {
	for _, unpacked := range []int64{0, maxUnpacked} {
		db := New(nil)
		db.unpacked.Store(unpacked)
		test(db)
	}
}

func TestDeltaMayComeBeforeItsBase(t *testing.T) {
	bothWays(func(db *DB) {
		if err := db.AddPack(seal(2, entry(refDelta, abc[:], addD), entry(blob, nil, "abc"))); err != nil {
			t.Fatal(err)
		}
		if data, err := db.Read(abcd, blob); string(data) != "abcd" || !db.Has(abc) {
			t.Errorf("got %q, %v", data, err)
		}
	})
}

func TestDeltaMayBuildOnTheStore(t *testing.T) {
	for _, pack := range [][]byte{seal(1, entry(refDelta, abc[:], addD)), seal(2, entry(blob, nil, "abc"), entry(refDelta, abc[:], addD))} {
		bothWays(func(db *DB) {
			db.Put(Encoded(blob, []byte("abc")))
			err := db.AddPack(pack)
			if data, _ := db.Read(abcd, blob); err != nil || string(data) != "abcd" {
				t.Errorf("got %q, %v", data, err)
			}
		})
	}
}

func TestBadPackAddsNothing(t *testing.T) {
	good := entry(blob, nil, "abc")
	flipped := seal(1, good)
	flipped[len(flipped)-1]++
	for name, pack := range map[string][]byte{
		"checksum":       flipped,
		"no checksum":    flipped[:len(flipped)-sha1.Size],
		"too few":        seal(2, good),
		"its own base":   seal(2, good, entry(offsetDelta, []byte{0}, addD)),
		"no base":        seal(2, good, entry(refDelta, abcd[:], addD)),
		"huge object":    seal(2, good, []byte("\xb0\xff\xff\xff\xff\x7f")),
		"huge by deltas": seal(2, good, entry(refDelta, abc[:], "\x03\xff\xff\xff\xff\x7f\x01d")),
	} {
		bothWays(func(db *DB) {
			if err := db.AddPack(pack); err == nil || errors.Is(err, errTooLarge) != strings.HasPrefix(name, "huge") || db.Has(abc) {
				t.Errorf("%s: got %v, want its error and no objects", name, err)
			}
		})
	}
}

func FuzzPack(f *testing.F) {
	base := entry(blob, nil, "abc")
	f.Add(uint32(2), append(base, entry(offsetDelta, []byte{byte(len(base))}, addD)...))
	f.Add(uint32(2), append(entry(refDelta, abc[:], addD), base...))
	f.Fuzz(func(t *testing.T, count uint32, records []byte) {
		db := New(nil)
		_ = db.AddPack(seal(count, records))
		for id, o := range db.plain {
			if data, err := Bytes(o); err != nil || plumbing.ComputeHash(o.Type(), data) != id {
				t.Errorf("%s reads as %q, %v", id, data, err)
			}
		}
	})
}
