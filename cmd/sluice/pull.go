package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/proposal"
)

// A pullRequest is a person's change to the default branch, made without a work tree.
type pullRequest struct {
	author, title, body string
	// branch is created from the default branch's tip, unless the remote has it.
	branch string
	files  map[string]git.Change
}

func (p pullRequest) open(ctx context.Context, world *runner.World) (forge.Pull, error) {
	old := world.Refs.Branches[p.branch]
	parent := cmp.Or(old, world.Tip)
	if err := world.Git.Need(ctx, parent); err != nil {
		return forge.Pull{}, err
	}
	commit, err := world.Git.Write(git.NewCommit{Parent: parent, Changes: p.files, Message: p.title,
		Author: p.author, Email: p.author + "@users.sluice.invalid", Time: world.Clock.Now()})
	if err != nil {
		return forge.Pull{}, err
	}
	request := proposal.Request{Branch: p.branch, Base: world.Repo.DefaultBranch, Old: old, Head: commit, Title: p.title, Body: p.body}
	pull, opened, err := request.Send(ctx, world.Git, world.Forge)
	switch {
	case errors.Is(err, git.ErrDenied):
		return pull, fmt.Errorf("%w\nhint: set SLUICE_TOKEN to a token of yours that can push and open pull requests", err)
	case errors.Is(err, proposal.ErrNotOpened):
		return pull, fmt.Errorf("%w\nhint: open it on the forge", err)
	case err == nil && !opened && old != "":
		err = world.Forge.CreateComment(ctx, pull.Number, p.body)
	}
	return pull, err
}
