package cue

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/parser"
)

const (
	moduleFile   = "cue.mod/module.cue"
	schemaImport = "github.com/sluice-ci/sluice/schema"
)

// ModuleFiles returns the files of cue.mod/, by path from the repository's root.
// With them, stock cue and editors resolve the schema and lib/.
func ModuleFiles() map[string][]byte {
	return map[string][]byte{
		moduleFile: []byte("module: \"sluice.local/config\"\nlanguage: version: \"v0.16.0\"\n"),
		schemaFile: []byte(schemaSource),
	}
}

// A library is what job directories may import.
type library struct {
	Module   string // empty without a module file
	Packages map[string]*source
	// Problems concern every directory that imports from lib/.
	Problems Problems
}

// readLibrary reads lib/ and the module file, given the root's entries.
func readLibrary(fsys fs.FS, root map[string]fs.DirEntry) (*library, error) {
	top := &source{Dir: "lib"}
	lib := &library{Packages: map[string]*source{"lib": top}}
	if entry := root["lib"]; entry != nil {
		if err := (&reader{fsys: fsys, packages: lib.Packages}).enter(top, entry); err != nil {
			return nil, err
		}
	}
	if entry := root["cue.mod"]; entry == nil || !entry.IsDir() || isLink(entry) {
		return lib, nil
	}
	entries, err := fs.ReadDir(fsys, "cue.mod")
	if err != nil {
		return nil, fmt.Errorf("reading cue.mod: %w", err)
	}
	mod := &source{Dir: "cue.mod"}
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "module.cue" }); i >= 0 {
		if err := (&reader{fsys: fsys}).read(mod, moduleFile, entries[i]); err != nil {
			return nil, err
		}
	}
	for _, f := range mod.Files {
		if lib.Module = modulePath(f.Text); lib.Module == "" {
			mod.refuse(moduleFile, "is not a module file", `make it valid CUE with a line such as module: "sluice.local/config"`)
		}
	}
	lib.Problems = mod.Problems
	return lib, nil
}

func modulePath(src []byte) string {
	if len(src) > maxParsedHere {
		return ""
	}
	file, err := parser.ParseFile(moduleFile, src)
	if err != nil {
		return ""
	}
	for _, f := range spelled([]*ast.File{file}, "module") {
		if lit, ok := f.Value.(*ast.BasicLit); ok {
			path, _, _ := strings.Cut(scalar(lit).text(), "@")
			return path
		}
	}
	return ""
}

// locate returns the directory under lib/ that an import path names, if any.
// Without a module file, any module path will do.
func (l *library) locate(path string) (string, bool) {
	dir, ok := strings.CutPrefix(path, l.Module+"/")
	if l.Module == "" {
		i := strings.Index("/"+path+"/", "/lib/")
		dir, ok = path[max(i, 0):], i >= 0
	}
	return dir, ok && (dir == "lib" || strings.HasPrefix(dir, "lib/"))
}
