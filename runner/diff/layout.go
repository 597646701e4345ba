package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/cue/cron"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
)

const (
	// tableRows bounds a table that may be cut.
	tableRows = 50
	// openLines is the longest block that is shown unfolded.
	openLines = 40
)

// Terminal lays the report out without its problems, which go to stderr.
func (r *Report) Terminal() render.Doc { return r.doc() }

// doc lays the report out with authority first, and faults after it.
func (r *Report) doc(faults ...render.Section) render.Doc {
	doc := render.Doc{Title: "Sluice plan", Lead: r.summary(), Comment: true}
	add := func(sections ...render.Section) { doc.Sections = append(doc.Sections, sections...) }
	names := &lists{labels: map[string]string{}}
	add(r.authority(names)...)
	for _, d := range r.Decisions {
		if d.Sound {
			add(render.Section{Title: fmt.Sprintf("New %s %s: its signature is good", d.Kind, policy.Short(d.ID)), Notes: d.Approvals, Whole: true})
			add(d.allows.sections(names)...)
			add(d.answers...)
		}
	}
	add(faults...)
	add(render.Section{Title: "Notes", Notes: r.Notes})
	for _, d := range r.Decisions {
		add(d.details...)
		add(d.since.sections(names)...)
		add(d.patches...)
	}
	if len(r.Jobs) > 0 {
		add(r.afterMerge().sections(names)...)
		add(r.edits(), r.graph())
	}
	return doc
}

func (r *Report) summary() string {
	counts := map[Kind]int{}
	for _, job := range r.Jobs {
		counts[job.Change]++
	}
	var said []string
	say := func(n int, noun, rest string) {
		if n > 0 {
			said = append(said, text.Count(n, noun)+rest)
		}
	}
	say(len(r.Problems), "problem", "")
	say(len(r.Authority), "change", " of authority")
	for _, kind := range []policy.Kind{policy.Grant, policy.Accept, policy.Resolve} {
		say(len(slices.DeleteFunc(slices.Clone(r.Decisions), func(d *Decision) bool { return d.Kind != kind })), "new "+string(kind), "")
	}
	for _, kind := range []Kind{Added, Changed, Removed, Invalid} {
		say(counts[kind], "job", " "+string(kind))
	}
	say(counts[Upstream], "job", " affected downstream")
	base := policy.Short(r.Base.Commit)
	if !strings.HasPrefix(r.Base.Commit, strings.ToLower(r.Base.Ref)) {
		base = text.Clip(r.Base.Ref, 100) + " at " + base
	}
	return fmt.Sprintf("Against %s: %s.", base, cmp.Or(strings.Join(said, ", "), "no job and no authority changes"))
}

func (r *Report) authority(names *lists) []render.Section {
	table := render.Section{Title: "Authority", Columns: []string{"Direction", "Where", "Change"}, Whole: true}
	if r.head == nil {
		table.Notes = []string{"The policy could not be evaluated, so changes to it and to the jobs are not known."}
	} else if len(r.Decisions) == 0 {
		table.Empty = "No change."
	}
	tones := map[Direction]render.Tone{Widens: render.Bad, Alters: render.Warn, Voids: render.Warn, Narrows: render.Good}
	for _, change := range r.Authority {
		where := render.Code(change.Where)
		if len(change.Jobs) > 0 {
			where = names.cell(change.Jobs)
		}
		table.Add(render.Cell{Text: string(change.Direction), Tone: tones[change.Direction]}, where, change.cell)
	}
	return names.after(table)
}

func problems(title string, all cue.Problems) render.Section {
	s := render.Section{Title: title}
	if len(all) > 0 {
		s.Lines = lines(all.Error())
	}
	return s
}

func (r *Report) afterMerge() *grouping {
	table := newGrouping(render.Section{Title: "After merge", Columns: []string{"Jobs", "Change", "Then", "Schedule", "Next (UTC)"}, Limit: tableRows})
	for _, job := range r.Jobs {
		change, when := string(job.Change), ""
		if job.Change == Upstream {
			change = "changed upstream"
		} else if len(job.Through) > 0 {
			change += " through " + strings.Join(job.Through, ", ")
		}
		if manifest := valid(r.head, job.Name); manifest != nil {
			when = trigger(manifest)
		}
		table.add(job.Name, render.Text(change), job.outcome(), render.Text(when), render.Text(job.nextWords(r.At)))
	}
	return table
}

func (j *Job) outcome() render.Cell {
	held := func(why string) render.Cell { return render.Cell{Text: why, Tone: render.Warn} }
	switch {
	case j.Change == Removed:
		return render.Text("never runs again")
	case j.Change == Invalid:
		return render.Cell{Text: "cannot run", Tone: render.Bad}
	case j.Action == runner.ActionRun && j.Grant != "":
		return render.Cell{Text: "runs at once, under a grant", Tone: render.Good}
	case j.Action == runner.ActionRun:
		return render.Cell{Text: "runs at once", Tone: render.Good}
	case j.Reason == policy.Unapproved, j.NeedsGrant && (j.Reason == runner.NotDue || j.Reason == runner.Manual || j.Reason == runner.Dependency):
		return held("held until granted")
	case j.Reason == runner.NotDue && len(j.Next) > 0:
		return render.Text("runs at its next time")
	case !runner.Held(j.Reason):
		return render.Text("is not due")
	}
	return held(fmt.Sprintf("held (%s): %s", j.Reason, j.Cause))
}

// nextWords gives the next two times, which is enough to check a schedule's words by.
func (j *Job) nextWords(now time.Time) string {
	var said []string
	for _, t := range j.Next[:min(len(j.Next), 2)] {
		layout := "Mon 2 Jan 15:04"
		if t.UTC().Year() != now.UTC().Year() {
			layout = "Mon 2 Jan 2006 15:04"
		}
		said = append(said, t.UTC().Format(layout))
	}
	return strings.Join(said, ", ")
}

// trigger says in words when a job is due.
func trigger(job *cue.Job) string {
	switch schedule, err := cron.Parse(job.Schedule, job.Timezone); {
	case job.Autonomy == cue.Manual:
	case job.Schedule != "" && err == nil:
		return schedule.Words()
	case job.Fresh > 0:
		return "once its result is " + cue.FormatDuration(job.Fresh) + " old"
	case job.Judges != "":
		return "when " + job.Judges + " hands off"
	case job.Trigger != nil:
		return "on its signal"
	case len(job.Needs) > 0:
		return "after what it needs"
	}
	return "only when named"
}

func (r *Report) edits() render.Section {
	edits := map[string]Edit{}
	for _, job := range r.Jobs {
		if job.Change == Added || job.Change == Changed || job.Change == Removed {
			edits[job.Name] = job.Edit
		}
	}
	s := render.Section{Title: "Field by field", Language: "diff", Lines: editLines(r.head, edits)}
	if len(s.Lines) > openLines {
		s.Fold = text.Count(len(edits), "job")
	}
	return s
}
