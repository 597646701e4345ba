package proposal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/runner/code"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// Edits are the differences between what a job left and the repository.
type Edits struct {
	Files   sandbox.Files
	Deleted []string
	// left has what the job wrote anew as it already was, too, which its checks may read.
	left sandbox.Files
}

// Paths lists all that the edits touch.
func (e Edits) Paths() []string {
	return append(slices.Sorted(maps.Keys(e.Files)), e.Deleted...)
}

// Apply returns files with the edits made.
func (e Edits) Apply(files sandbox.Files) sandbox.Files {
	edited := sandbox.Files{}
	maps.Copy(edited, files)
	maps.Copy(edited, e.left)
	for _, name := range e.Deleted {
		delete(edited, name)
	}
	return edited
}

// Find compares what job left, in its copy or at the same path under SLUICE_OUT,
// with the repository. It refuses what no proposal may hold.
func Find(set *code.Set, job *cue.Job, given sandbox.Files, result sandbox.Result, private map[string]string) (Edits, error) {
	left := sandbox.Files{}
	maps.Copy(left, result.Work)
	for name, file := range result.Out {
		if Matches(job.Proposes, name) {
			left[name] = file
		}
	}
	edits, lines := Edits{Files: sandbox.Files{}, left: left}, indexLines(private)
	for _, name := range slices.Sorted(maps.Keys(left)) {
		file := left[name]
		if lines.within([]byte(name), nil) {
			return Edits{}, errors.New("it may not propose a file whose name holds private bytes")
		}
		if file.Link != "" || file.Refused != "" {
			return Edits{}, fmt.Errorf("it may not propose %q: %s", name, cmp.Or(file.Refused, "it is a symbolic link"))
		}
		if err := nested(left, name); err != nil {
			return Edits{}, err
		}
		old, exists := original(set.FS, name)
		// Only in its copy of a file can a job have meant to change the mode.
		_, had := given[name]
		if _, inOut := result.Out[name]; exists && (inOut || !had) {
			file.Executable = old.Executable
		}
		if exists && file.Executable == old.Executable && bytes.Equal(file.Data, old.Data) {
			continue
		}
		if job.Outputs[name].Private || lines.within(file.Data, old.Data) {
			return Edits{}, fmt.Errorf("it may not propose %q: it holds private bytes", name)
		}
		edits.Files[name] = file
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, kept := left[name]; !kept && Matches(job.Proposes, name) {
			edits.Deleted = append(edits.Deleted, name)
		}
	}
	return edits, Forbid(set, edits.Paths())
}

func nested(files sandbox.Files, name string) error {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, isFile := files[dir]; isFile {
			return fmt.Errorf("it may not propose %q: it left a file at %q too", name, dir)
		}
	}
	return nil
}

// original reads a regular file. Anything else at name is Forbid's to judge.
func original(tree fs.FS, name string) (sandbox.File, bool) {
	info, err := fs.Stat(tree, name)
	if err != nil || !info.Mode().IsRegular() {
		return sandbox.File{}, false
	}
	data, err := fs.ReadFile(tree, name)
	return sandbox.File{Data: data, Executable: info.Mode()&0o100 != 0}, err == nil
}

// shortestLine keeps out the lines that would turn up by chance.
const shortestLine = 8

// A lineIndex holds private lines by their first bytes, then by length, so that
// a search for all of them is one pass.
type lineIndex struct {
	lengths map[string][]int
	lines   map[string]bool
}

func indexLines(private map[string]string) lineIndex {
	x := lineIndex{map[string][]int{}, map[string]bool{}}
	for _, content := range private {
		for line := range strings.Lines(content) {
			if line = strings.TrimSpace(line); len(line) < shortestLine {
				continue
			}
			x.lines[line] = true
			if start := line[:shortestLine]; !slices.Contains(x.lengths[start], len(line)) {
				x.lengths[start] = append(x.lengths[start], len(line))
			}
		}
	}
	return x
}

// within reports whether data holds a private line that public does not.
func (x lineIndex) within(data, public []byte) bool {
	known := x.find(public)
	for line := range x.find(data) {
		if !known[line] {
			return true
		}
	}
	return false
}

func (x lineIndex) find(data []byte) map[string]bool {
	found := map[string]bool{}
	for i := 0; len(x.lines) > 0 && i+shortestLine <= len(data); i++ {
		for _, n := range x.lengths[string(data[i:i+shortestLine])] {
			if i+n <= len(data) && x.lines[string(data[i:i+n])] {
				found[string(data[i:i+n])] = true
			}
		}
	}
	return found
}
