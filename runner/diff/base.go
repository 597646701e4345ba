package diff

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/sluice-ci/sluice/internal/git"
)

// A Base is the commit that the work tree is compared with.
type Base struct {
	Ref    string `json:"ref"`
	Commit string `json:"commit"`

	tree fs.FS
}

// FindBase resolves ref in the checkout, and else fetches that branch or commit
// from remote, which may be nil.
func FindBase(ctx context.Context, checkout *git.Checkout, remote *git.Remote, ref string) (Base, error) {
	commit, err := checkout.Resolve(ref)
	if errors.Is(err, git.ErrUnknownRevision) || errors.Is(err, git.ErrMissing) {
		commit, err = findRemote(ctx, remote, ref)
	}
	store := checkout.Store()
	if err == nil && remote != nil {
		store, err = remote.Store, remote.Need(ctx, commit)
	}
	if errors.Is(err, git.ErrUnknownRevision) || errors.Is(err, git.ErrMissing) {
		return Base{}, fmt.Errorf("--base %q is neither a revision here, nor a branch or a commit of the remote\nhint: name a branch, as in --base main, or a whole commit hash", ref)
	} else if err != nil {
		return Base{}, fmt.Errorf("finding the base %q: %w", ref, err)
	}
	tree, err := store.Tree(commit)
	return Base{Ref: ref, Commit: commit, tree: tree}, err
}

func findRemote(ctx context.Context, remote *git.Remote, ref string) (string, error) {
	if remote == nil {
		return "", git.ErrUnknownRevision
	}
	if hash := strings.ToLower(ref); len(hash) == 40 && strings.Trim(hash, "0123456789abcdef") == "" {
		return hash, nil
	}
	refs, err := remote.Refs(ctx)
	if err != nil {
		return "", err
	}
	for _, prefix := range []string{"origin/", "refs/heads/", "refs/remotes/origin/", ""} {
		if branch, ok := strings.CutPrefix(ref, prefix); ok && refs.Branches[branch] != "" {
			return refs.Branches[branch], nil
		}
	}
	return "", git.ErrUnknownRevision
}
