package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

// overdueAfter is how late a slot must be before CI's own delays do not explain it.
const overdueAfter = 5 * time.Hour

// The kinds of Waiting that are neither a reason nor an outcome.
const (
	kindHandoff    = "handoff"
	kindGraduate   = "may graduate"
	kindUnreadable = "cannot start"
)

// Status is the data behind the board.
type Status struct {
	At          time.Time       `json:"at"`
	Ledger      policy.Position `json:"ledger"`
	Waiting     []Waiting       `json:"waiting"`
	Jobs        []JobStatus     `json:"jobs"`
	Connections []Use           `json:"connections"`
}

// Waiting is something that only a person can move on.
type Waiting struct {
	Job     string `json:"job"`
	Kind    string `json:"kind"`
	Why     string `json:"why"`
	Command string `json:"command"`
}

// JobStatus is a job's step in the plan, with its past and its grant.
type JobStatus struct {
	*Step    `json:",inline"`
	Last     *receipts.Ending  `json:"last,omitempty"`
	History  []receipts.Status `json:"history,omitempty"`
	Upcoming time.Time         `json:"upcoming,omitzero"`
	Overdue  bool              `json:"overdue,omitzero"`
	Live     *LiveGrant        `json:"live_grant,omitempty"`
	// NeedsGrant says that no live grant lasts until Upcoming.
	NeedsGrant bool `json:"needs_grant,omitzero"`
	Streak     int  `json:"verbatim_sends,omitzero"`
}

// A LiveGrant is the one that a job would spend.
type LiveGrant struct {
	ID        string    `json:"id"`
	Approvers []string  `json:"approvers"`
	Until     time.Time `json:"until"`
	Graduated bool      `json:"graduated,omitzero"`
	// Renew is the command that covers the job's next run, where this grant does not and one can.
	Renew string `json:"renew,omitempty"`
}

// Use is an effect's connections to one host in the last day. Headroom is what
// is left of the effect's budget.
type Use struct {
	Effect   string `json:"effect"`
	Address  string `json:"address"`
	Used     int    `json:"used"`
	Budget   int    `json:"budget,omitzero"`
	Headroom int    `json:"headroom"`
}

func (w *World) status(plan *Plan) *Status {
	p := w.planner(nil, "")
	s := &Status{At: plan.At, Ledger: p.state.Position(), Jobs: make([]JobStatus, len(plan.Jobs)), Connections: p.connections()}
	for _, stop := range p.state.Stops {
		if !stop.Denial {
			s.Waiting = append(s.Waiting, Waiting{cmp.Or(stop.Job, "all effects"), string(policy.Halted),
				fmt.Sprintf("halted by %s in issue #%d", stop.By, stop.Issue), resolveCommand(stop.Job)})
		}
	}
	if w.unsure != "" && slices.ContainsFunc(plan.Jobs, func(s *Step) bool { return s.Reason == policy.Halted }) {
		s.Waiting = append(s.Waiting, Waiting{"all effects", kindUnreadable, w.unsure, "sluice doctor"})
	}
	for i, step := range plan.Jobs {
		s.Jobs[i] = p.jobStatus(step)
		s.Waiting = append(s.Waiting, p.waiting(s.Jobs[i])...)
	}
	s.Waiting = append(s.Waiting, p.orphanedClaims()...)
	for _, step := range w.heldWhenNamed(p.state.Notices.Named) {
		s.Waiting = append(s.Waiting, Waiting{step.Name, string(step.Reason), "a run named it, and must name it again once it is released: " + step.Cause, step.Command})
	}
	s.Waiting = append(s.Waiting, w.waitingProposals()...)
	return s
}

func (p *planner) jobStatus(step *Step) JobStatus {
	job, state := step.job, p.state.Job(step.Name)
	s := JobStatus{Step: step, Last: state.Last, History: state.History}
	s.Overdue = step.Action == ActionRun && step.Slot != nil && step.Slot.Cron && p.overdue(step)
	if len(step.Next) > 0 {
		s.Upcoming = step.Next[0]
	}
	if len(job.Problems) > 0 || !job.Gated() {
		return s
	}
	if times := p.upcoming(job, 1); len(times) > 0 {
		s.Upcoming = times[0]
	}
	s.Streak, s.NeedsGrant = p.streak(job), !s.Upcoming.IsZero()
	if permit, _ := p.gate.Best(p.subject(job), p.grants[job.Name]); permit != nil {
		s.Live = &LiveGrant{ID: permit.Grant.ID, Approvers: permit.Approvers, Until: permit.Until, Graduated: permit.Scope.Graduated}
		if s.NeedsGrant = !s.Upcoming.Before(permit.Until); s.NeedsGrant {
			s.Live.Renew = p.renewal(job, permit, s.Upcoming)
		}
	}
	return s
}

