// Package scaffold writes the first files of a config repo, and new jobs. It
// overwrites nothing that a person wrote.
package scaffold

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/sluice-ci/sluice/internal/text"
)

// Files are contents by path from the repository's root.
type Files map[string]string

// A Dir is a config repo on disk. No link leads a write out of it.
type Dir struct {
	*os.Root
	// Written lists the files that were made or changed.
	Written []string
}

// Open opens a directory that exists.
func Open(dir string) (*Dir, error) {
	root, err := os.OpenRoot(dir)
	return &Dir{Root: root}, err
}

// Has reports whether anything is at that path, even a broken link.
func (d *Dir) Has(name string) bool {
	_, err := d.Lstat(name)
	return !errors.Is(err, fs.ErrNotExist)
}

// Fill writes those of the files that do not exist.
func (d *Dir) Fill(files Files) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !d.Has(name) {
			if err := d.Put(name, files[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

// Add writes all of the files or none, and keeps them only if accept does. It
// returns how to remove them again.
func (d *Dir) Add(files Files, accept func() error) (undo func() error, err error) {
	for name := range files {
		if d.Has(name) {
			return nil, fmt.Errorf("%s exists, and is left as it is", name)
		}
	}
	undo = func() (err error) {
		for name := range files {
			if d.Has(name) {
				err = errors.Join(err, d.Remove(name))
				_ = d.Remove(path.Dir(name)) // only if that was its last file
			}
		}
		d.Written = slices.DeleteFunc(d.Written, func(name string) bool { return files[name] != "" })
		return err
	}
	if err = d.Fill(files); err == nil {
		err = accept()
	}
	if err != nil {
		return nil, errors.Join(err, undo())
	}
	return undo, nil
}

// Put gives a generated file its content, in one step, if that has changed.
func (d *Dir) Put(name, content string) error {
	if info, err := d.Lstat(name); err == nil {
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file, and is left as it is", name)
		}
		old, err := d.ReadFile(name)
		if err != nil {
			return err
		}
		if old, err = text.Decode(old); err == nil && string(old) == content {
			return nil
		}
	}
	temp := path.Join(path.Dir(name), ".sluice-"+rand.Text())
	err := d.MkdirAll(path.Dir(name), 0o755)
	if err == nil {
		err = d.WriteFile(temp, []byte(content), 0o644)
	}
	if err == nil {
		err = d.Rename(temp, name)
	}
	if err != nil {
		_ = d.Remove(temp) // if it was made
		return fmt.Errorf("writing %s: %w", name, err)
	}
	d.Written = append(d.Written, name)
	return nil
}

// Copy returns the files of fsys, placed under dir.
func Copy(fsys fs.FS, dir string) (Files, error) {
	files := Files{}
	return files, fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(fsys, name)
		files[path.Join(dir, name)] = string(data)
		return err
	})
}
