package runner

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

// judge puts a due job before the gate.
func (p *planner) judge(s *Step) {
	job := s.job
	if !job.Gated() {
		return
	}
	subject := p.subject(job)
	if len(s.After) > 0 {
		subject.Draft = "" // It is yet to be written.
	}
	switch ruling := p.rule(subject, len(s.After) == 0); {
	case ruling.Permit != nil:
		s.permit, s.Grant, s.GrantUntil = ruling.Permit, ruling.Permit.Grant.ID, ruling.Permit.Until
		pin(s.Slot, ruling.Permit.Scope.Draft)
	case ruling.Reason == policy.Unapproved:
		cause, release := p.hints(job.Name)
		s.hold(ruling.Reason, ruling.Cause+cause, release)
	case ruling.Reason == policy.Halted && p.stop("", false) != "":
		s.hold(ruling.Reason, ruling.Cause, resolveCommand(""))
	case ruling.Reason == policy.Halted && p.stop(job.Name, false) != "":
		s.hold(ruling.Reason, ruling.Cause, resolveCommand(job.Name))
	default:
		s.hold(ruling.Reason, ruling.Cause, "")
	}
}

// rule asks the gate. ready says that the job's inputs are those that it would start on.
func (p *planner) rule(subject policy.Subject, ready bool) policy.Ruling {
	ruling := p.gate.Rule(subject, p.grants[subject.Job.Name])
	if ruling.Permit != nil && ruling.Permit.Scope.Draft == "" && ready {
		return p.ruleOnInputs(subject, ruling)
	}
	return ruling
}

// ruleOnInputs rules again if upstream code was changed, left a result, and was
// changed back. Only a grant made since can cover what that code decided.
func (p *planner) ruleOnInputs(subject policy.Subject, ruling policy.Ruling) policy.Ruling {
	var author string
	var since int64
	for name, digest := range subject.Upstream() {
		if r := p.state.Job(name).Result; r != nil && r.Digest != "" && r.Digest != digest && cmp.Or(cmp.Compare(r.Sequence, since), cmp.Compare(name, author)) > 0 {
			author, since = name, r.Sequence
		}
	}
	if ruling.Permit.Grant.Ledger.Sequence >= since {
		return ruling
	}
	later := slices.DeleteFunc(slices.Clone(p.grants[subject.Job.Name]), func(g *policy.Signed) bool { return g.Ledger.Sequence < since })
	if ruling = p.gate.Rule(subject, later); ruling.Reason == policy.Unapproved {
		ruling.Cause = "the result of " + author + " was made by code that no grant covers; run " + author + " again, or read it and approve"
	}
	return ruling
}

// resolveCommand lifts what stops job, or with "" the halt of everything.
func resolveCommand(job string) string { return strings.TrimSpace("sluice resolve " + job) }

// pin makes slot stand for an approved draft. If a newer one exists, that one stays owed.
func pin(slot *receipts.Slot, draft string) {
	results, _, _ := strings.Cut(draft, "-")
	if slot == nil || draft == "" || slot.Upstream == "" || results == slot.Upstream {
		return
	}
	if slot.Upstream = ""; strings.HasPrefix(slot.Key, "on:") {
		slot.Key = "on:" + results
	}
}

// subject tells the gate what the ledger knows of job.
func (p *planner) subject(job *cue.Job) policy.Subject {
	state := p.state.Job(job.Name)
	sub := policy.Subject{
		Job: job, Digest: p.code.Digest(job.Name),
		Upstream: sync.OnceValue(func() map[string]string { return p.code.Upstream(job) }),
		Denial:   p.stop(job.Name, true), Halt: cmp.Or(p.stop(job.Name, false), p.halt),
		Uses: state.Uses, Lapsed: state.Lapsed, Starts: map[string]int{}, Windows: state.Windows,
		Streak:     func() int { return p.streak(job) },
		NoticeOwed: len(noticesOwed(p.state)) > 0,
	}
	for _, e := range job.Effects {
		sub.Starts[e.Name] = p.state.StartsSince(e.Name, p.gate.Now)
	}
	if job.Approval == cue.Content {
		sub.Draft, sub.DeniedBytes, sub.SentDrafts = draftID(p.state, job), state.DeniedBytes, map[string]int64{}
		for draft, sent := range state.Drafts {
			sub.SentDrafts[draft] = sent.Sequence
			// A new draft wakes the job, and must not make it repeat an old one.
			if draft != sub.Draft && !sent.Owed && triggerOf(job) == onUpstream {
				sub.SentDrafts[draft] = math.MaxInt64
			}
		}
	}
	return sub
}

// streak counts job's verbatim sends in a row under today's code.
func (p *planner) streak(job *cue.Job) int {
	if state := p.state.Job(job.Name); state.Streak > 0 && state.StreakOf == p.lineage(job) {
		return state.Streak
	}
	return 0
}

// lineage fingerprints job's code with the code that writes its drafts, since
// that is what a run of verbatim sends has built trust in.
func (p *planner) lineage(job *cue.Job) string {
	digests := p.code.Upstream(job)
	digests[job.Name] = p.code.Digest(job.Name)
	return policy.Fingerprint(digests)
}

// noticesOwed returns the graduated sends that have ended, and of which nobody was told.
func noticesOwed(state *receipts.State) []receipts.Send {
	var owed []receipts.Send
	for _, send := range state.Notices.Unsent {
		if c := state.Job(send.Job).Claim; c == nil || c.ID != send.Claim || c.Unknown {
			owed = append(owed, send)
		}
	}
	return owed
}
