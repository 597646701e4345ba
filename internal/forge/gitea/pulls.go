package gitea

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	sdk "code.gitea.io/sdk/gitea"
	"github.com/cenkalti/backoff/v5"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/forge/rest"
)

// Pull implements forge.Pulls.
func (c *Client) Pull(ctx context.Context, number int) (forge.Pull, error) {
	p, _, err := c.api(ctx).GetPullRequest(c.owner, c.name, int64(number))
	if err != nil {
		return forge.Pull{}, err
	}
	return c.asMerged(ctx, pull(p))
}

// asMerged corrects a merged pull request's head. Gitea reports the branch as
// it is now, which anyone may have moved since; the pull request's ref stays put.
func (c *Client) asMerged(ctx context.Context, p forge.Pull) (forge.Pull, error) {
	if !p.Merged {
		return p, nil
	}
	name := fmt.Sprintf("refs/pull/%d/head", p.Number)
	refs, _, err := c.api(ctx).GetRepoRefs(c.owner, c.name, name)
	if err != nil {
		return forge.Pull{}, err
	}
	for _, ref := range refs {
		if ref != nil && ref.Ref == name && ref.Object != nil {
			p.Head = ref.Object.SHA
			return p, nil
		}
	}
	return forge.Pull{}, fmt.Errorf("%w: %s", forge.ErrNotFound, name)
}

// OpenPulls implements forge.Pulls.
func (c *Client) OpenPulls(ctx context.Context) ([]forge.Pull, error) {
	return afterPush(ctx, func() ([]forge.Pull, error) {
		return list(func(page sdk.ListOptions) ([]*sdk.PullRequest, *sdk.Response, error) {
			return c.api(ctx).ListRepoPullRequests(c.owner, c.name, sdk.ListPullRequestsOptions{State: sdk.StateOpen, ListOptions: page})
		}, func(p *sdk.PullRequest) (forge.Pull, bool) { return pull(p), true })
	})
}

// BranchPull implements forge.Pulls.
func (c *Client) BranchPull(ctx context.Context, head, base string) (forge.Pull, error) {
	p, _, err := get[sdk.PullRequest](ctx, c, "/pulls/"+url.PathEscape(base)+"/"+url.PathEscape(head))
	if errors.Is(err, forge.ErrNotFound) {
		return forge.Pull{}, nil
	} else if err != nil {
		return forge.Pull{}, err
	}
	return c.asMerged(ctx, pull(&p))
}

// CreatePull implements forge.Pulls.
func (c *Client) CreatePull(ctx context.Context, head, base, title, body string) (forge.Pull, error) {
	return afterPush(ctx, func() (forge.Pull, error) {
		p, _, err := c.api(ctx).CreatePullRequest(c.owner, c.name, sdk.CreatePullRequestOption{
			Head: head, Base: base, Title: rest.Title(title), Body: rest.Body(body),
		})
		if err != nil {
			return forge.Pull{}, err
		}
		return pull(p), nil
	})
}

// afterPush outlasts the moment for which Gitea denies knowing what was just pushed.
func afterPush[T any](ctx context.Context, call func() (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		answer, err := call()
		if errors.Is(err, forge.ErrNotFound) {
			return answer, err
		}
		return answer, backoff.Permanent(err)
	}, backoff.WithBackOff(backoff.NewConstantBackOff(400*time.Millisecond)), backoff.WithMaxTries(15))
}

// EditPull implements forge.Pulls.
func (c *Client) EditPull(ctx context.Context, number int, title, body string) error {
	_, _, err := c.api(ctx).EditPullRequest(c.owner, c.name, int64(number), sdk.EditPullRequestOption{
		Title: rest.Title(title), Body: new(rest.Body(body)),
	})
	return err
}

func pull(p *sdk.PullRequest) forge.Pull {
	out := forge.Pull{
		Number: int(p.Index), URL: p.HTMLURL, Title: p.Title, Body: p.Body, Author: person(p.Poster),
		Open: p.State == sdk.StateOpen, Fork: true, MergeBase: p.MergeBase,
	}
	if p.Base != nil && p.Head != nil {
		// The head's Ref stops being a branch's name once the branch is deleted.
		out.Base, out.Branch, out.Head = p.Base.Ref, p.Head.Name, p.Head.Sha
		out.Fork = p.Head.RepoID != p.Base.RepoID
	}
	if p.HasMerged && p.MergedCommitID != nil {
		out.Merged, out.MergeCommit = true, *p.MergedCommitID
		out.MergedAt, out.MergedBy = utc(p.Merged), person(p.MergedBy)
	}
	return out
}
