package odb

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"testing"
)

// seal makes a pack of records.
func seal(count uint32, records ...[]byte) []byte {
	data := append(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), count), bytes.Join(records, nil)...)
	sum := sha1.Sum(data)
	return append(data, sum[:]...)
}

// entry makes a record of fewer than 16 bytes.
func entry(kind Kind, base []byte, data string) []byte {
	out := bytes.NewBuffer(append([]byte{byte(kind)<<4 | byte(len(data))}, base...))
	_ = deflate(out, []byte(data))
	return out.Bytes()
}

var (
	abc, abcd = Object{KindBlob, []byte("abc")}.ID(), Object{KindBlob, []byte("abcd")}.ID()
	addD      = "\x03\x04\x90\x03\x01d" // copy three bytes, insert one
)

func TestDeltaMayComeBeforeItsBase(t *testing.T) {
	db := New(nil)
	if err := db.AddPack(seal(2, entry(refDelta, abc[:], addD), entry(KindBlob, nil, "abc"))); err != nil {
		t.Fatal(err)
	}
	if data, err := db.Read(abcd, KindBlob); string(data) != "abcd" {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestBadPackAddsNothing(t *testing.T) {
	good := entry(KindBlob, nil, "abc")
	flipped := seal(1, good)
	flipped[len(flipped)-1]++
	for name, test := range map[string]struct {
		pack []byte
		want error
	}{
		"checksum":       {flipped, errCorrupt},
		"too few":        {seal(2, good), errCorrupt},
		"its own base":   {seal(2, good, entry(offsetDelta, []byte{0}, addD)), errCorrupt},
		"no base":        {seal(2, good, entry(refDelta, abcd[:], addD)), ErrMissing},
		"huge object":    {seal(2, good, []byte("\xb0\xff\xff\xff\xff\x7f")), errTooLarge},
		"huge by deltas": {seal(2, good, entry(refDelta, abc[:], "\x03\xff\xff\xff\xff\x7f\x01d")), errTooLarge},
	} {
		db := New(nil)
		if err := db.AddPack(test.pack); !errors.Is(err, test.want) || db.Has(abc) {
			t.Errorf("%s: got %v, want %v and no objects", name, err, test.want)
		}
	}
}

func FuzzPack(f *testing.F) {
	blob := entry(KindBlob, nil, "abc")
	f.Add(uint32(2), append(blob, entry(offsetDelta, []byte{byte(len(blob))}, addD)...))
	f.Add(uint32(2), append(entry(refDelta, abc[:], addD), blob...))
	f.Fuzz(func(t *testing.T, count uint32, records []byte) {
		db := New(nil)
		_ = db.AddPack(seal(count, records))
		for id := range db.fetched {
			if o, err := db.Get(id); err != nil || o.ID() != id {
				t.Errorf("%s reads as %s, %v", id, o.ID(), err)
			}
		}
	})
}

func FuzzTree(f *testing.F) {
	f.Add(EncodeTree([]Entry{{"a", ModeTree, abc}, {"a.b", ModeFile, abcd}}).Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if entries, err := parseTree(string(data)); err == nil {
			if again, err := parseTree(string(EncodeTree(entries).Data)); err != nil || len(again) != len(entries) {
				t.Errorf("%v reads back as %v, %v", entries, again, err)
			}
		}
	})
}
