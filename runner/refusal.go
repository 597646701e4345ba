package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner/stop"
)

// shortestID is the fewest digits that name a decision.
const shortestID = 8

// Denial returns the stop that says no to what job has waiting: a result, a
// draft, or else the job itself.
func (w *World) Denial(name string) (stop.Stop, error) {
	s := stop.Stop{Kind: stop.Deny, Job: name}
	if _, err := w.Named([]string{name}); err != nil {
		return s, err
	}
	job, state := w.Code.Job(name), w.Ledger.State()
	if pending := state.Job(name).Pending; pending != nil {
		// The bytes go with it, since the ledger that records this may not hold the result.
		if s.Result = pending.ID; len(pending.Outputs) > 0 {
			s.Draft = policy.DraftID(nil, pending.Hashes())
		}
		return s, nil
	}
	if job.Approval != cue.Content || len(inputs(state, job)) == 0 {
		return s, nil
	}
	p, draft := w.planner(nil, ""), draftID(state, job)
	if permit, _ := p.gate.Best(p.subject(job), p.grants[name]); permit != nil && permit.Scope.Draft != "" {
		s.Draft = permit.Scope.Draft // It is the one about to leave.
	} else if waits := p.step(job).Slot != nil || upstreamKey(state, job) != state.Job(name).Marks.Consumed; waits && !slices.Contains(state.Job(name).DeniedBytes, policy.DraftBytes(draft)) {
		s.Draft = draft
	}
	return s, nil
}

// Revocable returns the decisions, merged or in any open pull request, that
// each of names stands for: a job's grants, or one decision by its identity or
// its path. Where a pull request cannot be read, it returns the others beside the error.
func (w *World) Revocable(ctx context.Context, names []string) (found []*policy.Signed, err error) {
	pending, unread := w.unmerged(ctx, "")
	candidates := slices.Clone(w.decisions.all)
	for _, p := range pending {
		candidates = append(candidates, &Decision{Signed: p.Signed})
	}
	for _, what := range names {
		id, matched := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(what), policy.Dir+"/"), ".json"), false
		for _, d := range candidates {
			_, covers := d.Scope(what)
			named := covers && d.Kind == policy.Grant || len(id) >= shortestID && strings.HasPrefix(d.ID, id) || slices.Contains(d.Paths, what)
			if !named || w.Ledger.State().Dead[d.ID] != "" || !w.Clock.Now().Before(d.ExpiresAt) {
				continue
			}
			if matched = true; !slices.ContainsFunc(found, func(s *policy.Signed) bool { return s.ID == d.ID }) {
				found = append(found, d.Signed)
			}
		}
		if !matched && unread == nil {
			return nil, fmt.Errorf("%q names no grant that is live or waits to be merged\nhint: give a job or a grant's id, as `sluice status` shows them; `sluice deny` stops a job whatever its grants", what)
		}
	}
	if unread != nil {
		err = fmt.Errorf("a grant that waits to be merged may not be revoked: %w\nhint: try again; `sluice deny` stops a job whatever its grants", unread)
	}
	return found, err
}
