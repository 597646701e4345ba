// Package git reads and writes git repositories without the git program.
// Hashes are hexadecimal strings, and everything is safe for concurrent use.
package git

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/internal/git/internal/odb"
)

// Errors that callers tell apart, with errors.Is.
var (
	// ErrMissing is an object that the store lacks. It never means that a file does not exist.
	ErrMissing = odb.ErrMissing
	// ErrNoRepository is a directory outside any repository.
	ErrNoRepository = errors.New("not in a git repository")
	// ErrUnknownRevision is a name that Resolve does not find.
	ErrUnknownRevision = errors.New("unknown revision")
	// ErrRejected is a push that did not land, since the branch is not where the caller thought.
	ErrRejected = errors.New("the push was rejected")
	// ErrUnreachable is a network fault, a 5xx or a rate limit. A push that ends in it may have landed.
	ErrUnreachable = errors.New("the git server is unreachable")
	// ErrDenied means that the credentials, or a rule on the branch, do not allow it.
	ErrDenied = errors.New("the git server refused")
)

// A Store holds objects in memory, perhaps over those of a checkout.
type Store struct{ db *odb.DB }

// NewStore returns an empty store.
func NewStore() *Store { return &Store{odb.New(nil)} }

// Objects is the store's inside, for this package's subpackages.
func (s *Store) Objects() *odb.DB { return s.db }

// A Commit is a parsed commit.
type Commit struct {
	Hash, Tree       string
	Parents          []string
	Message          string
	AuthorEmail      string
	AuthorTime, Time time.Time
	Signature        []byte // nil if unsigned
	Payload          []byte // the commit without its signature: the bytes that were signed
}

// Commit reads a commit.
func (s *Store) Commit(hash string) (Commit, error) {
	id, data, err := s.read(hash, odb.KindCommit)
	if err != nil {
		return Commit{}, err
	}
	c, err := parseCommit(data)
	if err != nil {
		return Commit{}, fmt.Errorf("read commit %s: %w", id, err)
	}
	c.Hash = id.String()
	return c, nil
}

func parseCommit(data []byte) (Commit, error) {
	links, err := odb.ParseLinks(data)
	if err != nil {
		return Commit{}, err
	}
	c := Commit{Tree: links.Tree.String(), Payload: make([]byte, 0, len(data))}
	for _, parent := range links.Parents {
		c.Parents = append(c.Parents, parent.String())
	}
	inSignature := false
	for line := range bytes.Lines(data) {
		if line[0] == '\n' {
			c.Message = string(data[1:])
			break
		}
		data = data[len(line):]
		key, value, ok := bytes.Cut(line, []byte(" "))
		if !ok {
			return Commit{}, errors.New("a header has no value")
		}
		switch string(key) {
		case "author":
			c.AuthorEmail, c.AuthorTime = parsePerson(string(value))
		case "committer":
			_, c.Time = parsePerson(string(value))
		case "parent":
			// Git would ignore it here, yet read it in the payload, once a signature before it is gone.
			if c.Signature != nil {
				return Commit{}, errors.New("its signature comes before a parent")
			}
		case "gpgsig":
			if c.Signature != nil {
				return Commit{}, errors.New("it has two signatures")
			}
		}
		if inSignature = string(key) == "gpgsig" || inSignature && len(key) == 0; inSignature {
			c.Signature = append(c.Signature, value...)
		} else {
			c.Payload = append(c.Payload, line...)
		}
	}
	c.Payload = append(c.Payload, data...)
	return c, nil
}

// parsePerson reads "Name <email> seconds zone". Old histories hold malformed
// dates, which read as the zero time.
func parsePerson(line string) (email string, when time.Time) {
	_, line, _ = strings.Cut(line, "<")
	email, line, _ = strings.Cut(line, ">")
	line, _, _ = strings.Cut(strings.TrimSpace(line), " ")
	if seconds, err := strconv.ParseInt(line, 10, 64); err == nil {
		when = time.Unix(seconds, 0).UTC()
	}
	return email, when
}

func (s *Store) read(hash string, kind odb.Kind) (odb.ID, []byte, error) {
	id, err := odb.ParseID(hash)
	if err != nil {
		return id, nil, err
	}
	data, err := s.db.Read(id, kind)
	return id, data, err
}

// Blob returns a file's content by its hash.
func (s *Store) Blob(hash string) ([]byte, error) {
	_, data, err := s.read(hash, odb.KindBlob)
	return bytes.Clone(data), err
}

// BlobHash returns the hash that git gives a file of that content.
func BlobHash(data []byte) string { return blobID(data).String() }

func blobID(data []byte) odb.ID { return odb.Object{Kind: odb.KindBlob, Data: data}.ID() }

// optionalID reads "" as the zero ID.
func optionalID(hash string) (odb.ID, error) {
	if hash == "" {
		return odb.ID{}, nil
	}
	return odb.ParseID(hash)
}

// treeOf returns a commit's tree, or the zero ID for "".
func (s *Store) treeOf(commit string) (odb.ID, error) {
	id, err := optionalID(commit)
	if err != nil || commit == "" {
		return odb.ID{}, err
	}
	links, err := s.db.Links(id)
	return links.Tree, err
}

// Diff lists, in order, the files that differ between two commits in content
// or mode. An empty from stands for no files. It reads no blobs.
func (s *Store) Diff(from, to string) ([]string, error) {
	a, errFrom := s.treeOf(from)
	b, errTo := s.treeOf(to)
	if err := errors.Join(errFrom, errTo); err != nil {
		return nil, err
	}
	var paths []string
	var walk func(dir string, a, b odb.ID, nesting int) error
	walk = func(dir string, a, b odb.ID, nesting int) error {
		if nesting > odb.MaxNesting {
			return odb.ErrNesting
		}
		return s.db.Differences(a, b, func(before, after odb.Entry) error {
			name := path.Join(dir, max(before.Name, after.Name))
			if before.Mode == odb.ModeTree || after.Mode == odb.ModeTree {
				return walk(name, before.ID, after.ID, nesting+1)
			}
			paths = append(paths, name)
			return nil
		})
	}
	if err := walk("", a, b, 0); err != nil {
		return nil, err
	}
	slices.Sort(paths)
	return paths, nil
}
