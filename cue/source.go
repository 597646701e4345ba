package cue

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/sluice-ci/sluice/internal/text"
)

// A source is the CUE of one directory: all that its evaluation may see.
type source struct {
	Dir      string
	Files    []sourceFile
	Problems Problems
}

type sourceFile struct {
	Path string
	Text []byte
}

func (s *source) refuse(file, cause, next string) {
	if len(s.Problems) < maxProblems {
		s.Problems = append(s.Problems, Problem{Position: Position{File: file}, Cause: cause, Next: next})
	}
}

// start is the position of a problem with the directory as a whole.
func (s *source) start() Position {
	if len(s.Files) == 0 {
		return Position{File: s.Dir}
	}
	return Position{File: s.Files[0].Path, Line: 1, Column: 1}
}

// A reader reads one tree of directories within the limits.
type reader struct {
	fsys           fs.FS
	entries, bytes int
	// packages collects each directory below as a source of its own. Where it is
	// nil, CUE files down there are mistakes.
	packages map[string]*source
}

// readSource reads policy/ or a job directory, given its entry in its parent.
func readSource(fsys fs.FS, dir string, entry fs.DirEntry) (*source, error) {
	s := &source{Dir: dir}
	return s, (&reader{fsys: fsys}).enter(s, entry)
}

func isLink(entry fs.DirEntry) bool { return entry.Type()&(fs.ModeSymlink|fs.ModeIrregular) != 0 }

func (r *reader) enter(s *source, entry fs.DirEntry) error {
	switch {
	case isLink(entry):
		s.refuse(s.Dir, "is a symbolic link or a submodule, which Sluice does not follow", "put the files themselves here")
	case !entry.IsDir():
		s.refuse(s.Dir, "is not a directory, so Sluice does not read it", "keep jobs in jobs/NAME/*.cue and the policy in policy/*.cue")
	default:
		return r.walk(s, s.Dir)
	}
	return nil
}

// misnamed refuses a path that no fs.FS opens, and that would otherwise stop every job.
func (s *source) misnamed(name string) bool {
	valid := strings.ToValidUTF8(name, "?")
	if valid != name {
		s.refuse(valid, "its name is not UTF-8", "rename it")
	}
	return valid != name
}

func (r *reader) walk(s *source, dir string) error {
	if s.misnamed(dir) {
		return nil
	}
	entries, err := fs.ReadDir(r.fsys, dir)
	if err != nil {
		return fmt.Errorf("reading %s: %w", dir, err)
	}
	if r.entries += len(entries); r.entries > maxDirEntries || strings.Count(dir, "/") > maxDepth {
		s.refuse(s.Dir, fmt.Sprintf("holds more than %d files, or directories more than %d deep", maxDirEntries, maxDepth),
			"move what is not code elsewhere")
		return nil
	}
	for _, entry := range entries {
		name := entry.Name()
		file := dir + "/" + name
		switch {
		case name[0] == '.' || name == "node_modules" && entry.IsDir(): // Tools keep their own files there.
		case entry.IsDir() && !isLink(entry):
			below := s
			if r.packages != nil {
				below = &source{Dir: file}
				r.packages[file] = below
			}
			err = r.walk(below, file)
		case !looksLikeCUE(name):
		case dir != s.Dir:
			s.refuse(file, "CUE files are not read this deep", "move it up into "+s.Dir+"/, or share it from lib/")
		case path.Ext(name) != ".cue":
			s.refuse(file, "is not read, since its name does not end in .cue", "rename it to end in .cue, in lower case")
		case name[0] == '_' || strings.HasSuffix(name, "_tool.cue") || strings.HasSuffix(name, "_test.cue"):
			s.refuse(file, "CUE leaves files named _*, *_tool.cue and *_test.cue out of a package", "rename or remove it")
		case !s.misnamed(file):
			err = r.read(s, file, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// looksLikeCUE also holds for the names that an editor may give a CUE file.
func looksLikeCUE(name string) bool {
	name = strings.ToLower(strings.TrimRight(name, ". "))
	return strings.HasSuffix(strings.TrimSuffix(name, ".txt"), ".cue")
}

func (r *reader) read(s *source, file string, entry fs.DirEntry) error {
	if !entry.Type().IsRegular() {
		s.refuse(file, "is a symbolic link or a special file, which Sluice does not read", "put the file itself here, or share it from lib/")
		return nil
	}
	f, err := r.fsys.Open(file)
	if err != nil {
		return fmt.Errorf("reading %s: %w", file, err)
	}
	defer f.Close()
	limit := max(min(maxFileBytes, maxDirBytes-r.bytes), 0)
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err != nil {
		return fmt.Errorf("reading %s: %w", file, err)
	}
	if r.bytes += len(data); len(data) > limit {
		s.refuse(file, fmt.Sprintf("is over the limit of %d MiB for a CUE file, or %d MiB for a directory", maxFileBytes>>20, maxDirBytes>>20),
			"keep data in other files, or split the jobs among directories")
		return nil
	}
	if data, err = plainText(data); err != nil {
		s.refuse(file, "is not text", "save it as UTF-8")
		return nil //nolint:nilerr // It is the directory's problem, not a failure to read.
	}
	s.Files = append(s.Files, sourceFile{file, data})
	return nil
}

// plainText returns data as UTF-8 with Unix line ends.
func plainText(data []byte) ([]byte, error) {
	data, err := text.Decode(data)
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), err
}
