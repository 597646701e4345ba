package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

// boardRows bounds each table, so that the board fits a job summary.
const boardRows = 100

// Board is the plan as a person reads it: what waits on them, what ran, what is next.
func (w *World) Board(ctx context.Context) (*Status, render.Doc, error) {
	plan, err := w.Plan(ctx, nil, 1)
	if err != nil {
		return nil, render.Doc{}, err
	}
	return w.status(plan), w.board(plan), nil
}

func (w *World) board(plan *Plan) render.Doc {
	s := w.status(plan)
	lead := "No run has been recorded yet."
	if w.Ledger.Tip() != "" || w.run.Run != "" {
		lead = fmt.Sprintf("As of %s, for commit %s of %s.", policy.Stamp(plan.At), policy.Short(w.Tip), w.Repo.DefaultBranch)
	}
	return render.Doc{Title: "Sluice", Lead: lead, Sections: []render.Section{
		waitingSection(s), heldSection(s), plan.Initiative(), ranSection(s), nextSection(s), grantSection(s), useSection(s),
	}}
}

// StatusTone is the colour of an outcome.
func StatusTone(s receipts.Status) render.Tone {
	switch s {
	case receipts.Completed:
		return render.Good
	case receipts.Failed, receipts.Indeterminate:
		return render.Bad
	case receipts.Skipped, receipts.Delegated:
		return render.Plain
	}
	return render.Warn
}

func waitingSection(s *Status) render.Section {
	section := waitingTable("Waiting on a person", s.Waiting)
	section.Empty = "Nothing."
	return section
}

func waitingTable(title string, items []Waiting) render.Section {
	section := render.Section{Title: title, Columns: []string{"Job", "State", "Why", "To answer"}, Limit: boardRows}
	for _, item := range items {
		section.Add(render.Code(item.Job), render.Cell{Text: item.Kind, Tone: render.Warn}, render.Text(item.Why), render.Code(item.Command))
	}
	return section
}

func heldSection(s *Status) render.Section {
	section := render.Section{Title: "Held", Columns: []string{"Job", "State", "Why"}, Limit: boardRows}
	for _, job := range s.Jobs {
		if Held(job.Reason) && job.Command == "" {
			section.Add(render.Code(job.Name), render.Text(string(job.Reason)), render.Text(job.Cause))
		}
	}
	return section
}

func ranSection(s *Status) render.Section {
	section := render.Section{Title: "What ran", Columns: []string{"Job", "Outcome", "When", "History", "Summary"}, Empty: "Nothing yet.", Limit: boardRows}
	jobs := slices.DeleteFunc(slices.Clone(s.Jobs), func(j JobStatus) bool { return j.Last == nil })
	slices.SortStableFunc(jobs, func(a, b JobStatus) int { return b.Last.At.Compare(a.Last.At) })
	marks := map[receipts.Status]string{receipts.Completed: "✓", receipts.Partial: "~", receipts.Failed: "✗", receipts.Indeterminate: "?",
		receipts.Skipped: "·", receipts.Gated: "◇", receipts.Delegated: "→"}
	for _, job := range jobs {
		history := ""
		for _, status := range job.History {
			history += marks[status]
		}
		section.Add(render.Code(job.Name), render.Cell{Text: string(job.Last.Status), Tone: StatusTone(job.Last.Status)},
			render.Text(policy.Stamp(job.Last.At)), render.Text(history), render.Code(job.Last.Summary))
	}
	return section
}

func nextSection(s *Status) render.Section {
	section := render.Section{Title: "What is next", Columns: []string{"Job", "When", "Note"}, Empty: "Nothing is scheduled.", Limit: boardRows}
	when := func(j JobStatus) time.Time {
		if j.Action == ActionRun {
			return time.Time{}
		}
		return j.Upcoming
	}
	jobs := slices.DeleteFunc(slices.Clone(s.Jobs), func(j JobStatus) bool { return j.Action != ActionRun && j.Upcoming.IsZero() })
	slices.SortStableFunc(jobs, func(a, b JobStatus) int { return when(a).Compare(when(b)) })
	for _, job := range jobs {
		at, note := render.Text(policy.Stamp(job.Upcoming)), render.Text("")
		switch {
		case job.Overdue:
			at, note = render.Cell{Text: "overdue", Tone: render.Bad}, render.Text("no run has taken its slot of "+policy.Stamp(job.Slot.Time)+"; is the workflow disabled?")
		case job.Action == ActionRun:
			at, note = render.Text("due now"), render.Text(job.Cause)
		case job.NeedsGrant:
			note = render.Cell{Text: "no grant covers that run", Tone: render.Warn}
		case strings.HasPrefix(job.Cause, missedSlot):
			note = render.Cell{Text: job.Cause, Tone: render.Warn}
		}
		section.Add(render.Code(job.Name), at, note)
	}
	return section
}

func grantSection(s *Status) render.Section {
	section := render.Section{Title: "Live grants", Columns: []string{"Job", "Grant", "Allowed by", "Until", "Note", "To renew"}, Limit: boardRows}
	for _, job := range s.Jobs {
		if g := job.Live; g != nil {
			var note, renew render.Cell
			if job.NeedsGrant {
				note, renew = render.Cell{Text: "expires before its next run", Tone: render.Warn}, render.Code(g.Renew)
			}
			section.Add(render.Code(job.Name), render.Code(policy.Short(g.ID)), render.Text(strings.Join(g.Approvers, ", ")), render.Text(policy.Stamp(g.Until)), note, renew)
		}
	}
	return section
}

func useSection(s *Status) render.Section {
	section := render.Section{Title: "Connections in the last day", Columns: []string{"Effect", "Host", "Used", "Budget", "Headroom"}, Limit: boardRows}
	for _, use := range s.Connections {
		var budget, headroom render.Cell
		if use.Budget > 0 {
			budget, headroom = render.Text(fmt.Sprint(use.Budget)), render.Text(fmt.Sprint(use.Headroom))
		}
		if use.Headroom < 0 {
			headroom = render.Cell{Text: fmt.Sprintf("over budget by %d", -use.Headroom), Tone: render.Bad}
		}
		section.Add(render.Code(use.Effect), render.Code(use.Address), render.Text(fmt.Sprint(use.Used)), budget, headroom)
	}
	return section
}
