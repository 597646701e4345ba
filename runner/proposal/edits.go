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

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/runner/code"
	"github.com/sluice-ci/sluice/runner/leak"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// shortestLine keeps out the private lines that would turn up in a file by chance.
const shortestLine = 8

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
	edits, lines := Edits{Files: sandbox.Files{}, left: left}, leak.Index(private, shortestLine)
	for _, name := range slices.Sorted(maps.Keys(left)) {
		file := left[name]
		if lines.In(name, "") {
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
		if job.Outputs[name].Private || lines.In(string(file.Data), string(old.Data)) {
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
