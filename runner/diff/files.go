package diff

import (
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/sluice-ci/sluice/policy"
)

// A Kind says how something differs from the base.
type Kind string

// The kinds of difference. Only a job is ever Upstream, Invalid or Unchanged.
const (
	Added   Kind = "added"
	Removed Kind = "removed"
	Changed Kind = "changed"
	// Upstream is a job that is itself as it was, after one that is not.
	Upstream  Kind = "upstream"
	Invalid   Kind = "invalid"
	Unchanged Kind = "unchanged"
)

// A File is one that differs in its bytes or its executable bit.
type File struct {
	Path   string `json:"path"`
	Change Kind   `json:"change"`
}

// A snapshot maps paths to a mark that differs where the files do.
type snapshot map[string]string

// snap reads the files at and below roots, which need not exist.
func snap(tree fs.FS, roots ...string) (snapshot, error) {
	s := snapshot{}
	visit := func(path string, d fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil || d.IsDir() {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		var data []byte
		if info.Mode().IsRegular() {
			data, err = fs.ReadFile(tree, path)
		}
		s[path] = info.Mode().String() + policy.Hash(data)
		return err
	}
	for _, root := range roots {
		if err := fs.WalkDir(tree, root, visit); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// changedFiles compares the files at and below roots.
func changedFiles(base, head fs.FS, roots ...string) ([]File, error) {
	old, err := snap(base, roots...)
	if err != nil {
		return nil, err
	}
	now, err := snap(head, roots...)
	return old.until(now), err
}

func (old snapshot) until(now snapshot) (files []File) {
	for _, path := range keysOfBoth(old, now) {
		switch {
		case old[path] == "":
			files = append(files, File{path, Added})
		case now[path] == "":
			files = append(files, File{path, Removed})
		case old[path] != now[path]:
			files = append(files, File{path, Changed})
		}
	}
	return files
}

func keysOfBoth[M ~map[string]V, V any](a, b M) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// without returns the items of a that b lacks.
func without(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(s string) bool { return slices.Contains(b, s) })
}
