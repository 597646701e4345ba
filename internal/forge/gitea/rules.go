package gitea

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	sdk "code.gitea.io/sdk/gitea"
	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice-ci/sluice/internal/forge"
)

type protection struct {
	sdk.BranchProtection
	ForcePush   bool `json:"enable_force_push"`
	IgnoreStale bool `json:"ignore_stale_approvals"`
}

// protection returns the one that applies to a branch, which is the first that
// matches, or nil.
func (c *Client) protection(ctx context.Context, branch string) (*protection, error) {
	all, _, err := get[[]protection](ctx, c, "/branch_protections")
	for _, p := range all {
		if match, _ := doublestar.Match(p.RuleName, branch); match || strings.EqualFold(p.RuleName, branch) {
			return &p, nil
		}
	}
	return nil, err
}

// Rules implements forge.Protections. Each part of a protection has its own exemptions.
func (c *Client) Rules(ctx context.Context, branch string) ([]forge.Rule, error) {
	p, err := c.protection(ctx, branch)
	if p == nil {
		return nil, err
	}
	pushes := forge.Rule{PullsOnly: !p.EnablePush || p.EnablePushWhitelist}
	if p.EnablePush {
		pushes.Exempt = members(p.PushWhitelistUsernames, p.PushWhitelistTeams)
		if p.PushWhitelistDeployKeys {
			pushes.Exempt = append(pushes.Exempt, "deploy keys")
		}
	}
	if p.UnprotectedFilePatterns != "" {
		pushes.Exempt = append(pushes.Exempt, "whoever changes only "+p.UnprotectedFilePatterns)
	}
	reviews := forge.Rule{Reviews: int(p.RequiredApprovals), FreshReviews: p.DismissStaleApprovals || p.IgnoreStale}
	if p.EnableApprovalsWhitelist {
		reviews.Reviewers = members(p.ApprovalsWhitelistUsernames, p.ApprovalsWhitelistTeams)
	}
	if p.EnableMergeWhitelist {
		reviews.Mergers = members(p.MergeWhitelistUsernames, p.MergeWhitelistTeams)
	}
	if !p.BlockAdminMergeOverride {
		reviews.Exempt = []string{forge.Admins}
	}
	return []forge.Rule{{NoForcePush: !p.ForcePush || !p.EnablePush, NoDeletion: true}, pushes, reviews}, nil
}

func members(users, teams []string) []string {
	all := append([]string{}, users...)
	for _, team := range teams {
		all = append(all, "team "+team)
	}
	return all
}

// KeepHistory implements forge.Protections.
func (c *Client) KeepHistory(ctx context.Context, branch string) error {
	return c.protect(ctx, branch, func(protection) fields { return fields{"enable_force_push": false} })
}

// RequireReviews implements forge.Protections. It loosens nothing.
func (c *Client) RequireReviews(ctx context.Context, branch string, reviews int, approvers []string) error {
	none := []string{}
	return c.protect(ctx, branch, func(old protection) fields {
		pushes := reviews == 0 && old.EnablePush
		return fields{
			"enable_push": pushes, "enable_push_whitelist": pushes, "push_whitelist_usernames": approvers, "push_whitelist_teams": none,
			"push_whitelist_deploy_keys": false, "unprotected_file_patterns": "",
			"enable_merge_whitelist": true, "merge_whitelist_usernames": approvers, "merge_whitelist_teams": none,
			"enable_approvals_whitelist": true, "approvals_whitelist_username": approvers, "approvals_whitelist_teams": none,
			"required_approvals": max(int64(reviews), old.RequiredApprovals), "dismiss_stale_approvals": true,
			"block_on_rejected_reviews": true, "block_admin_merge_override": reviews > 0 || old.BlockAdminMergeOverride,
		}
	})
}

// protect changes a branch's protection, which at first lets every writer push.
func (c *Client) protect(ctx context.Context, branch string, change func(old protection) fields) error {
	p, err := c.protection(ctx, branch)
	switch {
	case err != nil:
		return err
	case p == nil:
		p = &protection{BranchProtection: sdk.BranchProtection{RuleName: branch, EnablePush: true}}
		if err := c.send(ctx, http.MethodPost, "/branch_protections", fields{"rule_name": branch, "enable_push": true}); err != nil {
			return err
		}
	case !strings.EqualFold(p.RuleName, branch):
		return fmt.Errorf("the rule %q covers %s and other branches too\nhint: change that rule, or put one for %[2]s alone above it", p.RuleName, branch)
	}
	return c.send(ctx, http.MethodPatch, "/branch_protections/"+url.PathEscape(p.RuleName), change(*p))
}
