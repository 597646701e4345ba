package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/receipts"
)

const upgrade = "move to a plan that has them, or accept that whoever can push is trusted"

func (s Subject) protections(ctx context.Context) []Finding {
	site := s.Site
	read := func(branch string) ([]forge.Rule, error) {
		if !site.admin {
			return nil, errNotAdmin
		}
		return site.Forge.Rules(ctx, branch)
	}
	rules, err := read(site.Branch)
	if errors.Is(err, forge.ErrUnsupported) {
		return []Finding{Fail("branch protection", "this plan has no protected branches for a private repository, so whoever can push can change the policy or rewind the ledger", upgrade)}
	}
	var findings []Finding
	if err != nil {
		findings = append(findings, Unchecked("default branch", err))
	} else {
		findings = append(site.history("default branch", site.Branch, rules), s.reviews(ctx, rules)...)
	}
	if site.Kind == forge.GitHub { // Gitea's owners are only asked to review.
		findings = append(findings, s.owners(ctx))
	}
	if rules, err = read(receipts.Branch); err != nil {
		return append(findings, Unchecked("ledger", err))
	}
	findings = append(findings, site.history("ledger", receipts.Branch, rules)...)
	if slices.ContainsFunc(rules, func(r forge.Rule) bool { return r.PullsOnly && len(r.Exempt) == 0 && !r.ExemptHidden }) {
		findings = append(findings, Fail("ledger: writing", "a rule lets nobody push to "+receipts.Branch+", so no run can be recorded", "take that branch out of the rule"))
	}
	return findings
}

// A demand is something that a rule must do.
type demand struct {
	check string
	// met and unmet are the finding's words.
	met, unmet string
	by         func(forge.Rule) bool
	// excused may be exempt from the rule.
	excused []string
}

func (d demand) judge(rules []forge.Rule, fix *Fix) Finding {
	finding := fixable(d.check, d.unmet, fix)
	for _, r := range rules {
		strangers := slices.DeleteFunc(slices.Clone(r.Exempt), func(who string) bool { return among(d.excused, who) })
		switch {
		case !d.by(r):
		case r.ExemptHidden:
			if finding.Status == Fault {
				finding = Unchecked(d.check, errors.New("this token may not see who can bypass the rule"))
			}
		case len(strangers) > 0:
			finding = fixable(d.check, "the rule does not bind "+strings.Join(strangers, ", "), fix)
		default:
			return Pass(d.check, d.met)
		}
	}
	return finding
}

func among(logins []string, who string) bool {
	return slices.ContainsFunc(logins, func(login string) bool { return strings.EqualFold(login, who) })
}

func (s *Site) history(role, branch string, rules []forge.Rule) []Finding {
	fix := &Fix{"forbid force-pushing and deleting " + branch, func(ctx context.Context) error { return s.Forge.KeepHistory(ctx, branch) }}
	return []Finding{
		demand{check: role + ": force-push", met: branch + " cannot be force-pushed", unmet: branch + " can be force-pushed",
			by: func(r forge.Rule) bool { return r.NoForcePush }}.judge(rules, fix),
		demand{check: role + ": deletion", met: branch + " cannot be deleted", unmet: branch + " can be deleted",
			by: func(r forge.Rule) bool { return r.NoDeletion }}.judge(rules, fix),
	}
}

// trusted is the policy that the settings answer to. Once the default branch has
// one, no checkout of another can bring its approvers into the forge's lists.
func (s Subject) trusted() (*cue.Policy, error) {
	p := s.Config.Policy
	if s.Site.Files != nil {
		p = s.Site.Policy
	}
	switch {
	case p == nil:
		return nil, errors.New("the policy on the default branch is broken\nhint: `sluice check` says why")
	case len(p.Approvers) == 0:
		return nil, fmt.Errorf("the policy on %s has no approvers\nhint: push one that has, and run `sluice init` again", s.Site.Branch)
	}
	return p, nil
}

// reviews checks that a change of policy takes as many people as a grant: its
// author, and one review for each of the rest.
func (s Subject) reviews(ctx context.Context, rules []forge.Rule) []Finding {
	const role = "default branch: "
	site, branch := s.Site, s.Site.Branch
	p, err := s.trusted()
	var approvers []string
	if err == nil {
		approvers, err = site.Logins(ctx, p)
	}
	if err != nil {
		return []Finding{Unchecked(role+"reviews", err)}
	}
	count := p.Quorum - 1
	if count > 0 && site.Files == nil {
		return []Finding{Fail(role+"reviews", "they are not required yet, since that would block the first push", "push the config repo to "+branch+", and run `sluice init` again")}
	}

	fix := &Fix{Apply: func(ctx context.Context) error { return site.Forge.RequireReviews(ctx, branch, count, approvers) }}
	who, pulls := strings.Join(approvers, ", "), branch+" changes only by pull request"
	var excused []string
	if count > 0 {
		fix.Words = fmt.Sprintf("let %s change only by a pull request with %s, and the policy and workflows only with the approvers' (%s)", branch, text.Count(count, "approval"), who)
	} else {
		// With a quorum of one, an approver who pushes is as many people as a grant takes.
		excused, pulls = append([]string{forge.Admins}, approvers...), pulls+", or by an approver or administrator"
		fix.Words = fmt.Sprintf("let only %s push to %s or merge into it", who, branch)
		if site.Kind == forge.GitHub {
			fix.Words = fmt.Sprintf("let only administrators push to %s, and others change the policy and workflows only with the approval of %s", branch, who)
		}
	}
	listed := func(logins []string) bool {
		return len(logins) == len(approvers) && !slices.ContainsFunc(logins, func(l string) bool { return !among(approvers, l) })
	}
	demands := []demand{
		{role + "direct push", pulls, "whoever can write can push to " + branch, func(r forge.Rule) bool { return r.PullsOnly }, excused},
		{role + "approvers", "a change of policy takes an approver", "who may approve or merge a change of policy is not tied to the approvers, " + who,
			func(r forge.Rule) bool {
				return r.CodeOwners || r.Reviews > 0 && listed(r.Reviewers) || count == 0 && listed(r.Mergers)
			}, excused},
	}
	if count > 0 || site.Kind == forge.GitHub {
		demands = append(demands, demand{role + "stale reviews", "a push voids earlier approvals", "an approval survives a later push", func(r forge.Rule) bool { return r.FreshReviews }, excused})
	}
	if count > 0 {
		needs := text.Count(count, "approval")
		demands = append(demands, demand{role + "reviews", "a merge takes " + needs, fmt.Sprintf("a quorum of %d calls for %s, and a merge takes fewer", p.Quorum, needs),
			func(r forge.Rule) bool { return r.Reviews >= count }, nil})
	}
	var findings []Finding
	for _, d := range demands {
		findings = append(findings, d.judge(rules, fix))
	}
	if slices.ContainsFunc(rules, func(r forge.Rule) bool {
		return len(r.Exempt) == 0 && !r.ExemptHidden && (r.Reviewers != nil && r.Reviews >= len(r.Reviewers) && r.Reviews > 0 || r.CodeOwners && len(approvers) == 1)
	}) {
		findings = append(findings, Fail(role+"merging", "an approver's own pull request can never get the approvals that a rule asks for", "ask for fewer in the forge's settings, or add an approver"))
	}
	return findings
}
