package diff

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

// namedGrants is how many grants are told apart; beyond it, jobs share a line.
const namedGrants = 20

// merge moves the world from the base to what merging would leave, and tells
// what that does to grants.
func (c *comparison) merge(ctx context.Context) error {
	standing, added, deleted, err := c.readDecisions()
	if err != nil {
		return err
	}
	before := c.covering(standing)
	if err := c.checkRunnerKeys(ctx); err != nil {
		return err
	}
	kept := slices.DeleteFunc(slices.Clone(standing), func(d *runner.Decision) bool { return deleted[d.ID] })
	if err := c.world.Preview(ctx, c.head, kept); err != nil {
		return err
	}
	after := c.covering(kept)
	c.compareCover(before, after, deleted)
	if err := c.compareData(after); err != nil {
		return err
	}

	all := slices.Clone(kept)
	for _, d := range added {
		sound, err := c.examine(ctx, d, standing)
		if err != nil {
			return err
		}
		if sound {
			all = append(all, d)
		}
	}
	if len(all) == len(kept) {
		return nil
	}
	slices.SortStableFunc(all, func(a, b *runner.Decision) int { return a.IssuedAt.Compare(b.IssuedAt) })
	return c.world.Preview(ctx, c.head, all)
}

// checkRunnerKeys finds out whether runs could still build on the ledger.
func (c *comparison) checkRunnerKeys(ctx context.Context) error {
	if slices.Equal(c.base.Policy.RunnerKeys, c.head.Policy.RunnerKeys) || c.world.Ledger.Tip() == "" {
		return nil
	}
	err := c.world.Ledger.Follow(ctx, c.world.Ledger.Tip(), c.head.Policy.RunnerKeys)
	if _, ok := errors.AsType[*receipts.Fault](err); ok {
		c.note(Alters, "policy", render.Mixed("no key left in {} may have signed the ledger's last commit, so every run would stop", "runnerKeys"))
		return nil
	}
	return err
}

// gateFor takes s at its word on what only a remote could tell.
func (c *comparison) gateFor(s *policy.Signed) policy.Gate {
	gate := c.world.Gate()
	if c.world.Forge == nil {
		gate.Repository = s.Repository
	}
	if c.world.Git == nil {
		gate.Ledger = s.Ledger
	}
	return gate
}

// fit says why s would not cover the subject even if it were properly merged.
func (c *comparison) fit(sub policy.Subject, s *policy.Signed) error {
	if c.world.Git == nil {
		sub.Streak = func() int { return math.MaxInt }
	}
	_, _, err := c.gateFor(s).Fit(sub, s)
	return err
}

// covering returns, by job, those of the decisions that are live grants for it.
// Without a forge, it assumes that each was properly reviewed.
func (c *comparison) covering(decisions []*runner.Decision) map[string][]*policy.Signed {
	live, subject := map[string][]*policy.Signed{}, c.world.Subjects()
	for _, d := range decisions {
		if d.Kind != policy.Grant {
			continue
		}
		if _, err := c.world.Gate().Admit(d.Signed); err != nil && c.world.Forge != nil {
			continue
		}
		for _, scope := range d.Jobs {
			if job := valid(c.world.Code, scope.Name); job != nil && c.fit(subject(job), d.Signed) == nil {
				live[job.Name] = append(live[job.Name], d.Signed)
			}
		}
	}
	return live
}

func (c *comparison) compareCover(before, after map[string][]*policy.Signed, deleted map[string]bool) {
	type shift struct {
		job   string
		grant *policy.Signed
		lost  bool
	}
	var shifts []shift
	grants := map[string]bool{}
	for _, job := range keysOfBoth(before, after) {
		for _, s := range slices.Concat(before[job], after[job]) {
			if had := slices.Contains(before[job], s); had != slices.Contains(after[job], s) {
				shifts, grants[s.ID] = append(shifts, shift{job, s, had}), true
			}
		}
	}
	subject := c.world.Subjects()
	for _, s := range shifts {
		grant, literals := "a live grant", []string(nil)
		if len(grants) <= namedGrants {
			grant, literals = "live grant {} (until "+policy.Stamp(s.grant.ExpiresAt)+")", []string{policy.Short(s.grant.ID)}
		}
		switch {
		case !s.lost:
			c.noteJob(Widens, s.job, render.Mixed("comes under "+grant+", which does not cover it today", literals...))
		case deleted[s.grant.ID]:
			c.noteJob(Voids, s.job, render.Mixed("loses "+grant+" for good: its file is deleted", literals...))
		default:
			c.noteJob(Voids, s.job, render.Mixed("loses "+grant+": "+c.whyVoid(subject, s.job, s.grant), literals...))
		}
	}
}

// whyVoid avoids naming digests, so that jobs can share the words.
func (c *comparison) whyVoid(subject func(*cue.Job) policy.Subject, name string, s *policy.Signed) string {
	job := valid(c.head, name)
	scope, _ := s.Scope(name)
	switch {
	case job == nil:
		return "the job is removed or invalid"
	case scope.Digest != c.head.Digest(name):
		return "its code changes"
	case len(scope.Upstream) > 0 && !maps.Equal(scope.Upstream, c.head.Upstream(job)):
		return "the code of a job upstream of it changes"
	}
	err := c.fit(subject(job), s)
	if err == nil {
		_, err = c.world.Gate().Admit(s)
	}
	if err == nil {
		return "the new policy does not admit it"
	}
	return "under the new policy, " + err.Error()
}
