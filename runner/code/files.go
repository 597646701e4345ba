package code

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// Limits on one job's code, and again on its code with its reads.
const (
	maxFiles = 50_000
	maxBytes = 256 << 20
)

// A listing is a set of regular files, by path.
type listing map[string]fs.DirEntry

func (l listing) paths() []string { return slices.Sorted(maps.Keys(l)) }

// Paths returns the files that job's code consists of, sorted.
func (s *Set) Paths(job *cue.Job) ([]string, error) {
	files, err := s.list(job)
	return files.paths(), err
}

// Files returns job's private copy: its code, and the data that it reads.
func (s *Set) Files(job *cue.Job) (sandbox.Files, error) {
	list, err := s.list(job)
	if err != nil {
		return nil, err
	}
	for _, glob := range job.Reads {
		err := s.glob(glob, func(name string, d fs.DirEntry) error {
			if d.Type().IsRegular() {
				list[name] = d
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	files := make(sandbox.Files, len(list))
	return files, s.read(list, func(name string, f sandbox.File) { files[name] = f })
}

func (s *Set) list(job *cue.Job) (listing, error) {
	files := listing{}
	add := func(name string, d fs.DirEntry) error {
		switch {
		case d.IsDir() || path.Ext(name) == ".cue":
		case !d.Type().IsRegular():
			return cue.Problem{Cause: fmt.Sprintf("%q is a symbolic link or a submodule, which a digest cannot cover", name),
				Next: "replace it with the file itself, or list the real file in sources"}
		default:
			files[name] = d
		}
		return nil
	}
	if err := s.walk(job.Dir, add); err != nil {
		return nil, err
	}
	for _, glob := range job.Sources {
		found := false
		if err := s.glob(glob, func(name string, d fs.DirEntry) error { found = true; return add(name, d) }); err != nil {
			return nil, err
		}
		if !found {
			return nil, cue.Problem{Field: "sources", Cause: fmt.Sprintf("%q matches no file", glob),
				Next: "globs start at the repository's root, and letter case counts"}
		}
	}
	return files, nil
}

// glob visits what pattern matches; a matching directory stands for all in it.
func (s *Set) glob(pattern string, visit func(string, fs.DirEntry) error) error {
	whole := strings.HasSuffix(pattern, "**")
	return doublestar.GlobWalk(s.FS, strings.TrimSuffix(pattern, "/"), func(name string, d fs.DirEntry) error {
		switch {
		case !d.IsDir():
			return visit(name, d)
		case whole || strings.Contains(path.Base(pattern), "*"):
			return nil
		}
		return s.walk(name, visit)
	}, doublestar.WithNoFollow(), doublestar.WithFailOnIOErrors())
}

func (s *Set) walk(dir string, visit func(string, fs.DirEntry) error) error {
	entries, err := fs.ReadDir(s.FS, dir)
	for _, d := range entries {
		if err != nil {
			break
		}
		if name := dir + "/" + d.Name(); d.IsDir() {
			err = s.walk(name, visit)
		} else {
			err = visit(name, d)
		}
	}
	return err
}

// read visits the files in order of their paths, within the limits.
func (s *Set) read(files listing, visit func(string, sandbox.File)) error {
	tooLarge := func() error {
		return cue.Problem{Cause: fmt.Sprintf("the job has more than %d files or %d MiB", maxFiles, maxBytes>>20),
			Next: "narrow its sources and reads, or move data out of its directory"}
	}
	if len(files) > maxFiles {
		return tooLarge()
	}
	var total int64
	for _, name := range files.paths() {
		info, err := files[name].Info()
		if err != nil {
			return err
		}
		if total += info.Size(); total > maxBytes {
			return tooLarge()
		}
		data, err := fs.ReadFile(s.FS, name)
		if err != nil {
			return err
		}
		visit(name, sandbox.File{Data: data, Executable: info.Mode()&0o100 != 0})
	}
	return nil
}
