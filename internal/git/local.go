package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cenkalti/backoff/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// local is a Transport to a repository on disk. It runs no hooks.
type local struct{ *Checkout }

func dialLocal(dir string) (Transport, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c, err := openAt(abs)
	if err != nil {
		return nil, err
	}
	if c == nil || dir == "" {
		return nil, fmt.Errorf("%q: %w", dir, ErrNoRepository)
	}
	return local{c}, nil
}

func (l local) Refs(ctx context.Context) (Refs, error) {
	all, err := l.refs.IterReferences()
	if err != nil {
		return Refs{}, fmt.Errorf("read the branches of %s: %w", l.root, err)
	}
	refs := Refs{l.Branch(), map[string]string{}}
	err = all.ForEach(func(ref *plumbing.Reference) error {
		branch, ok := strings.CutPrefix(ref.Name().String(), heads)
		if !ok {
			return nil
		}
		id := ref.Hash()
		if ref.Type() == plumbing.SymbolicReference {
			if id, err = l.ref(ref.Name().String()); err != nil || id.IsZero() {
				return err
			}
		} else if id.IsZero() {
			return fmt.Errorf("the branch %s of %s is damaged; run git fsck", branch, l.root)
		}
		refs.Branches[branch] = id.String()
		return nil
	})
	return refs, errors.Join(err, ctx.Err())
}

func (l local) Fetch(ctx context.Context, into *Store, req FetchRequest) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return copyCommits(l.store.db, into.db, req)
}

func (l local) Push(ctx context.Context, from *Store, branch, old, new string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	u, err := newUpdate(from, branch, old, new)
	if err != nil {
		return err
	}
	if l.Branch() == branch && !l.config.enabled("core.bare", l.bare) {
		return fmt.Errorf("%w: %s is checked out in %s", ErrDenied, branch, l.root)
	}
	if err := u.deliver(objects.New(l.disk), l.disk.Write); err != nil {
		return err
	}
	file := filepath.Join(l.commonDir, filepath.FromSlash(heads+branch))
	lock, err := lockFile(ctx, file)
	if err != nil {
		return err
	}
	_, err = lock.WriteString(new + "\n")
	now, errRead := l.Refs(ctx)
	if err = errors.Join(err, errRead, lock.Sync(), lock.Close()); err == nil && now.Branches[branch] != old {
		err = movedError(branch)
	}
	if err == nil {
		err = os.Rename(lock.Name(), file)
	}
	if err != nil {
		os.Remove(lock.Name())
	}
	return err
}

// lockFile takes the lock that git itself takes on a ref. go-git takes another
// kind, and writes the ref in place.
func lockFile(ctx context.Context, file string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return nil, err
	}
	return backoff.Retry(ctx, func() (*os.File, error) {
		lock, err := os.OpenFile(file+".lock", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("%w: %w", ErrRejected, err)
		}
		return lock, backoff.Permanent(err)
	}, briefly()...)
}
