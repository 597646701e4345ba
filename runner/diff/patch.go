package diff

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/runner/code"
)

// maxValue is how much of a field's value is shown.
const maxValue = 300

// editLines writes edits as a patch, once for all the jobs that share one.
func editLines(head *code.Set, edits map[string]Edit) (out []string) {
	var order []string
	jobs := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		dir := ""
		if job := head.Job(name); job != nil {
			dir = job.Dir
		}
		body := strings.Join(edits[name].lines(dir), "\n")
		if jobs[body] == nil {
			order = append(order, body)
		}
		jobs[body] = append(jobs[body], name)
	}
	for i, body := range order {
		if i > 0 {
			out = append(out, "")
		}
		rest := strings.Split(body, "\n")
		names := wrap(ranges(jobs[body]))
		if len(names) > 1 {
			names = []string{names[0] + ", among " + text.Count(len(jobs[body]), "job")}
		}
		out = append(append(out, "# "+names[0]+": "+rest[0]), rest[1:]...)
	}
	return out
}

// lines says what kind of edit it is, and then what it holds. A path inside dir starts with "./".
func (e Edit) lines(dir string) []string {
	out := []string{string(e.Change)}
	if len(e.Through) > 0 {
		out[0] += " through " + text.Line(strings.Join(e.Through, ", "))
	}
	for _, f := range e.Fields {
		before, after := excerpts(f.Before, f.After)
		if before != "" {
			out = append(out, text.Line("- "+f.Name+": "+before))
		}
		if after != "" {
			out = append(out, text.Line("+ "+f.Name+": "+after))
		}
	}
	for _, f := range e.Files {
		if own, ok := strings.CutPrefix(f.Path, dir+"/"); ok {
			f.Path = "./" + own
		}
		out = append(out, text.Line(map[Kind]string{Added: "+", Removed: "-", Changed: "!"}[f.Change]+" file "+f.Path+" "+string(f.Change)))
	}
	return out
}

// excerpts shortens two values, keeping the place where they first differ.
func excerpts(a, b string) (string, string) {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if skip := same - maxValue/4; max(len(a), len(b)) > maxValue && skip > 0 {
		for skip > 0 && !utf8.RuneStart(a[skip]) {
			skip--
		}
		a, b = "…"+a[skip:], "…"+b[skip:]
	}
	return text.Clip(a, maxValue), text.Clip(b, maxValue)
}
