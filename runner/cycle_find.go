package runner

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/initiative"
)

const (
	// maxProbes bounds the numbers that one search asks for.
	maxProbes = 100
	// probeGap is how many unused numbers in a row are taken for the end.
	probeGap = 5
)

// ownIssues returns what tells the runner's issues from copies of their marker.
func (r *run) ownIssues(ctx context.Context) (func(forge.Issue) bool, error) {
	self, err := r.Forge.Self(ctx)
	return func(i forge.Issue) bool {
		return self.ID != 0 && i.Author.ID == self.ID || self.ID == 0 && i.Author.Bot && strings.EqualFold(i.Author.Login, self.Login)
	}, err
}

// findIssue looks for the issue of a ticket whose number was never recorded.
// It returns the zero one only where it is sure that there is none.
func (r *run) findIssue(ctx context.Context, t receipts.Ticket) (forge.Issue, error) {
	ours, err := r.ownIssues(ctx)
	if err != nil {
		return forge.Issue{}, err
	}
	wanted := func(i forge.Issue) bool { _, id, _ := initiative.Marked(i.Body); return id == t.ID && ours(i) }
	listed, err := r.Forge.RecentIssues(ctx, t.Tried.Add(-time.Hour))
	if err == nil && len(listed) == 0 {
		listed, err = r.Forge.RecentIssues(ctx, time.Time{})
	}
	if err != nil {
		return forge.Issue{}, err
	}
	if i := slices.IndexFunc(listed, wanted); i >= 0 {
		return listed[i], nil
	}
	// A listing can lag or come back empty, so ask for the numbers that follow it.
	last := t.After
	for _, issue := range listed {
		last = max(last, issue.Number)
	}
	for number, end := last+1, last+maxProbes; number <= last+probeGap; number++ {
		issue, err := r.Forge.Issue(ctx, number)
		if errors.Is(err, forge.ErrNotFound) {
			_, err = r.Forge.Pull(ctx, number)
		}
		switch {
		case errors.Is(err, forge.ErrNotFound):
		case err != nil || wanted(issue):
			return issue, err
		case number < end:
			last = number
		case len(listed) == 0:
			return forge.Issue{}, errors.New("it may exist already, and the forge lists no issue at all; if that is true, open any issue to show that the listing works")
		}
	}
	return forge.Issue{}, nil
}
