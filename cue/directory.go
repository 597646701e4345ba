package cue

import (
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue/cron"
)

// A directory is one job directory. Any problem makes all its jobs invalid.
type directory struct {
	report
	path  string
	nodes []*node
	// hides says that it may have jobs whose names could not be made out.
	hides bool
}

// A node is a job with what the rules across jobs need to know.
type node struct {
	*Job
	dir      *directory
	value    *value // broken where the job could not be evaluated
	schedule *cron.Schedule

	judge   *node
	cameVia struct{ template, answer string } // the nearest upstream of each sort

	visit, low int
	onStack    bool
}

func newDirectory(s *source, out *outcome, p *Policy) *directory {
	d := &directory{path: s.Dir}
	if len(s.Files) == 0 && len(s.Problems) == 0 {
		return d // Scripts alone, or what git left of a removed job.
	}
	if jobs := out.Root.stated("jobs"); jobs != nil && len(jobs.Kids) > maxJobs {
		d.problems, d.hides = tooManyJobs(s.Dir), true
		return d
	}
	// Next to an error, the evaluator may have left jobs out.
	d.hides = len(s.Problems) > 0 || out.Root == nil || out.Root.holdsBroken()
	root := d.admit(s, out)
	var values []*value
	if jobs := root.stated("jobs"); jobs.sound() {
		values = jobs.Kids
		d.hides = d.hides || len(root.Kids) > 1
	} else {
		values, d.hides = s.spelledJobs(), true
		sortFields(values)
		values = slices.CompactFunc(values, func(a, b *value) bool { return a.Name == b.Name })
	}
	for _, v := range values {
		if !v.sound() && !isName(v.Name) {
			d.hides = true
			continue
		}
		n := &node{Job: &Job{Name: v.Name, Dir: s.Dir, Pos: v.Pos}, dir: d, value: v}
		if v.sound() {
			n.job(p)
		}
		d.nodes = append(d.nodes, n)
	}
	return d
}

func isName(name string) bool {
	return shapes().name.match(&value{Kind: stringKind, Text: name}) != nil
}

// standInName returns a job name for a broken directory that shows none.
func (d *directory) standInName() string {
	name := strings.TrimSuffix(strings.ToLower(strings.TrimPrefix(d.path, "jobs/")), ".cue")
	name = strings.Map(func(r rune) rune {
		if isWordChar(r) {
			return r
		}
		return '-'
	}, name)
	return name[:min(len(name), 48)]
}

// assignProblems gives each job of a broken directory its own problems, or else
// the directory's first.
func (d *directory) assignProblems() {
	if d.problems = inFileOrder(d.problems); len(d.problems) == 0 {
		return
	}
	for _, n := range d.nodes {
		own := "jobs." + label(n.Name)
		for _, p := range d.problems {
			if rest, ok := strings.CutPrefix(p.Field, own); len(d.nodes) == 1 || ok && (rest == "" || rest[0] == '.') {
				n.Problems = append(n.Problems, p)
			}
		}
		if n.Problems == nil {
			n.Problems = d.problems[:1:1]
		}
	}
}
