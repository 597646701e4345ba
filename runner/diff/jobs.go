package diff

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/code"
)

// A Job is a job's step in the plan after the merge, with how it changed.
type Job struct {
	*runner.Step `json:",inline"`
	Edit         `json:",inline"`
	// NeedsGrant says that it is gated, and that no grant would cover it.
	NeedsGrant bool `json:"needs_grant,omitzero"`
}

// An Edit is how one job differs.
type Edit struct {
	Change Kind    `json:"change"`
	Fields []Field `json:"fields,omitempty"`
	Files  []File  `json:"files,omitempty"`
	// Through names where the change comes from, if not from the job's own directory.
	Through []string `json:"through,omitempty"`
}

// An editor compares jobs, reading the files that several share once.
type editor struct {
	base, head *code.Set
	dirs       map[string][]File
	files      map[codeKey]snapshot
}

type codeKey struct {
	side  *code.Set
	roots string
}

func newEditor(base, head *code.Set) *editor {
	return &editor{base: base, head: head, dirs: map[string][]File{}, files: map[codeKey]snapshot{}}
}

// all returns the edits by job, and none for a job that is as it was.
func (e *editor) all() (map[string]Edit, error) {
	edits := map[string]Edit{}
	for _, job := range e.base.Jobs {
		if e.head.Job(job.Name) == nil {
			edits[job.Name] = Edit{Change: Removed}
		}
	}
	for _, job := range e.head.Jobs {
		edit, err := e.edit(job)
		if err != nil {
			return nil, err
		}
		if edit.Change != Unchanged {
			edits[job.Name] = edit
		}
	}
	return edits, nil
}

// valid returns the job of that name, if its fields can be relied on.
func valid(set *code.Set, name string) *cue.Job {
	if job := set.Job(name); job != nil && len(job.Problems) == 0 {
		return job
	}
	return nil
}

func (e *editor) edit(job *cue.Job) (Edit, error) {
	old := valid(e.base, job.Name)
	switch {
	case len(job.Problems) > 0:
		return Edit{Change: Invalid}, nil
	case old == nil:
		edit := Edit{Change: Added, Fields: changedFields(blankJob(), job)}
		if e.base.Job(job.Name) != nil {
			edit.Change = Changed // It is mended.
		}
		for i := range edit.Fields {
			edit.Fields[i].Before = ""
		}
		now, err := e.code(e.head, job)
		edit.Files = snapshot{}.until(now)
		return edit, err
	case e.base.Digest(job.Name) == e.head.Digest(job.Name) && old.Description == job.Description && old.Owner == job.Owner:
		return Edit{Change: Unchanged}, nil
	}
	was, err := e.code(e.base, old)
	if err != nil {
		return Edit{}, err
	}
	now, err := e.code(e.head, job)
	if err != nil {
		return Edit{}, err
	}
	edit := Edit{Change: Changed, Fields: changedFields(old, job), Files: was.until(now)}
	if old.Dir != job.Dir {
		edit.Fields = append(edit.Fields, Field{"directory", old.Dir, job.Dir})
		return edit, nil
	}
	edit.Through, err = e.through(job, edit)
	return edit, err
}

// code reads the files that job's digest covers.
func (e *editor) code(side *code.Set, job *cue.Job) (snapshot, error) {
	key := codeKey{side, job.Dir + "\x00" + strings.Join(job.Sources, "\x00")}
	if s := e.files[key]; s != nil {
		return s, nil
	}
	paths, err := side.Paths(job)
	if err != nil {
		return nil, err
	}
	if tree, ok := side.FS.(interface{ Tracked(string) bool }); ok {
		paths = slices.DeleteFunc(paths, func(name string) bool { return !tree.Tracked(name) })
	}
	e.files[key], err = snap(side.FS, paths...)
	return e.files[key], err
}

func (e *editor) through(job *cue.Job, edit Edit) (_ []string, err error) {
	own, known := e.dirs[job.Dir]
	if !known {
		if own, err = changedFiles(e.base.FS, e.head.FS, job.Dir); err != nil {
			return nil, err
		}
		e.dirs[job.Dir] = own
	}
	manifest := slices.ContainsFunc(own, func(f File) bool { return path.Ext(f.Path) == ".cue" })
	places := map[string]bool{}
	for _, f := range edit.Fields {
		if strings.HasPrefix(f.Name, effectField) {
			places["policy/"] = true
		} else if !manifest {
			places["lib/"] = true
		}
	}
	for _, f := range edit.Files {
		if !strings.HasPrefix(f.Path, job.Dir+"/") {
			places[strings.SplitAfter(f.Path, "/")[0]] = true
		}
	}
	return slices.Sorted(maps.Keys(places)), nil
}

// listJobs picks the jobs that are edited, follow one whose code is, are named
// by a decision or a change of authority, or would fare otherwise than today.
func (c *comparison) listJobs(edits map[string]Edit, before, after *runner.Plan) {
	named, reasons, moved := map[string]bool{}, map[string]policy.Reason{}, map[string]bool{}
	for _, change := range c.Authority {
		for _, name := range change.Jobs {
			named[name] = true
		}
	}
	for _, d := range c.Decisions {
		for _, name := range d.Jobs {
			named[name] = true
		}
	}
	for _, step := range before.Jobs {
		reasons[step.Name] = step.Reason
	}
	covered := c.covering(c.world.Decisions())
	for _, step := range after.Jobs {
		job := c.head.Job(step.Name)
		edit, edited := edits[step.Name]
		follows := slices.ContainsFunc(job.After, func(name string) bool { return moved[name] })
		moved[step.Name] = follows || c.base.Digest(step.Name) != step.Digest
		switch {
		case edited:
		case follows:
			edit.Change = Upstream
		case named[step.Name] || reasons[step.Name] != step.Reason:
			edit.Change = Unchanged
		default:
			continue
		}
		c.Jobs = append(c.Jobs, &Job{Step: step, Edit: edit, NeedsGrant: edit.Change != Invalid && job.Gated() && len(covered[step.Name]) == 0})
	}
	for _, job := range c.base.Jobs {
		if edit := edits[job.Name]; edit.Change == Removed {
			c.Jobs = append(c.Jobs, &Job{Step: &runner.Step{Name: job.Name, Action: runner.ActionSkip, Reason: policy.Reason(Removed), Next: []time.Time{}}, Edit: edit})
		}
	}
}
