package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/initiative"
)

// landingTime is how long a request may still be at work on the forge after it has failed for us.
const landingTime = 15 * time.Second

// A closedCreator is a forge that can create an issue in the closed state.
type closedCreator interface {
	CreateClosedIssue(ctx context.Context, title, body string, labels ...string) (forge.Issue, error)
}

// An errand is what is left to do for one ticket and, as it goes, what has been done.
type errand struct {
	name string
	receipts.Ticket
	// doubt says that an earlier try may have created the issue.
	doubt  bool
	closed bool
}

// track writes the templates' issues. Each round first pushes a commit that
// spends maxOpenIssues and takes the turn, and the next records what it did.
// With nothing to finish, it makes no call and no commit.
func (r *run) track(ctx context.Context) {
	if len(r.Ledger.State().Initiative.Templates) == 0 {
		return
	}
	// What fails is for the next run to try again.
	tried := map[string]bool{}
	decide := func(s *steward) []errand {
		if s.follow(); !r.hasIssues() {
			return nil
		}
		s.place()
		return s.errands(tried)
	}
	if s := r.rehearsal(r.replan()); len(decide(s)) == 0 && len(s.events) == 0 {
		return
	}
	for ctx.Err() == nil && !r.faulted() {
		var errands []errand
		var turn receipts.Turn
		err := r.commit(ctx, false, receipts.Write{Subject: "Record the templates' issues", Decide: func(tx *receipts.Tx) {
			s := r.steward(r.replan())
			errands = decide(s)
			s.record(tx)
			turn = tx.Initiative.Turn
		}})
		if r.fail(err); err != nil || len(errands) == 0 {
			return
		}
		for _, e := range errands {
			before := e.Ticket
			if err := r.runErrand(ctx, &e, turn); err != nil {
				r.Watch.Warn(fmt.Sprintf("the issue of %s is left to the next run: %v", e.name, err))
			}
			tried[e.News] = true
			now := r.Clock.Now()
			r.Ledger.Stage(func(tx *receipts.Tx) { e.record(tx, before, now) })
		}
		r.Ledger.Stage(func(tx *receipts.Tx) {
			if tx.Initiative.Turn.Run == r.run.Run {
				tx.Initiative.Turn = receipts.Turn{}
			}
		})
	}
}

// errands returns the unfinished tickets, and takes the turn for them if it is free.
func (s *steward) errands(tried map[string]bool) (errands []errand) {
	in, now := s.cycle, s.gate.Now
	free := !now.Before(in.Turn.Until)
	for _, name := range s.names() {
		t := &in.Templates[name].Ticket
		if !t.Placed || tried[t.News] || t.Text == "" && len(t.Untold) == 0 && t.Kind != receipts.TicketDone {
			continue
		}
		doubt := !t.Tried.IsZero()
		if free && !doubt && t.Number == 0 {
			t.Tried, t.After = now, in.Highest
		}
		if free {
			in.Turn = receipts.Turn{Run: s.holder, Until: now.Add(turnTime)}
		}
		errands = append(errands, errand{name: name, Ticket: *t, doubt: doubt})
	}
	return errands
}

// runErrand finishes a ticket. Without the turn it does only what is harmless
// to do twice, in case the run that has the turn is dead.
func (r *run) runErrand(ctx context.Context, e *errand, turn receipts.Turn) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryTime)
	defer cancel()
	// Whatever is sent has arrived well before another run can take over.
	ours := func() bool {
		return turn.Run == r.run.Run && r.Clock.Now().Before(turn.Until.Add(deliveryTime-turnTime))
	}
	if e.Number == 0 && e.doubt {
		began := r.Clock.Now()
		found, err := r.findIssue(ctx, e.Ticket)
		if wait := e.Failed.Add(landingTime).Sub(began); err == nil && found.Number == 0 && wait > 0 && ours() {
			r.Clock.Sleep(ctx, min(wait, landingTime))
			found, err = r.findIssue(ctx, e.Ticket)
		}
		if err != nil {
			return err
		}
		if _, _, news := initiative.Marked(found.Body); news == e.News {
			e.Text = ""
		}
		e.Number = found.Number
	}
	if e.Text != "" {
		if !ours() {
			return nil
		}
		if err := r.writeIssue(ctx, e); err != nil {
			return err
		}
	}
	if e.Kind == receipts.TicketDone && !e.closed {
		err := r.Forge.SetIssueOpen(ctx, e.Number, false)
		if e.closed = err == nil || errors.Is(err, forge.ErrNotFound); !e.closed {
			return err
		}
	}
	if !ours() {
		return nil
	}
	var untold []string
	for i, target := range r.Policy.Notify {
		link := fmt.Sprintf("%s/issues/%d", r.Repo.URL, e.Number)
		if slices.Contains(e.Untold, channelOf(target)) && !r.alertOne(ctx, i, target, initiative.Headline(e.name, e.Kind), link) {
			untold = append(untold, channelOf(target))
		}
	}
	e.Untold = untold
	return nil
}

