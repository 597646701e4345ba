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

	"github.com/sluice-ci/sluice/internal/git/internal/odb"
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
	// Loose refs first: git pack-refs writes the packed file before it removes them.
	refs := Refs{l.Branch(), map[string]string{}}
	err := fs.WalkDir(os.DirFS(l.commonDir), strings.TrimSuffix(heads, "/"), func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		hash, err := l.ref(name, 0)
		if hash != "" {
			refs.Branches[strings.TrimPrefix(name, heads)] = hash
		}
		return err
	})
	if err != nil && exists(l.commonDir, heads) {
		return Refs{}, err
	}
	packed, err := l.packedRefs(heads)
	for name, hash := range packed {
		if name = strings.TrimPrefix(name, heads); refs.Branches[name] == "" {
			refs.Branches[name] = hash
		}
	}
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
	if err := u.deliver(odb.New(l.disk), l.disk.Write); err != nil {
		return err
	}
	file := filepath.Join(l.commonDir, filepath.FromSlash(heads+branch))
	lock, err := lockFile(ctx, file)
	if err != nil {
		return err
	}
	_, err = lock.WriteString(new + "\n")
	now, errRead := l.ref(heads+branch, 0)
	if err = errors.Join(err, errRead, lock.Sync(), lock.Close()); err == nil && now != old {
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

// lockFile takes the lock that git itself takes on a ref.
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
