// Package leak finds the lines of private files in what is about to be published.
package leak

import (
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/internal/text"
)

// shortestWhole keeps out the files that would turn up in another by chance.
const shortestWhole = 8

// Whole reports whether data holds one of files entire, as the output of a job
// that passes its input on does.
func Whole(files map[string]string, data []byte) bool {
	if len(files) == 0 {
		return false
	}
	raw := string(data)
	holds := func(s, file string) bool {
		file = strings.TrimSpace(file)
		return len(file) >= shortestWhole && strings.Contains(s, file)
	}
	normal := plain(raw)
	for _, file := range files {
		if holds(raw, file) || holds(normal, plain(file)) {
			return true
		}
	}
	return false
}

// plain undoes what tools change in passing: the encoding and the line ends.
func plain(s string) string {
	if decoded, err := text.Decode([]byte(s)); err == nil {
		s = string(decoded)
	}
	if !strings.Contains(s, "\r") {
		return s
	}
	// Some tools add a carriage return to a line that already ends in one.
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = strings.ReplaceAll(strings.TrimRight(line, "\r"), "\r", "\n")
	}
	return strings.Join(lines, "\n")
}

// Lines holds private lines by their first bytes and then by length, so that a
// search for all of them is one pass, however large the files are.
type Lines struct {
	shortest int
	lengths  map[string][]int
	lines    map[string]bool
}

// Index takes the lines of files, but for those too short to mean anything.
func Index(files map[string]string, shortest int) Lines {
	x := Lines{shortest, map[string][]int{}, map[string]bool{}}
	for _, content := range files {
		if normal := plain(content); normal != content {
			content += "\n" + normal
		}
		for line := range strings.Lines(content) {
			if line = strings.TrimSpace(line); len(line) < shortest {
				continue
			}
			x.lines[line] = true
			if start := line[:shortest]; !slices.Contains(x.lengths[start], len(line)) {
				x.lengths[start] = append(x.lengths[start], len(line))
			}
		}
	}
	return x
}

func (x Lines) each(s string, found func(from, to int)) {
	for i := 0; len(x.lines) > 0 && i+x.shortest <= len(s); i++ {
		for _, n := range x.lengths[s[i:i+x.shortest]] {
			if i+n <= len(s) && x.lines[s[i:i+n]] {
				found(i, i+n)
			}
		}
	}
}

// In reports whether s holds a private line that public does not.
func (x Lines) In(s, public string) (leaks bool) {
	known := map[string]bool{}
	x.eachInAnyForm(public, func(line string) { known[line] = true })
	x.eachInAnyForm(s, func(line string) { leaks = leaks || !known[line] })
	return leaks
}

func (x Lines) eachInAnyForm(s string, found func(line string)) {
	if len(x.lines) == 0 {
		return
	}
	for _, form := range slices.Compact([]string{s, plain(s)}) {
		x.each(form, func(from, to int) { found(form[from:to]) })
	}
}

// Mask replaces the private lines in s.
func (x Lines) Mask(s string) string {
	var b strings.Builder
	done := 0
	x.each(s, func(from, to int) {
		if from >= done {
			b.WriteString(s[done:from] + "***")
		}
		done = max(done, to)
	})
	return b.String() + s[done:]
}
