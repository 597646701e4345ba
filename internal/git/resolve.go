package git

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

const heads = "refs/heads/"

func validRef(name string) bool { return plumbing.ReferenceName(name).Validate() == nil }

// Resolve returns the commit named by HEAD, a branch, a tag, another ref or a
// hash (whole or abbreviated), with any ~N and ^N after it. go-git's own
// resolver would prefer a hash to a branch, and pick one of several that fit.
func (c *Checkout) Resolve(rev string) (string, error) {
	name, steps := rev, ""
	if i := strings.IndexAny(rev, "~^"); i >= 0 {
		name, steps = rev[:i], strings.TrimSuffix(rev[i:], "^{commit}")
	}
	id, err := c.object(name)
	if err == nil {
		id, err = c.peel(id)
	}
	for err == nil && steps != "" {
		rest := strings.TrimLeft(steps[1:], "0123456789")
		n, bad := strconv.Atoi(cmp.Or(steps[1:len(steps)-len(rest)], "1"))
		switch {
		case bad == nil && steps[0] == '~':
			for ; n > 0 && err == nil; n-- {
				id, err = c.parent(id, 1)
			}
		case bad == nil && steps[0] == '^':
			id, err = c.parent(id, n)
		default:
			err = ErrUnknownRevision
		}
		steps = rest
	}
	if err != nil {
		return "", fmt.Errorf("resolve %q: %w", rev, err)
	}
	return id.String(), nil
}

func (c *Checkout) parent(commit plumbing.Hash, n int) (plumbing.Hash, error) {
	links, err := c.store.db.Commit(commit)
	switch {
	case err != nil || n == 0:
		return commit, err
	case n > len(links.ParentHashes):
		return commit, ErrUnknownRevision
	}
	return links.ParentHashes[n-1], nil
}

// peel follows annotated tags to a commit.
func (c *Checkout) peel(id plumbing.Hash) (plumbing.Hash, error) {
	o, err := c.store.db.Get(id, plumbing.AnyObject)
	if err != nil || o.Type() == plumbing.CommitObject {
		return id, err
	}
	tag, err := object.DecodeTag(nil, o)
	if err != nil {
		return id, fmt.Errorf("it names a %s, not a commit", o.Type())
	}
	return c.peel(tag.Target)
}

// object looks a name up in git's order.
func (c *Checkout) object(name string) (plumbing.Hash, error) {
	if id, err := objects.ParseHash(name); err == nil {
		return id, nil
	}
	if name == "@" {
		name = "HEAD"
	}
	for _, form := range plumbing.RefRevParseRules {
		if id, err := c.ref(fmt.Sprintf(form, name)); err != nil || !id.IsZero() {
			return id, err
		}
	}
	if name = strings.ToLower(name); len(name) < 4 || len(name) > 40 || strings.Trim(name, "0123456789abcdef") != "" {
		return plumbing.ZeroHash, ErrUnknownRevision
	}
	ids, err := c.disk.Expand(name)
	switch {
	case err != nil:
		return plumbing.ZeroHash, err
	case len(ids) == 0:
		return plumbing.ZeroHash, ErrUnknownRevision
	case len(ids) > 1:
		return plumbing.ZeroHash, fmt.Errorf("%d objects start with it; give more digits", len(ids))
	}
	return ids[0], nil
}

// ref returns what a full ref name stands for, or the zero hash.
func (c *Checkout) ref(name string) (plumbing.Hash, error) {
	if name != "HEAD" && name != "FETCH_HEAD" && name != "ORIG_HEAD" && (!strings.HasPrefix(name, "refs/") || !validRef(name)) {
		return plumbing.ZeroHash, nil
	}
	ref, err := storer.ResolveReference(c.refs, plumbing.ReferenceName(name))
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return plumbing.ZeroHash, nil
	} else if err != nil {
		return plumbing.ZeroHash, err
	}
	return ref.Hash(), nil
}
