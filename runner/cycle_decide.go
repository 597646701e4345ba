package runner

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/initiative"
)

// The kinds of event that a cycle adds to a receipt.
const (
	eventSignal = "signal"
	eventAct    = "act"
	eventIssue  = "issue"
)

// A steward makes the cycle's decisions, on its planner's cycle: the ledger's
// within a commit, or a copy for a forecast. Each decision leaves an event.
type steward struct {
	*planner
	rules  cue.Initiative
	events []receipts.Event
	// closedRecords says that the forge can create an issue closed, which needs no place.
	closedRecords bool
}

func (w *World) steward(p *planner) *steward {
	_, closed := w.Forge.(closedCreator)
	return &steward{planner: p, rules: p.code.Policy.Initiative, closedRecords: closed}
}

// rehearsal is a steward whose decisions only p sees.
func (w *World) rehearsal(p *planner) *steward {
	p.cycle = p.cycle.Clone()
	return w.steward(p)
}

func (s *steward) note(e receipts.Event) {
	e.At = s.gate.Now
	s.events = append(s.events, e)
}

func (s *steward) record(tx *receipts.Tx) {
	for _, e := range s.events {
		tx.Note(e)
	}
}

func (s *steward) edit(name string) *receipts.Template {
	put(&s.cycle.Templates, name, s.cycle.Template(name))
	return s.cycle.Templates[name]
}

func (s *steward) names() []string { return slices.Sorted(maps.Keys(s.cycle.Templates)) }

// begin spends the cycle's slot, and says of each template whether it is owed an act or a question.
func (s *steward) begin(slot receipts.Slot, read func(*cue.Job) receipts.Reading) {
	now, in := s.gate.Now, s.cycle
	spend(&in.Slots, slot, now)
	in.Slots.Settled, in.Cycle, in.Acts = now, slot, 0
	for _, t := range in.Templates {
		if t.Owed = false; !t.Act.Ended && !s.underWay(t.Act) {
			t.Act = receipts.Act{}
		}
	}
	for _, job := range templatesOf(s.code.Jobs) {
		reading, t := read(job), s.edit(job.Name)
		t.Reading, t.Digest = reading, s.code.Digest(job.Name)
		if initiative.Cleared(reading) || !t.Closed.IsZero() && !now.Before(t.Closed.Add(s.rules.Cooldown)) {
			t.Closed, t.Stuck = time.Time{}, ""
		}
		t.Owed = reading.Tier != receipts.TierNone && s.rests(job, reading.Tier) == ""
		if t.Owed && t.Waiting.IsZero() {
			t.Waiting = now
		} else if !t.Owed && reading.Unknown == "" {
			t.Waiting = time.Time{}
		}
		s.note(receipts.Event{Kind: eventSignal, Job: job.Name, Detail: initiative.Summary(reading), Trigger: &reading})
	}
	s.forget()
	clear(s.steps)
}

// forget drops what belongs to templates that have gone. An issue counts until it is closed.
func (s *steward) forget() {
	if len(s.code.Problems) > 0 {
		return // A broken directory may be hiding them.
	}
	paths, labels := map[string]bool{}, map[string]bool{}
	for _, job := range templatesOf(s.code.Jobs) {
		paths[job.Trigger.Signal.SinceChange], labels[job.Trigger.Signal.Issues] = true, true
	}
	maps.DeleteFunc(s.cycle.Changed, func(path string, _ receipts.PathChange) bool { return !paths[path] })
	maps.DeleteFunc(s.cycle.Labelled, func(label string, _ int) bool { return !labels[label] })
	maps.DeleteFunc(s.cycle.Templates, func(name string, t *receipts.Template) bool {
		return !isTemplate(s.code.Job(name)) && !t.Ticket.Placed
	})
}

// take claims for the planner's holder each of jobs that can start, best first,
// and spends the cap. One whose run died takes no second act: it left nothing.
func (s *steward) take(jobs []*cue.Job, can func(*Step) bool, read func(*cue.Job) receipts.Reading) (taken []string) {
	until := s.gate.Now.Add(maxClaimAge)
	for _, job := range s.ranked(jobs) {
		step := s.step(job)
		if !can(step) {
			continue
		}
		t := s.edit(job.Name)
		if t.Act.Slot != step.Slot.Key {
			s.cycle.Acts++
			t.Act, t.Waiting = receipts.Act{Slot: step.Slot.Key, Reading: t.Reading}, time.Time{}
			if step.Slot.Run != "" {
				t.Act.Reading = read(job)
			}
		}
		until = until.Add(span(job)) // It may have to wait for those before it.
		t.Act.Digest, t.Act.Run, t.Act.Until = step.Digest, s.holder, until
		s.note(receipts.Event{Kind: eventAct, Job: job.Name, Detail: initiative.Summary(t.Act.Reading), Trigger: new(t.Act.Reading)})
		taken = append(taken, job.Name)
		clear(s.steps)
	}
	return taken
}

