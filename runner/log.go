package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/receipts"
)

// The events that tell what became of a claim, after its own run.
const (
	claimExpired  = "claim-expired"
	claimResolved = "claim-resolved"
)

// A Query selects entries of the ledger. Its zero fields select all.
type Query struct {
	Job     string
	Since   time.Duration
	Status  receipts.Status
	Effects bool
	Limit   int
}

// A Log is what a Query found, newest first.
type Log struct {
	Jobs []Logged `json:"jobs"`
	// Events are the decisions and answers of the same runs.
	Events []receipts.Event `json:"events"`
	More   bool             `json:"more"`
}

// Logged is an entry with the run that made it.
type Logged struct {
	receipts.Entry `json:",inline"`
	At             time.Time `json:"at"`
	Run            string    `json:"run"`
	URL            string    `json:"url,omitempty"`
}

// Log reads the receipts.
func (w *World) Log(ctx context.Context, q Query) (*Log, error) {
	known := []receipts.Status{receipts.Completed, receipts.Partial, receipts.Failed, receipts.Skipped, receipts.Gated, receipts.Delegated, receipts.Indeterminate, receipts.Running}
	if q.Status = receipts.Status(strings.ToLower(string(q.Status))); q.Status != "" && !slices.Contains(known, q.Status) {
		return nil, fmt.Errorf("--status %q is no outcome\nhint: use one of %v", q.Status, known)
	}
	if q.Job != "" && w.Ledger.State().Jobs[q.Job] == nil {
		if _, err := w.Named([]string{q.Job}); err != nil {
			return nil, err
		}
	}
	var since time.Time
	if q.Since > 0 {
		since = w.Clock.Now().Add(-q.Since)
	}
	// A claim's own receipt says "running" for ever if its run died.
	log, later := &Log{}, map[string][]receipts.Event{}
	note := func(events []receipts.Event) {
		for _, e := range slices.Backward(events) {
			if e.Claim != "" {
				later[e.Claim] = append(later[e.Claim], e)
			}
		}
	}
	note(w.Ledger.Receipt().Events)
	err := w.Ledger.History(ctx, since.Truncate(time.Second), func(r receipts.Receipt) bool {
		note(r.Events)
		for _, e := range slices.Backward(r.Events) {
			if (q.Job == "" || e.Job == q.Job) && !e.At.Before(since) {
				log.Events = append(log.Events, e)
			}
		}
		for _, e := range slices.Backward(r.Jobs) {
			if e.Authority != nil {
				amend(&e, later[e.Authority.Claim])
			}
			if at := cmp.Or(e.EndedAt, e.StartedAt, r.StartedAt); q.selects(e) && !at.Before(since) {
				log.Jobs = append(log.Jobs, Logged{Entry: e, At: at, Run: r.Run, URL: r.URL})
			}
		}
		return q.Limit <= 0 || len(log.Jobs) <= q.Limit
	})
	slices.SortStableFunc(log.Jobs, func(a, b Logged) int { return b.At.Compare(a.At) })
	if log.More = q.Limit > 0 && len(log.Jobs) > q.Limit; log.More {
		log.Jobs = log.Jobs[:q.Limit]
	}
	return log, err
}

// amend adds to an entry what was learnt of its claim afterwards, newest first.
func amend(e *receipts.Entry, later []receipts.Event) {
	for _, event := range slices.Backward(later) {
		switch {
		case event.Kind == claimExpired && e.Status == receipts.Running:
			e.Status, e.Cause = receipts.Status(event.Detail), "its run never reported back"
		case event.Kind == claimResolved:
			e.Cause += fmt.Sprintf("; %s resolved it as %s", event.By, event.Detail)
		}
	}
}

func (q Query) selects(e receipts.Entry) bool {
	switch {
	case q.Job != "" && e.Name != q.Job, q.Status != "" && e.Status != q.Status:
		return false
	case q.Effects:
		return e.Authority != nil && len(e.Effects) > 0
	}
	return q.Status != "" || e.Reason != NotDue && e.Reason != Manual
}
