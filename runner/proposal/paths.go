// Package proposal turns the files that a job changed into a pull request. It
// cannot merge one.
package proposal

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/runner/code"
)

// Matches reports whether a glob takes in name. As in sources and reads, a
// directory's name stands for all in it.
func Matches(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		return doublestar.MatchUnvalidated(glob, name) ||
			!strings.Contains(path.Base(glob), "*") && doublestar.MatchUnvalidated(glob+"/**", name)
	})
}

// Selector picks the paths to read back from job's copy, and is nil if it proposes none.
func Selector(job *cue.Job) func(string) bool {
	if len(job.Proposes) == 0 {
		return nil
	}
	return func(name string) bool { return Matches(job.Proposes, name) }
}

// Forbid returns an error that names the first of paths which no proposal may touch.
func Forbid(set *code.Set, paths []string) error {
	g := guard{tree: set.FS, listings: map[string]map[string][]fs.DirEntry{}}
	for _, job := range set.Jobs {
		for _, glob := range job.Sources {
			g.sources = append(g.sources, glob, cue.Fold(glob))
		}
	}
	slices.Sort(g.sources)
	g.sources = slices.Compact(g.sources)
	for _, name := range paths {
		if err := g.check(name); err != nil {
			return fmt.Errorf("it may not propose %q: %w", name, err)
		}
	}
	return nil
}

type guard struct {
	tree    fs.FS
	sources []string
	// listings holds each directory's entries by their folded names.
	listings map[string]map[string][]fs.DirEntry
}

func (g guard) check(name string) error {
	if cue.Protected(name) {
		return errors.New("only people change code, policy, decisions, workflows and owners")
	}
	folded := cue.Fold(name)
	if Matches(g.sources, name) || Matches(g.sources, folded) {
		return errors.New("it lies in a job's sources, which only people change")
	}
	return g.walk(".", strings.Split(folded, "/"))
}

// walk follows parts through the tree as a forgiving file system would, and
// refuses to meet anything but directories on the way and a file at the end.
func (g guard) walk(dir string, parts []string) error {
	if g.listings[dir] == nil {
		entries, err := fs.ReadDir(g.tree, dir)
		if err != nil {
			return err
		}
		g.listings[dir] = map[string][]fs.DirEntry{}
		for _, e := range entries {
			folded := cue.Fold(e.Name())
			g.listings[dir][folded] = append(g.listings[dir][folded], e)
		}
	}
	for _, e := range g.listings[dir][parts[0]] {
		switch name, last := path.Join(dir, e.Name()), len(parts) == 1; {
		case !e.IsDir() && !e.Type().IsRegular():
			return fmt.Errorf("%q is a symbolic link or a submodule", name)
		case e.IsDir() && last:
			return fmt.Errorf("it would replace the directory %q", name)
		case !e.IsDir() && !last:
			return fmt.Errorf("it would replace the file %q with a directory", name)
		case e.IsDir():
			if err := g.walk(name, parts[1:]); err != nil {
				return err
			}
		}
	}
	return nil
}