// settleAct notes, in the commit that holds a template's result, that its issue is owed.
func (o *outcome) settleAct(tx *receipts.Tx, keepSlot bool) {
	if t := tx.Initiative.Template(o.job.Name); t.Act.Slot == o.slot.Key && !keepSlot {
		t.Owed, t.Act.Ended, t.Act.Run, t.Act.Checks = false, true, tx.Receipt.Run, o.entry.Checks
	}
}

// follow turns what became of acts and of their pull requests into news for their issues.
func (s *steward) follow() {
	for _, job := range templatesOf(s.code.Jobs) {
		t, state := s.cycle.Template(job.Name), s.state.Job(job.Name)
		if t.Act.Ended && state.Pending == nil && !t.Ticket.Closing() {
			s.conclude(job, t, state)
		}
		p := state.Proposal
		if len(job.Proposes) == 0 || p == nil || awaitsMerge(job, p) {
			continue
		}
		// A person may reopen a pull request, and merge it after all.
		if t.Ticket.Kind == receipts.TicketProposed || t.Ticket.Kind == receipts.TicketDeclined && p.State == receipts.PullMerged && p.Offered == p.ID {
			t.Stuck = ""
			kind, pull := receipts.TicketDone, p.Pull
			if slices.Contains(p.Declined, p.ID) || p.State == receipts.PullClosed && p.Offered == p.ID {
				kind, t.Stuck = receipts.TicketDeclined, state.Last.Digest
			} else if p.State != receipts.PullMerged {
				pull = 0
			}
			s.post(job.Name, kind, strings.TrimLeft(t.Ticket.Text+"\n", "\n")+initiative.Sequel(s.rules, kind, pull))
		}
	}
}

func (s *steward) conclude(job *cue.Job, t *receipts.Template, state *receipts.Job) {
	act, kind, pull := t.Act, receipts.TicketDone, 0
	t.Act = receipts.Act{}
	switch status := state.Last.Status; {
	case status.Bad():
		kind, t.Stuck = receipts.TicketFailed, act.Digest
	case status != receipts.Completed && status != receipts.Partial || len(act.Checks) == 0:
		s.note(receipts.Event{Kind: eventAct, Job: job.Name, Detail: "not done: it ended " + string(status) + ", and no check vouches for that"})
		return
	case len(job.Proposes) > 0 && state.Proposal != nil && (state.Proposal.ID != "" || awaitsMerge(job, state.Proposal)):
		if kind, t.Stuck = receipts.TicketProposed, ""; state.Proposal.State == receipts.PullOpen {
			pull = state.Proposal.Pull
		}
	default:
		t.Stuck = ""
	}
	t.Closed = time.Time{}
	s.post(job.Name, kind, initiative.Report(job.Name, s.rules, kind, act, state.Last.Summary, pull))
}

// post gives a template's issue news, and a template without an issue the need for one.
func (s *steward) post(name string, kind receipts.TicketKind, text string) {
	ticket := &s.edit(name).Ticket
	ticket.Kind, ticket.Text, ticket.News, ticket.Untold = kind, text, keyOf(name, s.holder, s.gate.Now.String(), text), nil
	if ticket.ID == "" {
		ticket.ID = ticket.News
	}
	if kind != receipts.TicketDone && kind != receipts.TicketProposed {
		for _, target := range s.code.Policy.Notify {
			ticket.Untold = append(ticket.Untold, channelOf(target))
		}
	}
	s.note(receipts.Event{Kind: eventIssue, Job: name, Issue: ticket.Number, Detail: string(kind)})
}

// place hands out what is left of maxOpenIssues: first to records, which give
// their place straight back, then to what acts have left, then to questions.
func (s *steward) place() {
	free, reserved := s.rules.MaxOpenIssues-s.cycle.Open(), 0
	for _, t := range s.cycle.Templates {
		if !t.Ticket.Placed && t.Act.Slot != "" && !t.Act.Ended {
			reserved++ // No question takes the place that a run is about to need.
		}
	}
	ranked := s.ranked(s.code.Jobs)
	for _, records := range []bool{true, false} {
		for _, job := range ranked {
			ticket := &s.cycle.Template(job.Name).Ticket
			if ticket.ID != "" && !ticket.Placed && (ticket.Kind == receipts.TicketDone) == records && (free > 0 || records && s.closedRecords) {
				ticket.Placed, free = true, free-1
				s.note(receipts.Event{Kind: eventIssue, Job: job.Name, Detail: "allowed"})
			}
		}
	}
	for _, job := range ranked {
		if t := s.cycle.Template(job.Name); free > reserved && s.owes(job, receipts.TierB) && s.rests(job, receipts.TierB) == "" {
			s.post(job.Name, receipts.TicketAsks, initiative.Question(job, s.rules, t.Reading))
			t.Ticket.Placed, t.Owed, t.Waiting, free = true, false, time.Time{}, free-1
		}
	}
}
