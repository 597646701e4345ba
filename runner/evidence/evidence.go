// Package evidence finds out how a file reached the default branch: which pull
// request brought it, and who reviewed and merged that. Package policy judges
// the people.
package evidence

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/policy"
)

// A Source is where the facts come from.
type Source struct {
	Forge forge.History
	Repo  forge.Repo
	Git   *git.Remote
	// Tip is the default branch's commit.
	Tip string
	// Attachments, if set, is the directory that reviewers read beside the file.
	Attachments string
	// Wait is the longest wait for GitHub to tell of a merge that just happened.
	Wait time.Duration
}

// A Refusal says that no merged pull request is known to have brought the file.
// Its text is the cause, and stays the same while the facts do.
type Refusal struct {
	Cause string
	// Pending says that the forge may yet show a merge.
	Pending bool
}

func (r *Refusal) Error() string { return r.Cause }

func refuse(format string, args ...any) error {
	return &Refusal{Cause: fmt.Sprintf(format, args...)}
}

func pushedDirectly() error {
	return refuse("it was pushed directly, not merged through a pull request")
}

// A landing is a pull request with the branch's tips on either side of its merge.
type landing struct {
	pull          forge.Pull
	before, after string
}

// Gather returns the merge that brought the file at path in src.Tip. The error is
// a *Refusal if there is none; any other means that Gather could not tell.
func Gather(ctx context.Context, src Source, path string) (policy.Merge, error) {
	if src.Repo.ManualMerge {
		return policy.Merge{}, refuse("the repository allows or detects manual merges, or does not say, so a push could pass for a merge; turn both off in its pull request settings")
	}
	t, err := follow(ctx, src, path)
	if err != nil {
		return policy.Merge{}, fmt.Errorf("read the history of %s: %w", path, err)
	}
	found, err := t.awaitRecord(ctx)
	if errors.Is(err, forge.ErrUnsupported) {
		found, err = t.withoutRecord(ctx)
	}
	if err != nil {
		return policy.Merge{}, err
	}
	pull := found.pull
	if pull.MergedAt.IsZero() {
		return policy.Merge{}, fmt.Errorf("the forge does not say when pull request #%d was merged", pull.Number)
	}
	merge := policy.Merge{Pull: pull.Number, Before: found.before, After: found.after, MergedAt: pull.MergedAt, MergedBy: pull.MergedBy}
	if merge.Attachments, err = t.hashAt(pull.Head, src.Attachments); err != nil {
		return policy.Merge{}, fmt.Errorf("read the files of pull request #%d: %w", pull.Number, err)
	}
	if merge.Reviews, err = t.reviews(ctx, pull.Number, merge.Attachments); err != nil {
		return policy.Merge{}, fmt.Errorf("read the reviews of pull request #%d: %w", pull.Number, err)
	}
	if merge.ForcePushedAt, err = src.Forge.LastForcePush(ctx, pull.Number); err != nil {
		return policy.Merge{}, fmt.Errorf("read the pushes to pull request #%d: %w", pull.Number, err)
	}
	return merge, nil
}

func (t *trail) reviews(ctx context.Context, pull int, attachments string) ([]policy.Review, error) {
	reviews, err := t.Forge.Reviews(ctx, pull)
	if err != nil {
		return nil, err
	}
	same := map[string]bool{"": false}
	for i, review := range reviews {
		if _, known := same[review.Commit]; !known {
			// A force-push may have taken the commit away, and on Gitea any reader may
			// review what is no commit. Such a review shows nothing, and blocks nothing.
			same[review.Commit], err = t.shows(ctx, review.Commit, attachments)
			if errors.Is(err, git.ErrUnreachable) || errors.Is(err, git.ErrDenied) || err != nil && ctx.Err() != nil {
				return nil, err
			}
		}
		reviews[i].SameBytes = same[review.Commit]
	}
	return reviews, nil
}

// shows reports whether a reviewer of commit had the same file and the same attachments to read.
func (t *trail) shows(ctx context.Context, commit, attachments string) (bool, error) {
	if holds, err := t.holds(ctx, commit); !holds || err != nil {
		return false, err
	}
	seen, err := t.hashAt(commit, t.Attachments)
	return err == nil && seen == attachments, err
}
