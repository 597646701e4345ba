package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
)

const (
	// cronDelay is how late hosted cron commonly runs, and cronSlack the margin to suggest.
	cronDelay = 3 * time.Hour
	cronSlack = 6 * time.Hour
	// countedRuns is how many upcoming runs are counted, and listedRuns shown.
	countedRuns = 50
	listedRuns  = 3
)

// coverage says what a grant allows, which runs fall inside it, and what to watch for.
func (w *World) coverage(d *policy.Decision) []render.Section {
	uses := "any number of runs"
	if d.Uses > 0 {
		uses = text.Count(d.Uses, "run") + " of each job"
	}
	allows := render.Section{Title: fmt.Sprintf("Allows %s until %s", uses, policy.Stamp(d.ExpiresAt)),
		Columns: []string{"Job", "Digest", "Effects", "Hosts", "Secrets"}, Limit: boardRows}
	runs := render.Section{Title: "Runs that fall inside", Columns: []string{"Job", "Runs"}, Limit: boardRows}
	warnings := render.Section{Title: "Warnings"}
	p := w.planner(nil, "")
	for _, scope := range d.Jobs {
		job := w.Code.Job(scope.Name)
		if job == nil || len(job.Problems) > 0 {
			continue
		}
		allows.Add(render.Code(job.Name), render.Code(policy.Short(w.Code.Digest(job.Name))), render.Text(DescribeEffects(job)),
			render.Code(strings.Join(job.Hosts(), " ")), render.Code(strings.Join(job.Secrets(), " ")))
		allows.Notes = append(allows.Notes, w.dependsOn(job, scope)...)
		inside, warning := p.runsInside(job, d)
		runs.Add(render.Code(job.Name), render.Text(inside))
		if warning != "" {
			warnings.Notes = append(warnings.Notes, warning)
		}
	}
	return []render.Section{allows, runs, warnings}
}

// DescribeEffects names a job's effects with the two answers that matter.
func DescribeEffects(job *cue.Job) string {
	var all []string
	for _, e := range job.Effects {
		traits := string(e.Kind)
		if !e.Reversible {
			traits += ", irreversible"
		}
		if e.Outbound {
			traits += ", outbound"
		}
		all = append(all, fmt.Sprintf("%s (%s)", e.Name, traits))
	}
	return strings.Join(all, ", ")
}

// dependsOn says what else the grant is bound to, and what can change under it.
func (w *World) dependsOn(job *cue.Job, scope policy.Scope) (notes []string) {
	if scope.Graduated {
		notes = append(notes, job.Name+" graduates: it sends without review of each draft, and each send notifies.")
	}
	if scope.Draft != "" {
		return append(notes, fmt.Sprintf("%s gets exactly the approved bytes (%s), once.", job.Name, text.Count(len(scope.Content), "file")))
	}
	upstream := slices.Sorted(maps.Keys(w.Code.Upstream(job)))
	if len(upstream) > 0 {
		notes = append(notes, text.Clip(fmt.Sprintf("For %s it also covers the code of %s.", job.Name, strings.Join(upstream, ", ")), maxSummary))
	}
	if data := w.Volatile(job); len(data) > 0 {
		notes = append(notes, text.Clip(fmt.Sprintf("Data that can change under it for %s: %s.", job.Name, strings.Join(data, "; ")), maxSummary))
	}
	return notes
}

// Volatile lists the data that reaches job without being part of any digest.
func (w *World) Volatile(job *cue.Job) (data []string) {
	for _, name := range slices.Sorted(maps.Keys(w.Code.Closure(job.Name))) {
		up := w.Code.Job(name)
		if up == nil {
			continue
		}
		if len(up.Reads) > 0 {
			data = append(data, name+" reads "+strings.Join(up.Reads, ", "))
		}
		if state := w.Ledger.State().Job(name); up != job && (up.Answer != "" || state.Handoff != nil || state.Answered != "") {
			data = append(data, "the answers to "+name)
		}
	}
	return data
}

func (p *planner) runsInside(job *cue.Job, d *policy.Decision) (inside, warning string) {
	until := p.gate.End(d, p.state.Job(job.Name).Windows)
	var runs []string
	step := p.step(job)
	owed := step.Slot != nil || len(step.After) > 0
	if owed {
		runs = append(runs, "the run that it owes now")
	}
	upcoming := p.upcoming(job, countedRuns)
	covered := slices.DeleteFunc(slices.Clone(upcoming), func(t time.Time) bool { return !t.Before(until) })
	if d.Uses > 0 {
		covered = covered[:min(len(covered), d.Uses-len(runs))]
	}
	for _, t := range covered[:min(len(covered), listedRuns)] {
		runs = append(runs, policy.Stamp(t))
	}
	if more := len(covered) - listedRuns; len(covered) == countedRuns {
		runs = append(runs, "and many more")
	} else if more > 0 {
		runs = append(runs, fmt.Sprintf("and %d more", more))
	}
	if inside = strings.Join(runs, ", "); inside == "" {
		inside = "none"
	}
	switch {
	case until.Before(d.ExpiresAt):
		warning = fmt.Sprintf("%s: this grant joins a window of renewals, which closes at %s. To last longer: sluice approve %[1]s --long", job.Name, policy.Stamp(until))
	case owed:
	case len(upcoming) == 0:
		warning = fmt.Sprintf("%s: no scheduled run falls inside. It runs when it is named: sluice run %[1]s", job.Name)
	case len(covered) == 0:
		warning = fmt.Sprintf("%s: no run falls inside; its next is at %s. %s", job.Name, policy.Stamp(upcoming[0]), p.suggest(job, d, upcoming[0]))
	case until.Sub(covered[0]) < cronDelay:
		warning = fmt.Sprintf("%s: its run at %s only just falls inside, and hosted cron can be hours late. %s", job.Name, policy.Stamp(covered[0]), p.suggest(job, d, covered[0]))
	}
	return inside, warning
}

// suggest returns the command that would cover a run at that time, on otherwise the same terms.
func (p *planner) suggest(job *cue.Job, d *policy.Decision, at time.Time) string {
	command := "sluice approve " + job.Name
	scope := d.Jobs[slices.IndexFunc(d.Jobs, func(s policy.Scope) bool { return s.Name == job.Name })]
	if scope.Graduated {
		command += " --graduate"
	}
	if d.Uses > 0 && (scope.Graduated || !policy.SingleUse(job)) {
		command += fmt.Sprintf(" --uses %d", d.Uses)
	}
	ttl := (at.Add(cronSlack).Sub(p.gate.Now) + time.Hour).Truncate(time.Hour)
	if longest := policy.Ceiling(p.gate.Policy, job, d.Uses, true); ttl > longest {
		return fmt.Sprintf("No grant lasts that long; after %s, run: %s --long", policy.Stamp(at.Add(cronSlack-longest)), command)
	}
	if command += " --ttl " + cue.FormatDuration(ttl); ttl > policy.Ceiling(p.gate.Policy, job, d.Uses, false) {
		command += " --long"
	}
	return "To cover it: " + command
}
