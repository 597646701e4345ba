package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/forge/rest"
	"github.com/sluice-ci/sluice/policy"
)

// MergedPulls implements forge.History.
func (c *Client) MergedPulls(ctx context.Context, commit string) ([]forge.Pull, error) {
	numbers, err := list(func(page gh.ListOptions) ([]*gh.PullRequest, *gh.Response, error) {
		return c.api().PullRequests.ListPullRequestsWithCommit(ctx, c.owner, c.name, url.PathEscape(commit), &page)
	}, func(p *gh.PullRequest) (int, bool) { return p.GetNumber(), !p.GetMergedAt().IsZero() })
	if err != nil {
		return nil, err
	}
	var merged []forge.Pull
	for _, number := range numbers {
		p, err := c.Pull(ctx, number) // a list does not say who merged
		if err != nil {
			return nil, err
		}
		if p.Merged {
			merged = append(merged, p)
		}
	}
	return merged, nil
}

// Reviews implements forge.History.
func (c *Client) Reviews(ctx context.Context, pull int) ([]policy.Review, error) {
	verdicts := map[string]policy.Verdict{
		"APPROVED": policy.Approved, "CHANGES_REQUESTED": policy.Objected, "DISMISSED": policy.Dismissed,
	}
	reviews, err := list(func(page gh.ListOptions) ([]*gh.PullRequestReview, *gh.Response, error) {
		return c.api().PullRequests.ListReviews(ctx, c.owner, c.name, pull, &page)
	}, func(r *gh.PullRequestReview) (policy.Review, bool) {
		verdict, decisive := verdicts[r.GetState()]
		return policy.Review{By: person(r.GetUser()), Verdict: verdict, At: r.GetSubmittedAt().UTC(), Commit: r.GetCommitID()}, decisive
	})
	// A review is listed by when it was begun, and counts from when it was submitted.
	slices.SortStableFunc(reviews, func(a, b policy.Review) int { return a.At.Compare(b.At) })
	return reviews, err
}

// LastForcePush implements forge.History.
func (c *Client) LastForcePush(ctx context.Context, pull int) (time.Time, error) {
	times, err := list(func(page gh.ListOptions) ([]*gh.Timeline, *gh.Response, error) {
		return c.api().Issues.ListIssueTimeline(ctx, c.owner, c.name, pull, &page)
	}, func(e *gh.Timeline) (time.Time, bool) {
		return e.GetCreatedAt().UTC(), e.GetEvent() == "head_ref_force_pushed"
	})
	if len(times) == 0 {
		return time.Time{}, err
	}
	return slices.MaxFunc(times, time.Time.Compare), nil
}

// Updates implements forge.History.
func (c *Client) Updates(ctx context.Context, branch string, enough func(forge.Update) bool) ([]forge.Update, error) {
	return c.activity(ctx, branch, "", enough)
}

// Rewrites implements forge.History. They come newest first.
func (c *Client) Rewrites(ctx context.Context, branch string) ([]forge.Update, error) {
	var all []forge.Update
	for _, kind := range []string{"force_push", "branch_deletion"} {
		updates, err := c.activity(ctx, branch, kind, func(forge.Update) bool { return false })
		if err != nil {
			return nil, err
		}
		all = append(all, updates...)
	}
	slices.SortStableFunc(all, func(a, b forge.Update) int { return b.At.Compare(a.At) })
	return all, nil
}

// activity reads a branch's record, which go-github v62 has no call for.
func (c *Client) activity(ctx context.Context, branch, kind string, enough func(forge.Update) bool) ([]forge.Update, error) {
	ref := "refs/heads/" + branch
	query := url.Values{"ref": {ref}, "direction": {"desc"}, "per_page": {strconv.Itoa(pageSize)}}
	if kind != "" {
		query.Set("activity_type", kind)
	}
	return rest.Pages(func(int) ([]forge.Update, bool, error) {
		api := c.api()
		req, err := api.NewRequest(http.MethodGet, fmt.Sprintf("repos/%s/%s/activity?%s", c.owner, c.name, query.Encode()), nil)
		if err != nil {
			return nil, false, err
		}
		var entries []struct {
			ID                 int64
			Before, After, Ref string
			Timestamp          time.Time
			Kind               string `json:"activity_type"`
			Actor              *gh.User
		}
		resp, err := api.Do(ctx, req, &entries)
		if err != nil {
			return nil, false, err
		}
		var updates []forge.Update
		for _, e := range entries {
			if e.Ref != ref {
				continue
			}
			u := forge.Update{
				ID: e.ID, Before: e.Before, After: e.After, At: e.Timestamp.UTC(), By: person(e.Actor),
				Merge: e.Kind == "pr_merge" || e.Kind == "merge_queue_merge",
			}
			if updates = append(updates, u); enough(u) {
				return updates, false, nil
			}
		}
		if hasNext(resp) && resp.After == "" {
			return nil, false, errors.New("the forge's record of the branch has a next page but no cursor for it")
		}
		query.Set("after", resp.After)
		return updates, hasNext(resp), nil
	})
}
