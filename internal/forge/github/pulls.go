package github

import (
	"context"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/forge/rest"
)

// Pull implements forge.Pulls.
func (c *Client) Pull(ctx context.Context, number int) (forge.Pull, error) {
	p, _, err := c.api().PullRequests.Get(ctx, c.owner, c.name, number)
	if err != nil {
		return forge.Pull{}, err
	}
	return pull(p), nil
}

// OpenPulls implements forge.Pulls.
func (c *Client) OpenPulls(ctx context.Context) ([]forge.Pull, error) {
	return list(func(page gh.ListOptions) ([]*gh.PullRequest, *gh.Response, error) {
		return c.api().PullRequests.List(ctx, c.owner, c.name, &gh.PullRequestListOptions{State: "open", ListOptions: page})
	}, func(p *gh.PullRequest) (forge.Pull, bool) { return pull(p), true })
}

// BranchPull implements forge.Pulls.
func (c *Client) BranchPull(ctx context.Context, head, base string) (forge.Pull, error) {
	found, _, err := c.api().PullRequests.List(ctx, c.owner, c.name, &gh.PullRequestListOptions{State: "all", Head: c.owner + ":" + head, Base: base})
	if err != nil || len(found) == 0 {
		return forge.Pull{}, err
	}
	return c.Pull(ctx, found[0].GetNumber()) // A list does not say whether it was merged.
}

// CreatePull implements forge.Pulls.
func (c *Client) CreatePull(ctx context.Context, head, base, title, body string) (forge.Pull, error) {
	p, _, err := c.api().PullRequests.Create(ctx, c.owner, c.name, &gh.NewPullRequest{
		Head: &head, Base: &base, Title: new(rest.Title(title)), Body: new(rest.Body(body)),
	})
	if err != nil {
		return forge.Pull{}, err
	}
	return pull(p), nil
}

// EditPull implements forge.Pulls.
func (c *Client) EditPull(ctx context.Context, number int, title, body string) error {
	_, _, err := c.api().PullRequests.Edit(ctx, c.owner, c.name, number, &gh.PullRequest{
		Title: new(rest.Title(title)), Body: new(rest.Body(body)),
	})
	return err
}

func pull(p *gh.PullRequest) forge.Pull {
	out := forge.Pull{
		Number: p.GetNumber(), URL: p.GetHTMLURL(), Title: p.GetTitle(), Body: p.GetBody(),
		Author: person(p.GetUser()), Open: p.GetState() == "open",
		Base: p.GetBase().GetRef(), Branch: p.GetHead().GetRef(), Head: p.GetHead().GetSHA(),
		Fork: p.GetHead().GetRepo() == nil || p.GetHead().GetRepo().GetID() != p.GetBase().GetRepo().GetID(),
	}
	// Until then, merge_commit_sha names a trial merge.
	if p.GetMerged() {
		out.Merged, out.MergeCommit = true, p.GetMergeCommitSHA()
		out.MergedAt, out.MergedBy = p.GetMergedAt().UTC(), person(p.GetMergedBy())
	}
	return out
}
