package git

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// A Transport reaches another repository.
type Transport interface {
	// Refs asks where the branches are now.
	Refs(ctx context.Context) (Refs, error)
	// Fetch adds commits to a store. One that the other side lacks is ErrMissing.
	Fetch(ctx context.Context, into *Store, req FetchRequest) error
	// Push moves a branch from old ("" to create it) to its descendant new.
	// If the branch is elsewhere, it is ErrRejected and nothing moves.
	Push(ctx context.Context, from *Store, branch, old, new string) error
}

// Refs are a repository's branches.
type Refs struct {
	Default  string            // the default branch's name
	Branches map[string]string // name to commit
}

// A FetchRequest says which commits to bring.
type FetchRequest struct {
	Wants   []string
	Haves   []string // commits that the store holds whole, with or without their ancestors
	Depth   int      // generations, counting the wanted ones; 0 for all
	NoBlobs bool     // leave files out, if the server can
}

func (req FetchRequest) level() objects.Level {
	if req.NoBlobs {
		return objects.Trees
	}
	return objects.Blobs
}

func parseHashes(hashes []string) (ids []plumbing.Hash, err error) {
	ids = make([]plumbing.Hash, len(hashes))
	for i := 0; i < len(ids) && err == nil; i++ {
		ids[i], err = objects.ParseHash(hashes[i])
	}
	return ids, err
}

// Dial prepares to reach a repository over HTTP(S), or at a path or file://
// address. It makes no request.
func Dial(address, token string) (Transport, error) {
	scheme, _, isURL := strings.Cut(address, "://")
	if !isURL {
		if host, _, ok := strings.Cut(address, ":"); !ok || filepath.IsAbs(address) || strings.Contains(host, "/") {
			return dialLocal(address)
		}
		scheme = "ssh" // user@host:path
	}
	if scheme = strings.ToLower(scheme); scheme != "http" && scheme != "https" && scheme != "file" {
		return nil, fmt.Errorf("Sluice reaches git over HTTPS, not %s\nhint: use the repository's https:// address", scheme)
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("the repository's address is not a valid URL") // which may hold a password
	}
	if scheme == "file" {
		if drive := strings.TrimPrefix(u.Path, "/"); filepath.VolumeName(drive) != "" {
			return dialLocal(drive)
		}
		return dialLocal(u.Path)
	}
	return dialHTTP(u, token), nil
}

// An update is a push that is known to be a fast-forward.
type update struct {
	db       *objects.DB
	old, new plumbing.Hash
}

func newUpdate(from *Store, branch, old, new string) (u update, err error) {
	if !validRef(heads + branch) {
		return u, fmt.Errorf("%q is not a valid branch name", branch)
	}
	u.db = from.db
	if u.new, err = objects.ParseHash(new); err != nil {
		return u, err
	}
	if _, err = u.db.Commit(u.new); err != nil {
		return u, err
	}
	if u.old, err = optionalID(old); err != nil || old == "" {
		return u, err
	}
	// Servers take any update whose old value is right, so this check is ours.
	forward, err := u.db.Descends(u.new, u.old)
	if err == nil && !forward {
		err = fmt.Errorf("%w: %s does not descend from %s", ErrRejected, new, old)
	}
	return u, err
}

// objects lists what the update adds to a repository that has old and the
// commits for which has is true. History that the store lacks is left to it too.
func (u update) objects(has func(plumbing.Hash) bool) ([]plumbing.Hash, error) {
	theirs := func(id plumbing.Hash) bool { return id == u.old || has(id) }
	commits, err := u.db.Ancestry([]plumbing.Hash{u.new}, 0, func(id plumbing.Hash) bool { return !u.db.Has(id) || theirs(id) })
	if err != nil {
		return nil, err
	}
	selection := objects.Selection{DB: u.db, Level: objects.Blobs}
	err = selection.History(commits, theirs, plumbing.ZeroHash)
	return selection.Hashes, err
}

// deliver hands put what the update adds to db, with commits after their
// content, so that an interruption leaves no commit that lacks a part.
func (u update) deliver(db *objects.DB, put func(plumbing.EncodedObject) error) error {
	ids, err := u.objects(db.Has)
	if err != nil {
		return err
	}
	var commits []plumbing.EncodedObject
	for _, id := range ids {
		o, err := u.db.Get(id, plumbing.AnyObject)
		if err == nil && o.Type() == plumbing.CommitObject {
			commits = append(commits, o)
		} else if err == nil {
			err = put(o)
		}
		if err != nil {
			return err
		}
	}
	for _, o := range commits {
		if err := put(o); err != nil {
			return err
		}
	}
	return nil
}

func movedError(branch string) error {
	return fmt.Errorf("%w: %s has moved", ErrRejected, branch)
}

// copyCommits is Fetch between two stores.
func copyCommits(from, into *objects.DB, req FetchRequest) error {
	wants, err := parseHashes(req.Wants)
	for i := 0; i < len(wants) && err == nil; i++ {
		_, err = from.Commit(wants[i])
	}
	if err != nil {
		return err
	}
	commits, err := from.Ancestry(wants, req.Depth, func(id plumbing.Hash) bool { return !from.Has(id) })
	for i := 0; i < len(commits) && err == nil; i++ {
		err = into.Copy(from, commits[i], req.level())
	}
	return err
}
