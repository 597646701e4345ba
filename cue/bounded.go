package cue

import (
	"os"
	"strconv"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/token"
)

// A weight counts what can make an evaluation grow. Starting the child takes
// longer than loading a small repo, so CUE that is too light to run away is
// evaluated without it.
type weight struct {
	bytes, nodes int
	// References copy values, and templates that apply each other square the
	// copies; this many make a few hundred at most.
	references int
	// Each alternative can double the candidates for a scalar.
	alternatives int
	unbounded    bool
}

func (w weight) light() bool {
	return !w.unbounded && w.bytes <= 16<<10 && w.nodes <= 500 && w.references <= 10 && w.alternatives <= 8
}

func (w *weight) add(more weight) {
	w.bytes += more.bytes
	w.nodes += more.nodes
	w.references += more.references
	w.alternatives += more.alternatives
	w.unbounded = w.unbounded || !more.light()
}

// A scale weighs directories with what they import, each package once.
type scale struct {
	lib      *library
	packages map[string]weight
}

func (sc *scale) weigh(s *source, files []*ast.File) weight {
	w := weight{bytes: s.size()}
	for _, file := range files {
		ast.Walk(file, w.count, nil)
		for spec := range file.ImportSpecs() {
			path, _ := strconv.Unquote(spec.Path.Value)
			w.add(sc.weighImport(path))
		}
	}
	return w
}

func (sc *scale) weighImport(path string) weight {
	dir, inLib := sc.lib.locate(ast.ParseImportPath(path).Path)
	s := sc.lib.Packages[dir]
	if !inLib || s == nil || s.size() > maxParsedHere {
		return weight{unbounded: true}
	}
	if _, known := sc.packages[dir]; !known {
		sc.packages[dir] = weight{unbounded: true} // For packages that import each other.
		if files, problems := s.parse(); problems == nil {
			sc.packages[dir] = sc.weigh(s, files)
		}
	}
	return sc.packages[dir]
}

// count takes every construct that it does not know for unbounded: loops,
// calls, repetition with *, aliases and experiments among them.
func (w *weight) count(n ast.Node) bool {
	w.nodes++
	switch x := n.(type) {
	case *ast.File, *ast.EmbedDecl, *ast.StructLit, *ast.ListLit, *ast.BasicLit, *ast.BottomLit,
		*ast.Interpolation, *ast.ParenExpr, *ast.UnaryExpr, *ast.Comprehension, *ast.IfClause:
	case *ast.Package:
		return false
	case *ast.ImportDecl:
		for _, spec := range x.Specs {
			path, _ := strconv.Unquote(spec.Path.Value)
			w.unbounded = w.unbounded || spec.Name != nil && isBasicType(spec.Name.Name) || isBasicType(ast.ParseImportPath(path).Qualifier)
		}
		return false
	case *ast.Ident:
		if !isBasicType(x.Name) {
			w.references++
		}
	case *ast.SelectorExpr:
		ast.Walk(x.X, w.count, nil)
		return false
	case *ast.Ellipsis:
		w.unbounded = w.unbounded || x.Type != nil && !isFlat(x.Type)
	case *ast.BinaryExpr:
		if x.Op == token.OR {
			w.alternatives++
		}
		w.unbounded = w.unbounded || x.Op == token.MUL || x.Op == token.OR && !isFlat(x)
	case *ast.Field:
		w.unbounded = w.unbounded || x.Alias != nil
		switch label := x.Label.(type) {
		case *ast.Ident:
			w.unbounded = w.unbounded || isBasicType(label.Name)
		case *ast.ListLit: // A pattern copies its value to every field.
			w.unbounded = w.unbounded || !isFlat(x.Value) || len(label.Elts) != 1 || !isFlat(label.Elts[0])
		default:
			ast.Walk(label, w.count, nil)
		}
		ast.Walk(x.Value, w.count, nil)
		return false
	default:
		w.unbounded = true
	}
	return w.light()
}

func isBasicType(name string) bool {
	return name == "string" || name == "int" || name == "number" || name == "float" || name == "bool" || name == "_"
}

// isFlat reports whether the expression is made of scalars and lists of them, with
// no reference.
func isFlat(expr ast.Expr) bool {
	switch x := expr.(type) {
	case *ast.BasicLit:
		return true
	case *ast.Ident:
		return isBasicType(x.Name)
	case *ast.UnaryExpr:
		return isFlat(x.X)
	case *ast.ParenExpr:
		return isFlat(x.X)
	case *ast.BinaryExpr:
		return isFlat(x.X) && isFlat(x.Y)
	case *ast.ListLit:
		for _, item := range x.Elts {
			if rest, ok := item.(*ast.Ellipsis); ok {
				item = rest.Type
			}
			if item != nil && !isScalarTerm(item) {
				return false
			}
		}
		return true
	}
	return false
}

func isScalarTerm(expr ast.Expr) bool {
	switch expr.(type) {
	case *ast.BasicLit, *ast.Ident:
		return isFlat(expr)
	}
	return false
}

// evaluateLight returns nil where the directory is for the child to evaluate.
func (w *worker) evaluateLight(s *source, files []*ast.File) (out *outcome) {
	// These would change the evaluator here, and the child does not see them.
	if os.Getenv("CUE_EXPERIMENT") != "" || os.Getenv("CUE_DEBUG") != "" {
		return nil
	}
	if !w.scale.weigh(s, files).light() {
		return nil
	}
	defer func() {
		if recover() != nil { // A fault of the evaluator; the child reports it.
			w.here, out = evaluator{lib: w.lib}, nil
		}
	}()
	return w.here.evaluate(s, files)
}
