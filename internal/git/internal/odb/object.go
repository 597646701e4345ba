// Package odb holds git objects: in memory, in fetched packs and on disk.
//
// go-git's own storage loads every pack index whole and links OpenPGP, so its
// cost grows with history and its start-up with every command. This package
// reads only what it is asked for, and uses go-git for deltas.
package odb

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Limits on what is read from another party.
const (
	MaxObject = 128 << 20 // above GitHub's limit for one file
	MaxPack   = 512 << 20
)

// ErrMissing means that an object is not in the store.
var ErrMissing = errors.New("git object is missing")

// An ID names an object. The zero ID names none.
type ID [sha1.Size]byte

// ParseID reads a full hexadecimal hash.
func ParseID(hash string) (ID, error) {
	var id ID
	if len(hash) == 2*len(id) {
		if _, err := hex.Decode(id[:], []byte(hash)); err == nil {
			return id, nil
		}
	}
	return ID{}, fmt.Errorf("%q is not a full git hash", hash)
}

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// A Kind is a type of object, numbered as in a pack.
type Kind byte

// The kinds of object.
const (
	KindCommit Kind = 1 + iota
	KindTree
	KindBlob
	KindTag
)

var kindNames = [...]string{"", "commit", "tree", "blob", "tag"}

func (k Kind) String() string { return kindNames[k] }

// An Object is a kind and its bytes, which are shared and never modified.
type Object struct {
	Kind Kind
	Data []byte
}

// Header is what precedes the data in a hash and in a loose file.
func (o Object) Header() []byte {
	b := append(append(make([]byte, 0, 32), o.Kind.String()...), ' ')
	return append(strconv.AppendInt(b, int64(len(o.Data)), 10), 0)
}

// ID hashes the object.
func (o Object) ID() (id ID) {
	h := sha1.New()
	h.Write(o.Header())
	h.Write(o.Data)
	h.Sum(id[:0])
	return id
}

// Modes of tree entries.
const (
	ModeTree       = 0o040000
	ModeFile       = 0o100644
	ModeExecutable = 0o100755
	ModeSymlink    = 0o120000
	ModeSubmodule  = 0o160000
)

// An Entry is one name in a tree.
type Entry struct {
	Name string
	Mode uint32
	ID   ID
}

func (e Entry) isBlob() bool { return e.Mode != 0 && e.Mode != ModeTree && e.Mode != ModeSubmodule }

// cutEntry takes a tree's first entry, which is "mode name\0id". At the end it is zero.
func cutEntry(tree string) (e Entry, rest string, err error) {
	if tree == "" {
		return e, "", nil
	}
	head, rest, _ := strings.Cut(tree, "\x00")
	octal, name, _ := strings.Cut(head, " ")
	mode, err := strconv.ParseUint(octal, 8, 32)
	if err != nil || name == "" || len(rest) < len(e.ID) {
		return e, "", errors.New("a tree has a malformed entry")
	}
	e.Name, e.Mode = name, canonicalMode(uint32(mode))
	return e, rest[copy(e.ID[:], rest):], nil
}

func parseTree(tree string) ([]Entry, error) {
	entries := make([]Entry, 0, len(tree)/28)
	for tree != "" {
		e, rest, err := cutEntry(tree)
		if err != nil {
			return nil, err
		}
		entries, tree = append(entries, e), rest
	}
	return entries, nil
}

// skipShared drops the entries with which both trees start, without parsing them.
func skipShared(a, b string) (string, string) {
	for {
		n := strings.IndexByte(a, 0) + 1 + sha1.Size
		if n == sha1.Size || n > len(a) || !strings.HasPrefix(b, a[:n]) {
			return a, b
		}
		a, b = a[n:], b[n:]
	}
}

// canonicalMode reads a mode as git does: old trees hold others, such as 100664.
func canonicalMode(mode uint32) uint32 {
	switch kind := mode & 0o170000; {
	case kind == ModeTree || kind == ModeSymlink:
		return kind
	case kind != 0o100000:
		return ModeSubmodule
	case mode&0o100 != 0:
		return ModeExecutable
	}
	return ModeFile
}

// EncodeTree sorts entries into git's order and returns their tree.
func EncodeTree(entries []Entry) Object {
	slices.SortFunc(entries, Compare)
	data := make([]byte, 0, 48*len(entries))
	for _, e := range entries {
		data = append(strconv.AppendUint(data, uint64(e.Mode), 8), ' ')
		data = append(append(append(data, e.Name...), 0), e.ID[:]...)
	}
	return Object{KindTree, data}
}

// Compare gives git's order, in which a subtree's name ends in a slash.
func Compare(a, b Entry) int {
	n := min(len(a.Name), len(b.Name))
	switch {
	case a.Name[:n] == b.Name[:n]:
		return a.sortByte(n) - b.sortByte(n)
	case a.Name[:n] < b.Name[:n]:
		return -1
	}
	return 1
}

func (e Entry) sortByte(at int) int {
	switch {
	case at < len(e.Name):
		return int(e.Name[at])
	case e.Mode == ModeTree:
		return '/'
	}
	return 0
}

// Links are the objects that a commit points to.
type Links struct {
	Tree    ID
	Parents []ID
}

// ParseLinks reads them from the start of a commit, the only place where git looks.
func ParseLinks(data []byte) (links Links, err error) {
	for line := range bytes.Lines(data) {
		key, value, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
		if first := links.Tree == (ID{}); first && string(key) == "tree" {
			links.Tree, err = ParseID(string(value))
		} else if !first && string(key) == "parent" {
			var parent ID
			parent, err = ParseID(string(value))
			links.Parents = append(links.Parents, parent)
		} else {
			break
		}
		if err != nil {
			return Links{}, err
		}
	}
	if links.Tree == (ID{}) {
		return Links{}, errors.New("the commit names no tree")
	}
	return links, nil
}
