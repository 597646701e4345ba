package cue

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/build"
	"cuelang.org/go/cue/cuecontext"
	cueerrors "cuelang.org/go/cue/errors"
)

const (
	policyDir  = "policy"
	schemaFile = "cue.mod/pkg/" + schemaImport + "/schema.cue"
	// A CUE context only grows, so it is renewed after this many values.
	valuesPerContext = 500
)

// An outcome is a directory's value, or the problems that left it without one.
type outcome struct {
	Root     *value
	Problems Problems
}

func (s *source) shape() *shape {
	if s.Dir == policyDir {
		return shapes().policy
	}
	return shapes().directory
}

// settle returns the outcome that the syntax alone decides, or else the files
// for the evaluator.
func (s *source) settle() (*outcome, []*ast.File) {
	files, problems := s.parse()
	if problems == nil {
		problems = onePackage(files)
	}
	if problems != nil {
		return &outcome{Problems: problems}, nil
	}
	if root := plainData(files, s.shape()); root != nil {
		return &outcome{Root: root}, nil
	}
	return nil, files
}

// An evaluator evaluates directories one after another, each in isolation,
// compiling what they import once. Nothing can stop it from inside the process.
type evaluator struct {
	lib *library

	ctx      *cue.Context
	imported map[string]*imported
	schemas  map[string]Schema // by exported source
	values   int
}

type imported struct {
	inst     *build.Instance // nil while its own imports are being resolved
	problems Problems
}

func (e *evaluator) evaluate(s *source, files []*ast.File) *outcome {
	if e.ctx == nil || e.values > valuesPerContext {
		*e = evaluator{lib: e.lib, ctx: cuecontext.New(), imported: map[string]*imported{}, schemas: map[string]Schema{}}
	}
	inst, problems := e.instance(s, files)
	if problems != nil {
		return &outcome{Problems: problems}
	}
	root := e.ctx.BuildInstance(inst)
	if inst.Err != nil {
		return &outcome{Problems: s.problems(inst.Err)}
	}
	c := converter{evaluator: e, source: s, files: files}
	v := c.convert(root, s.shape(), s.start())
	switch {
	case c.bytes > maxValueBytes:
		return s.failure(fmt.Sprintf("evaluates to more than the limit of %d MiB", maxValueBytes>>20))
	case v.Kind == brokenKind && root.Err() != nil:
		return &outcome{Problems: s.problems(root.Err())}
	}
	return &outcome{Root: v}
}

func (s *source) problems(err error) Problems {
	var problems Problems
	for _, err := range cueerrors.Errors(err) {
		p := s.problem(err, "correct the CUE here")
		// The rest of a failed disjunction lists each alternative.
		echo := slices.ContainsFunc(problems, func(q Problem) bool { return q.Field != "" && q.Field == p.Field })
		if !echo && len(problems) < maxProblems {
			problems = append(problems, p)
		}
	}
	return problems
}

func (s *source) failure(cause string) *outcome {
	return &outcome{Problems: Problems{{Position: s.start(), Cause: s.Dir + " " + cause,
		Next: "look for a runaway comprehension or recursion, or split the jobs among directories"}}}
}

// instance joins the files with their imports. No loader is involved, so they
// can reach nothing but what is handed to them here.
func (e *evaluator) instance(s *source, files []*ast.File) (*build.Instance, Problems) {
	inst := build.NewContext().NewInstance(s.Dir, nil)
	var problems Problems
	for _, file := range files {
		if err := inst.AddSyntax(file); err != nil {
			return nil, s.problems(err)
		}
		for spec := range file.ImportSpecs() {
			dep, more := e.resolve(s, spec)
			if problems = append(problems, more...); dep != nil && !slices.Contains(inst.Imports, dep) {
				inst.Imports = append(inst.Imports, dep)
			}
			if len(problems) >= maxProblems {
				return nil, problems[:maxProblems]
			}
		}
	}
	return inst, problems
}

// resolve returns nothing for a package of the standard library.
func (e *evaluator) resolve(from *source, spec *ast.ImportSpec) (*build.Instance, Problems) {
	spelled, _ := strconv.Unquote(spec.Path.Value)
	refuse := func(cause, next string) (*build.Instance, Problems) {
		return nil, Problems{{Position: position(spec.Pos()), Cause: "cannot import " + quote(spelled) + ": " + cause, Next: next}}
	}
	path := ast.ParseImportPath(spelled)
	dir, inLib := e.lib.locate(path.Path)
	var s *source
	switch {
	case path.Path == schemaImport:
		s = &source{Dir: "cue.mod", Files: []sourceFile{{schemaFile, []byte(schemaSource)}}}
	case !inLib && !strings.Contains(path.Path, "."):
		return nil, nil
	case from.Dir == policyDir:
		return refuse("the policy is evaluated alone", "import only CUE's standard library and "+quote(schemaImport))
	case e.lib.Problems != nil:
		return nil, e.lib.Problems
	case !inLib:
		module := e.lib.Module
		if module == "" {
			module = "MODULE"
		}
		return refuse("it is outside lib/", fmt.Sprintf("import only CUE's standard library, %q and packages under %s", schemaImport, quote(module+"/lib")))
	default:
		if s = e.lib.Packages[dir]; s == nil {
			return refuse("there is no directory "+quote(dir), "create it; links and submodules are not followed")
		}
	}
	pkg := e.imported[spelled]
	if pkg == nil {
		pkg = &imported{}
		e.imported[spelled] = pkg
		files, problems := s.parse()
		files = slices.DeleteFunc(files, func(f *ast.File) bool { return f.PackageName() != path.Qualifier })
		switch pkg.problems = append(problems, s.Problems...); {
		case pkg.problems != nil:
		case len(files) == 0:
			delete(e.imported, spelled)
			return refuse(fmt.Sprintf("no file in %s is in package %s", quote(s.Dir), label(path.Qualifier)),
				"start its files with that package line, or add :PACKAGE to the import")
		default:
			if pkg.inst, pkg.problems = e.instance(s, files); pkg.inst != nil {
				pkg.inst.ImportPath = spelled
			}
		}
	}
	if pkg.inst == nil && pkg.problems == nil {
		return refuse("the packages import each other", "move what they share into a third package")
	}
	return pkg.inst, pkg.problems
}
