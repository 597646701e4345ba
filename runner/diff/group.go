package diff

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/text"
)

const (
	// inlineNames is how many bytes of names a cell takes before they move to a fold.
	inlineNames = 160
	// shortestRun is how many numbered names in a row are written as a range.
	shortestRun = 4
	lineWidth   = 100
)

// A grouping is a table whose first column names all the jobs that share a row.
type grouping struct {
	section render.Section
	index   map[string]int
	jobs    [][]string
}

func newGrouping(s render.Section) *grouping { return &grouping{section: s, index: map[string]int{}} }

func (g *grouping) add(job string, cells ...render.Cell) {
	var key strings.Builder
	for _, cell := range cells {
		key.WriteString(cell.Text + "\x00")
	}
	i, known := g.index[key.String()]
	if !known {
		i, g.index[key.String()] = len(g.jobs), len(g.jobs)
		g.jobs = append(g.jobs, nil)
		g.section.Add(append([]render.Cell{{}}, cells...)...)
	}
	g.jobs[i] = append(g.jobs[i], job)
}

// sections returns the table, which may be nil, and after it the lists that are too long for a cell.
func (g *grouping) sections(l *lists) []render.Section {
	if g == nil {
		return nil
	}
	for i, row := range g.section.Rows {
		if row[0] = render.Code(g.jobs[i][0]); g.section.Whole || i < g.section.Limit {
			row[0] = l.cell(g.jobs[i])
		}
	}
	return l.after(g.section)
}

// lists names sets of jobs in one document's cells, and keeps each long one in a fold, once.
type lists struct {
	labels map[string]string
	folds  []render.Section
}

func (l *lists) cell(jobs []string) render.Cell {
	names := ranges(jobs)
	all := strings.Join(names, ", ")
	switch {
	case len(all) <= inlineNames && len(names) == len(jobs):
		return render.Mixed(strings.Repeat(", {}", len(names))[2:], names...)
	case len(all) <= inlineNames:
		return render.Mixed(text.Count(len(jobs), "job")+": {}", all)
	case l.labels[all] == "":
		l.labels[all] = fmt.Sprintf("%s (list %d)", text.Count(len(jobs), "job"), len(l.labels)+1)
		l.folds = append(l.folds, render.Section{Fold: l.labels[all], Lines: wrap(names)})
	}
	return render.Text(l.labels[all])
}

// after returns table and the lists that it was the first to name, which are as whole as it is.
func (l *lists) after(table render.Section) []render.Section {
	sections := append([]render.Section{table}, l.folds...)
	for i := range sections {
		sections[i].Whole = table.Whole
	}
	l.folds = nil
	return sections
}

// ranges sorts names, and writes job-1, job-2, job-3, job-4 as "job-1 … job-4".
// A range stands for every number in it, so nothing is lost.
func ranges(names []string) (out []string) {
	stem := func(name string) string { return strings.TrimRight(name, "0123456789") }
	names = slices.Clone(names)
	slices.SortFunc(names, func(a, b string) int {
		if stem(a) == stem(b) && len(a) != len(b) {
			return len(a) - len(b)
		} else if order := strings.Compare(stem(a), stem(b)); order != 0 {
			return order
		}
		return strings.Compare(a, b)
	})
	successor := func(name string) string {
		digits := name[len(stem(name)):]
		n, err := strconv.Atoi(digits)
		if err != nil {
			return ""
		}
		return fmt.Sprintf("%s%0*d", stem(name), len(digits), n+1)
	}
	for len(names) > 0 {
		run := 1
		for run < len(names) && names[run] == successor(names[run-1]) {
			run++
		}
		if run >= shortestRun {
			out = append(out, names[0]+" … "+names[run-1])
		} else {
			out = append(out, names[:run]...)
		}
		names = names[run:]
	}
	return out
}

// wrap lists names in lines that need no scrolling.
func wrap(names []string) (lines []string) {
	for _, name := range names {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(name) < lineWidth {
			lines[last] += ", " + text.Line(name)
		} else {
			lines = append(lines, text.Line(name))
		}
	}
	return lines
}
