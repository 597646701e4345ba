package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/runner"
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
	if err == nil {
		err = world.Git.Push(ctx, p.branch, old, commit)
	}
	if errors.Is(err, git.ErrDenied) {
		err = fmt.Errorf("%w\nhint: set SLUICE_TOKEN to a token of yours that can push and open pull requests", err)
	}
	if err != nil {
		return forge.Pull{}, fmt.Errorf("pushing branch %s: %w", p.branch, err)
	}
	if old != "" {
		pulls, err := world.Forge.OpenPulls(ctx)
		if err != nil {
			return forge.Pull{}, err
		}
		for _, pull := range pulls {
			if pull.Branch == p.branch && !pull.Fork && pull.Base == world.Repo.DefaultBranch {
				return pull, world.Forge.CreateComment(ctx, pull.Number, p.body)
			}
		}
	}
	pull, err := world.Forge.CreatePull(ctx, p.branch, world.Repo.DefaultBranch, p.title, p.body)
	if err != nil {
		return pull, fmt.Errorf("branch %s is pushed, but its pull request was not opened: %w\nhint: open it on the forge", p.branch, err)
	}
	return pull, nil
}
