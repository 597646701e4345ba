// Package setup knows the root of trust: what a repository's settings must be,
// how each can be found wanting, and how it is mended. Doctor prints its
// findings, and init applies their fixes.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

// A Site is a repository on a forge, as the person at the keyboard sees it.
type Site struct {
	Forge forge.Settings
	Kind  string
	Repo  forge.Repo
	Self  policy.Person
	// Branch is the default one, or the one that the first push will make so.
	Branch string
	// Files are the default branch's, or nil while it holds no config repo.
	Files fs.FS
	// Policy is the one among Files, or nil if that is broken.
	Policy *cue.Policy

	admin, hasLedger bool
	logins           map[int64]string
}

// Open reads a site. Local is the checkout's branch.
func Open(ctx context.Context, client forge.Settings, kind string, remote *git.Remote, local string) (s *Site, err error) {
	s = &Site{Forge: client, Kind: kind, logins: map[int64]string{}}
	if s.Repo, err = client.Repo(ctx); errors.Is(err, forge.ErrNotFound) && kind == forge.GitHub {
		return nil, fmt.Errorf("reading the repository from the forge: %w\nhint: on Gitea or Forgejo, set SLUICE_FORGE=gitea", err)
	} else if err != nil {
		return nil, fmt.Errorf("reading the repository from the forge: %w", err)
	}
	if s.Self, err = client.Self(ctx); err != nil {
		return nil, fmt.Errorf("asking the forge whose token this is: %w", err)
	}
	if s.admin, err = client.Admin(ctx); err != nil {
		return nil, err
	}
	refs, err := remote.Refs(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the remote's branches: %w", err)
	}
	s.Branch, s.hasLedger = s.Repo.DefaultBranch, refs.Branches[receipts.Branch] != ""
	if len(refs.Branches) == 0 {
		s.Branch = cmp.Or(local, s.Branch)
	}
	tip := refs.Branches[s.Branch]
	if tip == "" {
		return s, nil
	}
	if err := remote.Need(ctx, tip); err != nil {
		return nil, fmt.Errorf("fetching %s: %w", s.Branch, err)
	}
	if s.Files, err = remote.Tree(tip); err != nil {
		return nil, err
	}
	s.Policy, err = cue.LoadPolicy(ctx, s.Files)
	if errors.Is(err, cue.ErrNoRepo) {
		s.Files = nil
	} else if _, broken := errors.AsType[cue.Problems](err); err != nil && !broken {
		return nil, err
	}
	return s, nil
}
