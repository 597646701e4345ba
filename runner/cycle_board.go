package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/initiative"
)

// A Standing is what the plan says of a template, beside its step.
type Standing struct {
	receipts.Reading `json:",inline"`
	// ToAct is what would make a B an A.
	ToAct string `json:"to_become_a,omitempty"`
	// HeldBy names the cap that holds it, or its issue, back.
	HeldBy string `json:"held_by,omitempty"`
	Issue  int    `json:"issue,omitzero"`
	State  string `json:"state,omitempty"`
}

// foresee has p plan on the signals as they are now, and on what a run would decide from them.
func (w *World) foresee(ctx context.Context, p *planner, jobs []*cue.Job) {
	if !slices.ContainsFunc(jobs, isTemplate) {
		return
	}
	p.holder = p.run
	s := w.rehearsal(p)
	read := func(job *cue.Job) receipts.Reading {
		if _, done := p.readings[job.Name]; !done {
			put(&p.readings, job.Name, observer{World: w, in: s.cycle}.read(ctx, job))
		}
		return p.readings[job.Name]
	}
	for _, job := range templatesOf(jobs) {
		read(job)
	}
	s.follow()
	if slot := s.dueCycle(); slot != nil && len(p.named) == 0 {
		s.begin(*slot, read)
	}
	// An act's record gives its place back within the run.
	taken := s.take(jobs, func(step *Step) bool { return step.Action == ActionRun }, read)
	s.rules.MaxOpenIssues += len(slices.DeleteFunc(taken, func(name string) bool {
		return len(p.code.Job(name).Proposes) > 0 || p.cycle.Template(name).Ticket.Placed
	}))
	s.place()
}

// standing describes a template by its latest reading. For any other job it is nil.
func (p *planner) standing(step *Step) *Standing {
	job := step.job
	if !isTemplate(job) {
		return nil
	}
	t, rules := p.cycle.Template(job.Name), p.code.Policy.Initiative
	reading, live := p.readings[job.Name]
	if !live && t.Digest == step.Digest {
		reading = t.Reading
	} else if !live {
		reading = initiative.Unknown(job, "no cycle has observed it as it now stands")
	}
	reading.Tier = initiative.TierOf(job, rules, reading)
	s := &Standing{Reading: reading, Issue: t.Ticket.Number}
	if reading.Tier == receipts.TierB {
		s.ToAct = initiative.ToAct(job, rules, reading)
	}
	var states []string
	if step.Action == ActionRun {
		states = append(states, "runs now")
	} else if Held(step.Reason) {
		states = append(states, "held back: "+step.Cause)
	} else if why := cmp.Or(reading.Unknown, p.rests(job, reading.Tier)); why != "" && (reading.Tier != receipts.TierB || t.Ticket.ID == "") {
		states = append(states, why)
	}
	if step.Reason == policy.Capped {
		s.HeldBy = "maxActs"
	}
	switch ticket := t.Ticket; {
	case ticket.Number != 0:
		states = append(states, fmt.Sprintf("issue #%d is open", ticket.Number))
	case ticket.Placed:
		states = append(states, "its issue is to be opened")
	case ticket.ID != "" || p.owes(job, receipts.TierB) && p.rests(job, receipts.TierB) == "":
		if p.cycle.Open() >= rules.MaxOpenIssues {
			s.HeldBy = cmp.Or(s.HeldBy, "maxOpenIssues")
			states = append(states, fmt.Sprintf("its issue is held back: maxOpenIssues allows %d", rules.MaxOpenIssues))
		} else {
			states = append(states, "its issue waits for a run to end, or for a forge with issues")
		}
	}
	s.State = strings.Join(states, "; ")
	return s
}

// Initiative tabulates the plan's templates.
func (p *Plan) Initiative() render.Section {
	section := render.Section{Title: "Initiative", Columns: []string{"Template", "Signal", "Value", "Score", "Tier", "State", "To become an A"}, Limit: boardRows}
	for _, step := range p.Jobs {
		s := step.Standing
		if s == nil {
			continue
		}
		value, score := initiative.Figures(s.Reading)
		state := render.Text(s.State)
		if s.HeldBy != "" || s.Unknown != "" {
			state.Tone = render.Warn
		}
		section.Add(render.Code(step.Name), render.Code(s.Signal), render.Text(value), render.Text(score), render.Text(string(s.Tier)), state, render.Text(s.ToAct))
	}
	return section
}
