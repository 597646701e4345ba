package gitea

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/policy"
)

// MergedPulls implements forge.History. Gitea links a pull request only to the
// last commit that its merge made.
func (c *Client) MergedPulls(ctx context.Context, commit string) ([]forge.Pull, error) {
	found, _, err := c.api(ctx).GetCommitPullRequest(c.owner, c.name, commit)
	switch {
	case errors.Is(err, forge.ErrNotFound):
		return nil, nil // its only way to say "none", which allows nothing
	case err != nil:
		return nil, err
	case found == nil:
		return nil, fmt.Errorf("the forge could not describe the pull request of commit %s", commit)
	}
	p, err := c.asMerged(ctx, pull(found))
	if err != nil || !p.Merged {
		return nil, err
	}
	return []forge.Pull{p}, nil
}

// Reviews implements forge.History. A review that its author has since replaced
// comes as dismissed.
func (c *Client) Reviews(ctx context.Context, pull int) ([]policy.Review, error) {
	verdicts := map[sdk.ReviewStateType]policy.Verdict{
		sdk.ReviewStateApproved: policy.Approved, sdk.ReviewStateRequestChanges: policy.Objected,
	}
	return list(func(page sdk.ListOptions) ([]*sdk.PullReview, *sdk.Response, error) {
		return c.api(ctx).ListPullReviews(c.owner, c.name, int64(pull), sdk.ListPullReviewsOptions{ListOptions: page})
	}, func(r *sdk.PullReview) (policy.Review, bool) {
		verdict, decisive := verdicts[r.State]
		if r.Dismissed {
			verdict = policy.Dismissed
		}
		return policy.Review{By: person(r.Reviewer), Verdict: verdict, At: r.Submitted.UTC(), Commit: r.CommitID}, decisive
	})
}

// LastForcePush implements forge.History.
func (c *Client) LastForcePush(ctx context.Context, pull int) (time.Time, error) {
	// Asked for no page, Gitea sends the whole timeline. Its pages have gaps and
	// no true count, so that their end could not be told.
	events, _, err := get[[]struct {
		Type, Body string
		At         time.Time `json:"created_at"`
	}](ctx, c, fmt.Sprintf("/issues/%d/timeline", pull))
	if err != nil {
		return time.Time{}, err
	}
	var last time.Time
	for _, e := range events {
		if e.Type != "pull_push" {
			continue
		}
		var push struct {
			Forced bool `json:"is_force_push"`
		}
		if err := json.Unmarshal([]byte(e.Body), &push); err != nil {
			return time.Time{}, fmt.Errorf("read a push to pull request #%d: %w", pull, err)
		}
		if push.Forced && e.At.After(last) {
			last = e.At.UTC()
		}
	}
	return last, nil
}

// Updates implements forge.History: Gitea keeps no such record.
func (c *Client) Updates(context.Context, string, func(forge.Update) bool) ([]forge.Update, error) {
	return nil, forge.ErrUnsupported
}

// Rewrites implements forge.History: Gitea keeps no such record.
func (c *Client) Rewrites(context.Context, string) ([]forge.Update, error) {
	return nil, forge.ErrUnsupported
}
