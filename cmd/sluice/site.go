package main

import (
	"context"
	"errors"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/setup"
)

var errNoForge = errors.New("this directory has no remote named origin on a forge\n" +
	"hint: create the repository on GitHub or Gitea with policy/ and jobs/ at its root, `git remote add origin URL`, and run `sluice init` again")

// site reads the repository's place on its forge.
func (r *repo) site(ctx context.Context) (*setup.Site, error) {
	address, err := r.address()
	if err != nil {
		return nil, err
	}
	src, err := r.source(ctx)
	if err != nil {
		return nil, err
	}
	settings, ok := src.Forge.(forge.Settings)
	if !ok {
		return nil, errNoForge
	}
	return setup.Open(ctx, settings, address.Kind, src.Git, r.branch())
}

// unreachable keeps only the kind of error that trying again later can mend.
func unreachable(err error) error {
	if errors.Is(err, forge.ErrUnreachable) || errors.Is(err, git.ErrUnreachable) {
		return err
	}
	return nil
}

func (r *repo) branch() string {
	if r.checkout == nil {
		return ""
	}
	return r.checkout.Branch()
}

// config evaluates the work tree as it is now.
func (r *repo) config(ctx context.Context) (*cue.Config, error) {
	tree, err := r.workTree()
	if err != nil {
		return nil, err
	}
	return cue.Load(ctx, tree)
}
