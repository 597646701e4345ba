// Package git reads and writes git repositories without the git program.
// Hashes are hexadecimal strings, and everything is safe for concurrent use.
package git

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// Errors that callers tell apart, with errors.Is.
var (
	// ErrMissing is an object that the store lacks. It never means that a file does not exist.
	ErrMissing = objects.ErrMissing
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
type Store struct{ db *objects.DB }

// NewStore returns an empty store.
func NewStore() *Store { return &Store{objects.New(nil)} }

// Objects is the store's inside, for this package's subpackages.
func (s *Store) Objects() *objects.DB { return s.db }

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
	id, data, err := s.read(hash, plumbing.CommitObject)
	if err != nil {
		return Commit{}, err
	}
	c, err := parseCommit(data)
	if err != nil {
		return Commit{}, fmt.Errorf("read commit %s: %w", id, err)
	}
	return c, nil
}

func parseCommit(data []byte) (Commit, error) {
	// go-git, like git, ignores a parent or a person that follows the signature,
	// yet would read it in the payload. It also joins two signatures into one.
	header, _, _ := bytes.Cut(data, []byte("\n\n"))
	if before, _, signed := bytes.Cut(header, []byte("\ngpgsig")); bytes.Count(header, []byte("\ngpgsig ")) > 1 {
		return Commit{}, errors.New("it has two signatures")
	} else if signed && !bytes.Contains(before, []byte("\ncommitter ")) {
		return Commit{}, errors.New("its signature comes before its committer")
	}
	parsed, err := object.DecodeCommit(nil, objects.Encoded(plumbing.CommitObject, data))
	if err != nil {
		return Commit{}, err
	}
	c := Commit{
		Hash: parsed.Hash.String(), Tree: parsed.TreeHash.String(), Message: parsed.Message, Payload: data,
		AuthorEmail: parsed.Author.Email, AuthorTime: parsed.Author.When.UTC(), Time: parsed.Committer.When.UTC(),
	}
	for _, parent := range parsed.ParentHashes {
		c.Parents = append(c.Parents, parent.String())
	}
	if parsed.PGPSignature != "" {
		c.Signature = []byte(parsed.PGPSignature)
		c.Payload, err = payloadOf(parsed)
	}
	return c, err
}

func payloadOf(c *object.Commit) ([]byte, error) {
	o := &plumbing.MemoryObject{}
	if err := c.EncodeWithoutSignature(o); err != nil {
		return nil, err
	}
	return objects.Bytes(o)
}

func (s *Store) read(hash string, kind plumbing.ObjectType) (plumbing.Hash, []byte, error) {
	id, err := objects.ParseHash(hash)
	if err != nil {
		return id, nil, err
	}
	data, err := s.db.Read(id, kind)
	return id, data, err
}

// Blob returns a file's content by its hash.
func (s *Store) Blob(hash string) ([]byte, error) {
	_, data, err := s.read(hash, plumbing.BlobObject)
	return data, err
}

// BlobHash returns the hash that git gives a file of that content.
func BlobHash(data []byte) string { return blobID(data).String() }

func blobID(data []byte) plumbing.Hash { return plumbing.ComputeHash(plumbing.BlobObject, data) }

// optionalID reads "" as the zero hash.
func optionalID(hash string) (plumbing.Hash, error) {
	if hash == "" {
		return plumbing.ZeroHash, nil
	}
	return objects.ParseHash(hash)
}

// treeOf returns a commit's tree, or the zero hash for "".
func (s *Store) treeOf(commit string) (plumbing.Hash, error) {
	id, err := optionalID(commit)
	if err != nil || commit == "" {
		return plumbing.ZeroHash, err
	}
	links, err := s.db.Commit(id)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	return links.TreeHash, nil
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
	var walk func(dir string, a, b plumbing.Hash, nesting int) error
	walk = func(dir string, a, b plumbing.Hash, nesting int) error {
		if nesting > objects.MaxNesting {
			return objects.ErrNesting
		}
		return s.db.Differences(a, b, func(before, after object.TreeEntry) error {
			name := path.Join(dir, max(before.Name, after.Name))
			if before.Mode == filemode.Dir || after.Mode == filemode.Dir {
				return walk(name, before.Hash, after.Hash, nesting+1)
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