// renewal returns the command that covers a run at next, or "" if none can yet.
func (p *planner) renewal(job *cue.Job, permit *policy.Permit, next time.Time) string {
	grant, wait, command := permit.Grant, next.Sub(p.gate.Now), "sluice approve "+job.Name+" --long"
	uses := 0
	if permit.Scope.Graduated {
		command += " --graduate"
	} else if policy.SingleUse(job) {
		uses = 1
	}
	switch {
	case grant.Long && grant.Uses == 0 && wait < grant.ExpiresAt.Sub(grant.IssuedAt):
		return "sluice approve --renew"
	case wait < policy.Ceiling(p.gate.Policy, job, uses, true):
		return command
	}
	return ""
}

// overdue reports whether the first slot that no run has taken is long past.
func (p *planner) overdue(step *Step) bool {
	return p.started.Sub(p.schedule(step.job).Next(p.state.Job(step.Name).Marks.Cursor)) > overdueAfter
}

func unknownOutcome(job string, state *receipts.Job) Waiting {
	return Waiting{job, string(receipts.Indeterminate), joined("its effect may have left, so resolve it with --sent or --not-sent", state.Last.Summary), resolveCommand(job)}
}

// orphanedClaims lists the unknown outcomes of jobs that were removed or renamed since.
func (p *planner) orphanedClaims() (items []Waiting) {
	for name, state := range p.state.Jobs {
		if state.Claim != nil && state.Claim.Unknown && p.code.Job(name) == nil {
			items = append(items, unknownOutcome(name, state))
		}
	}
	slices.SortFunc(items, func(a, b Waiting) int { return cmp.Compare(a.Job, b.Job) })
	return items
}

func (p *planner) waiting(s JobStatus) (items []Waiting) {
	state := p.state.Job(s.Name)
	add := func(kind, why, command string) { items = append(items, Waiting{s.Name, kind, why, command}) }
	switch {
	case state.Claim != nil && state.Claim.Unknown:
		items = append(items, unknownOutcome(s.Name, state))
	case s.Reason == policy.Blocked && state.Block != nil:
		add(string(s.Reason), s.Cause+" (answer with --reply)", s.Command)
	case s.Command != "" && s.Reason != policy.Halted:
		add(string(s.Reason), s.Cause, s.Command)
	}
	// A block tells of the failures that led to it, and a person who resolved one knows of it.
	if s.Last != nil && s.Last.Status == receipts.Failed && state.Block == nil && !strings.HasPrefix(s.Last.Summary, resolvedAs) {
		add(string(receipts.Failed), s.Last.Summary, "sluice log "+s.Name)
	}
	if state.Handoff != nil {
		add(kindHandoff, state.Handoff.Task+p.refusedAnswers[s.Name], "sluice handoffs "+s.Name)
	} else if refused := RefusedAnswers(state); len(refused) > 0 {
		add("answer refused", refused[0], "git rm -r "+AnswerDir(s.Name))
	}
	if s.Streak > 0 && policy.Graduates(p.gate.Policy, s.job, s.Streak) == nil && (s.Live == nil || !s.Live.Graduated) {
		add(kindGraduate, fmt.Sprintf("its last %d sends were approved verbatim", s.Streak), "sluice approve "+s.Name+" --graduate --long")
	}
	return items
}

func (p *planner) connections() []Use {
	var uses []Use
	total := map[string]int{}
	for _, c := range p.state.Connections {
		if p.gate.Now.Sub(c.Hour) > 24*time.Hour {
			continue
		}
		i := slices.IndexFunc(uses, func(u Use) bool { return u.Effect == c.Effect && u.Address == c.Address })
		if i < 0 {
			i, uses = len(uses), append(uses, Use{Effect: c.Effect, Address: c.Address})
		}
		uses[i].Used += c.Count
		total[c.Effect] += c.Count
	}
	for i, use := range uses {
		if e := p.code.Policy.Effects[use.Effect]; e != nil && e.Budget > 0 {
			uses[i].Budget, uses[i].Headroom = e.Budget, e.Budget-total[use.Effect]
		}
	}
	slices.SortFunc(uses, func(a, b Use) int { return cmp.Or(cmp.Compare(a.Effect, b.Effect), cmp.Compare(a.Address, b.Address)) })
	return uses
}