// writeIssue creates the issue, or adds the news to the one that there is.
func (r *run) writeIssue(ctx context.Context, e *errand) error {
	body := initiative.Marker(e.name, e.ID, e.News) + e.Text
	if e.Number == 0 {
		create := r.Forge.CreateIssue
		if f, ok := r.Forge.(closedCreator); ok && e.Kind == receipts.TicketDone {
			create = f.CreateClosedIssue
		}
		// It serves without its label.
		made, err := create(ctx, "Sluice: "+initiative.Headline(e.name, e.Kind), body, initiative.Label)
		if made.Number == 0 {
			if !errors.Is(err, forge.ErrForbidden) {
				e.Failed = r.Clock.Now()
			}
			return cmp.Or(err, errors.New("the forge gave it no number"))
		}
		e.Number, e.Text, e.closed = made.Number, "", !made.Open
		return nil
	}
	comments, err := r.Forge.Comments(ctx, e.Number)
	holds := func(c forge.Comment) bool { _, _, news := initiative.Marked(c.Body); return news == e.News }
	if err == nil && !slices.ContainsFunc(comments, holds) {
		err = r.Forge.CreateComment(ctx, e.Number, body)
	}
	// A deleted or a locked issue takes no more, and the receipt holds the same.
	if err == nil || errors.Is(err, forge.ErrNotFound) || errors.Is(err, forge.ErrForbidden) {
		e.Text, err = "", nil
	}
	return err
}

// record keeps what the errand did, as far as another run has not overtaken it.
func (e errand) record(tx *receipts.Tx, before receipts.Ticket, now time.Time) {
	t := &tx.Initiative.Template(e.name).Ticket
	if t.ID != e.ID {
		return
	}
	if t.Failed = latest(t.Failed, e.Failed); e.Number == 0 {
		return
	}
	note := func(detail string) {
		tx.Note(receipts.Event{Kind: eventIssue, At: now, Job: e.name, Issue: e.Number, Detail: detail})
	}
	if t.Number == 0 {
		t.Number, tx.Initiative.Highest = e.Number, max(tx.Initiative.Highest, e.Number)
		note("opened")
	}
	if t.News != e.News {
		return
	}
	if e.Text == "" {
		t.Text = ""
	}
	if len(e.Untold) < len(before.Untold) {
		t.Untold = slices.Clone(e.Untold)
		note("told")
	}
	if e.closed {
		*t = receipts.Ticket{}
		note("closed")
	}
}

// survey learns which issues people have closed or reopened. The ledger's numbers
// decide, never the listing, and an issue that cannot be read counts as open.
func (r *run) survey(ctx context.Context, s *steward) {
	if !r.hasIssues() {
		return
	}
	listed, listErr := r.Forge.OpenIssues(ctx, initiative.Label)
	for _, name := range s.names() {
		t := s.cycle.Templates[name]
		listed = slices.DeleteFunc(listed, func(i forge.Issue) bool {
			_, id, _ := initiative.Marked(i.Body)
			return id == "" || id == t.Ticket.ID || i.Number == t.Ticket.Number
		})
		if t.Ticket.Number == 0 || t.Ticket.Kind == receipts.TicketDone {
			continue
		}
		// Where the listing works, an issue that is not found was deleted.
		if issue, err := r.Forge.Issue(ctx, t.Ticket.Number); err == nil && !issue.Open || errors.Is(err, forge.ErrNotFound) && listErr == nil {
			s.note(receipts.Event{Kind: eventIssue, Job: name, Issue: t.Ticket.Number, Detail: "closed by a person"})
			if t.Ticket.Kind == receipts.TicketProposed {
				t.Stuck = t.Digest // Or the same change would bring a new issue at once.
			}
			t.Ticket, t.Closed = receipts.Ticket{}, cmp.Or(issue.ClosedAt, s.gate.Now)
		}
	}
	if listErr == nil {
		r.adopt(ctx, s, listed)
	}
}

// adopt counts the open issues that the ledger does not track: those that a
// person has reopened, and those of an earlier ledger.
func (r *run) adopt(ctx context.Context, s *steward, listed []forge.Issue) {
	var ours func(forge.Issue) bool
	var err error
	if len(listed) > 0 {
		ours, err = r.ownIssues(ctx)
	}
	untracked := map[int]forge.Issue{}
	for _, number := range s.cycle.Strays {
		untracked[number] = forge.Issue{}
	}
	for _, issue := range listed {
		if err != nil || ours(issue) {
			untracked[issue.Number] = issue
		}
	}
	s.cycle.Strays = nil
	for _, number := range slices.Sorted(maps.Keys(untracked)) {
		issue, readErr := r.Forge.Issue(ctx, number) // The listing may lag.
		name, id, _ := initiative.Marked(issue.Body)
		switch {
		case errors.Is(readErr, forge.ErrNotFound) || readErr == nil && !issue.Open:
		case err == nil && isTemplate(s.code.Job(name)) && s.cycle.Template(name).Ticket.ID == "":
			t := s.edit(name)
			t.Ticket, t.Closed = receipts.Ticket{ID: id, Kind: receipts.TicketAsks, Placed: true, Number: number}, time.Time{}
			s.note(receipts.Event{Kind: eventIssue, Job: name, Issue: number, Detail: "found open"})
		default:
			s.cycle.Strays = append(s.cycle.Strays, number)
		}
	}
}
