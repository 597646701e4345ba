package github

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice-ci/sluice/internal/forge"
)

// adminRole is the id of the built-in role of a repository's administrators.
const adminRole = 5

// The library fails on any kind of rule that is newer than itself, hence these types.
type (
	ruleset struct {
		ID          int64  `json:"id,omitempty"`
		Name        string `json:"name"`
		Target      string `json:"target"`
		Enforcement string `json:"enforcement"`
		// Bypass is nil where the token may not see it.
		Bypass     []actor `json:"bypass_actors"`
		Conditions struct {
			Refs struct {
				Include []string `json:"include"`
				Exclude []string `json:"exclude"`
			} `json:"ref_name"`
		} `json:"conditions"`
		Rules []rule `json:"rules"`
	}
	actor struct {
		ID   int64  `json:"actor_id"`
		Type string `json:"actor_type"`
		Mode string `json:"bypass_mode"`
	}
	rule struct {
		Type       string          `json:"type"`
		Parameters json.RawMessage `json:"parameters,omitempty"`
		Ruleset    int64           `json:"ruleset_id,omitempty"`
	}
	reviewRule struct {
		Reviews    int  `json:"required_approving_review_count"`
		Dismiss    bool `json:"dismiss_stale_reviews_on_push"`
		CodeOwners bool `json:"require_code_owner_review"`
		LastPush   bool `json:"require_last_push_approval"`
		Threads    bool `json:"required_review_thread_resolution"`
	}
)

func listAll[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	return list(func(o gh.ListOptions) (page []T, resp *gh.Response, err error) {
		resp, err = c.send(ctx, http.MethodGet, fmt.Sprintf("%spage=%d&per_page=%d", path, o.Page, o.PerPage), nil, &page)
		return page, resp, err
	}, func(entry T) (T, bool) { return entry, true })
}

func (c *Client) ruleset(ctx context.Context, id int64) (set ruleset, err error) {
	_, err = c.send(ctx, http.MethodGet, fmt.Sprint("/rulesets/", id), nil, &set)
	return set, err
}

// Rules implements forge.Protections, for rulesets and classic protection alike.
func (c *Client) Rules(ctx context.Context, branch string) ([]forge.Rule, error) {
	active, err := listAll[rule](ctx, c, "/rules/branches/"+url.PathEscape(branch)+"?")
	if errors.Is(err, forge.ErrForbidden) && strings.Contains(err.Error(), "Upgrade to GitHub") {
		return nil, forge.ErrUnsupported
	} else if err != nil {
		return nil, err
	}
	var rules []forge.Rule
	sets := map[int64]ruleset{}
	for _, a := range active {
		r := forge.Rule{NoForcePush: a.Type == "non_fast_forward", NoDeletion: a.Type == "deletion", PullsOnly: a.Type == "pull_request"}
		if r.PullsOnly {
			var review reviewRule
			if err := json.Unmarshal(a.Parameters, &review); err != nil {
				return nil, fmt.Errorf("reading ruleset %d: %w", a.Ruleset, err)
			}
			r.Reviews, r.FreshReviews, r.CodeOwners = review.Reviews, review.Dismiss, review.CodeOwners
		} else if !r.NoForcePush && !r.NoDeletion {
			continue
		}
		if sets[a.Ruleset].ID == 0 {
			if sets[a.Ruleset], err = c.ruleset(ctx, a.Ruleset); err != nil {
				return nil, err
			}
		}
		r.ExemptHidden = sets[a.Ruleset].Bypass == nil
		for _, who := range sets[a.Ruleset].Bypass {
			// A right to bypass in pull requests allows neither a force-push nor a deletion.
			if r.PullsOnly || who.Mode != "pull_request" {
				r.Exempt = append(r.Exempt, who.String())
			}
		}
		rules = append(rules, r)
	}
	classic, err := c.classicRules(ctx, branch)
	return append(rules, classic...), err
}

func (a actor) String() string {
	if a.Type == "OrganizationAdmin" || a.Type == "RepositoryRole" && a.ID == adminRole {
		return forge.Admins
	}
	return fmt.Sprintf("%s %d", a.Type, a.ID)
}

func (c *Client) classicRules(ctx context.Context, branch string) ([]forge.Rule, error) {
	var p gh.Protection
	if _, err := c.send(ctx, http.MethodGet, "/branches/"+url.PathEscape(branch)+"/protection", nil, &p); errors.Is(err, forge.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	rules := []forge.Rule{{
		NoForcePush: p.AllowForcePushes != nil && !p.AllowForcePushes.Enabled,
		NoDeletion:  p.AllowDeletions != nil && !p.AllowDeletions.Enabled,
	}}
	if review := p.RequiredPullRequestReviews; review != nil {
		r := forge.Rule{PullsOnly: true, Reviews: review.RequiredApprovingReviewCount, FreshReviews: review.DismissStaleReviews, CodeOwners: review.RequireCodeOwnerReviews}
		if p.EnforceAdmins == nil || !p.EnforceAdmins.Enabled {
			r.Exempt = append(r.Exempt, forge.Admins)
		}
		if allowed := review.BypassPullRequestAllowances; allowed != nil {
			for _, user := range allowed.Users {
				r.Exempt = append(r.Exempt, user.GetLogin())
			}
			if len(allowed.Teams)+len(allowed.Apps) > 0 {
				r.Exempt = append(r.Exempt, "some teams or apps")
			}
		}
		rules = append(rules, r)
	}
	return rules, nil
}

// KeepHistory implements forge.Protections.
func (c *Client) KeepHistory(ctx context.Context, branch string) error {
	return c.putRuleset(ctx, "Sluice: history of "+branch, branch, []actor{}, rule{Type: "deletion"}, rule{Type: "non_fast_forward"})
}

// RequireReviews implements forge.Protections. CODEOWNERS names the approvers.
func (c *Client) RequireReviews(ctx context.Context, branch string, reviews int, _ []string) error {
	const most = 10 // that GitHub takes
	parameters, err := json.Marshal(reviewRule{Reviews: min(reviews, most), Dismiss: true, CodeOwners: true, LastPush: reviews > 0})
	if err != nil {
		return err
	}
	bypass := []actor{}
	if reviews == 0 { // A lone code owner cannot approve their own change.
		bypass = append(bypass, actor{adminRole, "RepositoryRole", "always"})
	}
	return c.putRuleset(ctx, "Sluice: reviews of "+branch, branch, bypass, rule{Type: "pull_request", Parameters: parameters})
}

// putRuleset writes one of our own, and keeps the rules that a person added to it.
func (c *Client) putRuleset(ctx context.Context, name, branch string, bypass []actor, rules ...rule) error {
	sets, err := listAll[ruleset](ctx, c, "/rulesets?includes_parents=false&")
	if err != nil {
		return err
	}
	method, path := http.MethodPost, "/rulesets"
	if i := slices.IndexFunc(sets, func(s ruleset) bool { return s.Name == name }); i >= 0 {
		old, err := c.ruleset(ctx, sets[i].ID)
		if err != nil {
			return err
		}
		for _, kept := range old.Rules {
			if !slices.ContainsFunc(rules, func(r rule) bool { return r.Type == kept.Type }) {
				rules = append(rules, kept)
			}
		}
		method, path = http.MethodPut, fmt.Sprint("/rulesets/", old.ID)
	}
	set := ruleset{Name: name, Target: "branch", Enforcement: "active", Bypass: bypass, Rules: rules}
	set.Conditions.Refs.Include, set.Conditions.Refs.Exclude = []string{"refs/heads/" + branch}, []string{}
	_, err = c.send(ctx, method, path, set, nil)
	return err
}
