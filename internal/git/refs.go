package git

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sluice-ci/sluice/internal/git/internal/odb"
)

const heads = "refs/heads/"

func validRef(name string) bool { return plumbing.ReferenceName(name).Validate() == nil }

// Resolve returns the commit named by HEAD, a branch, a tag, another ref or a
// hash (whole or abbreviated), with any ~N and ^N after it.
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

func (c *Checkout) parent(commit odb.ID, n int) (odb.ID, error) {
	links, err := c.store.db.Links(commit)
	switch {
	case err != nil || n == 0:
		return commit, err
	case n > len(links.Parents):
		return commit, ErrUnknownRevision
	}
	return links.Parents[n-1], nil
}

// peel follows annotated tags to a commit.
func (c *Checkout) peel(id odb.ID) (odb.ID, error) {
	o, err := c.store.db.Get(id)
	if err != nil || o.Kind == odb.KindCommit {
		return id, err
	}
	if o.Kind != odb.KindTag {
		return id, fmt.Errorf("it names a %s, not a commit", o.Kind)
	}
	line, _, _ := bytes.Cut(o.Data, []byte("\n"))
	if id, err = odb.ParseID(strings.TrimPrefix(string(line), "object ")); err != nil {
		return id, err
	}
	return c.peel(id)
}

// object looks a name up in git's order.
func (c *Checkout) object(name string) (odb.ID, error) {
	if id, err := odb.ParseID(name); err == nil {
		return id, nil
	}
	if name == "@" {
		name = "HEAD"
	}
	for _, form := range []string{"%s", "refs/%s", "refs/tags/%s", heads + "%s", "refs/remotes/%s", "refs/remotes/%s/HEAD"} {
		if hash, err := c.ref(fmt.Sprintf(form, name), 0); err != nil {
			return odb.ID{}, err
		} else if hash != "" {
			return odb.ParseID(hash)
		}
	}
	if name = strings.ToLower(name); len(name) < 4 || len(name) > 40 || strings.Trim(name, "0123456789abcdef") != "" {
		return odb.ID{}, ErrUnknownRevision
	}
	ids, err := c.disk.Expand(name)
	switch {
	case err != nil:
		return odb.ID{}, err
	case len(ids) == 0:
		return odb.ID{}, ErrUnknownRevision
	case len(ids) > 1:
		return odb.ID{}, fmt.Errorf("%d objects start with it; give more digits", len(ids))
	}
	return ids[0], nil
}

// ref returns the hash that a full ref name stands for, or "".
func (c *Checkout) ref(name string, hops int) (string, error) {
	const maxHops = 5 // as in git
	dir := c.commonDir
	if name == "HEAD" || name == "FETCH_HEAD" || name == "ORIG_HEAD" {
		dir = c.gitDir
	} else if !strings.HasPrefix(name, "refs/") || !validRef(name) || hops > maxHops {
		return "", nil
	}
	file := filepath.Join(dir, filepath.FromSlash(name))
	if found, err := os.Stat(file); err == nil && found.IsDir() {
		return "", nil
	}
	data, err := readOptional(file)
	if err != nil {
		return "", err
	}
	switch fields := strings.Fields(string(data)); {
	case data == nil:
		packed, err := c.packedRefs(name)
		return packed[name], err
	case len(fields) == 0:
		return "", fmt.Errorf("%s is empty; run git fsck", file)
	case fields[0] == "ref:":
		return c.ref(fields[len(fields)-1], hops+1)
	default:
		return fields[0], nil
	}
}

func (c *Checkout) packedRefs(prefix string) (map[string]string, error) {
	data, err := readOptional(filepath.Join(c.commonDir, "packed-refs"))
	refs := map[string]string{}
	for line := range strings.Lines(string(data)) {
		if hash, name, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(name, prefix) {
			refs[name] = hash
		}
	}
	return refs, err
}
