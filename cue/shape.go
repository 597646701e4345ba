package cue

import (
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/parser"
	"cuelang.org/go/cue/token"
)

//go:embed schema.cue
var schemaSource string

// A shape is one constraint of schema.cue in a form that Go can check. Unifying
// each job with the schema in the evaluator would cost ten times as much, and
// would report mistakes as disjunction traces.
type shape struct {
	kinds uint16 // one bit for each kind that fits
	want  string // what fits, in a user's words

	tests   []func(*value) bool
	alts    []*shape
	literal string

	fields   []*field
	key      *shape // of a map
	elem     *shape // of a map or a list
	minItems int
}

type field struct {
	name     string
	shape    *shape
	required bool
	fallback *value
	doc      string
}

func (s *shape) admits(k kind) bool { return s.kinds&(1<<k) != 0 }

func (s *shape) isSchema() bool { return s != nil && s.kinds == 1<<schemaKind }

func (s *shape) field(name string) *field {
	if s != nil {
		for _, f := range s.fields {
			if f.name == name {
				return f
			}
		}
	}
	return nil
}

// child returns the shape of a field or an item, or nil where there is none.
func (s *shape) child(name string) *shape {
	if f := s.field(name); f != nil {
		return f.shape
	}
	if s == nil {
		return nil
	}
	return s.elem
}

type shapeTable struct {
	directory, policy, name *shape
}

var shapes = sync.OnceValue(func() shapeTable {
	file, err := parser.ParseFile("schema.cue", schemaSource, parser.ParseComments)
	if err != nil {
		panic(err)
	}
	r := shapeReader{defs: map[string]*ast.Field{}, done: map[string]*shape{}}
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.Field); ok {
			r.defs[f.Label.(*ast.Ident).Name] = f
		}
	}
	return shapeTable{r.named("#Directory"), r.named("#Policy"), r.named("#Name")}
})

// A shapeReader reads the part of CUE that schema.cue uses, and panics on the
// rest, so that no rule there can go unchecked.
type shapeReader struct {
	defs map[string]*ast.Field
	done map[string]*shape
}

func (r shapeReader) named(name string) *shape {
	switch name {
	case "string":
		return &shape{kinds: 1 << stringKind, want: "text in double quotes"}
	case "bool":
		return &shape{kinds: 1 << boolKind, want: "true or false"}
	case "int":
		return &shape{kinds: 1 << intKind, want: "a whole number"}
	case "number":
		return &shape{kinds: 1<<intKind | 1<<floatKind, want: "a number"}
	case "_":
		return &shape{kinds: 1 << schemaKind}
	}
	if r.done[name] == nil {
		s := r.read(r.defs[name].Value)
		if want := attribute(r.defs[name], "want"); want != nil {
			s.want = want.Text
		}
		r.done[name] = s
	}
	return r.done[name]
}

func (r shapeReader) read(expr ast.Expr) *shape {
	switch x := expr.(type) {
	case *ast.Ident:
		return r.named(x.Name)
	case *ast.BasicLit:
		literal := scalar(x).Text
		return &shape{kinds: 1 << stringKind, want: x.Value, literal: literal,
			tests: []func(*value) bool{func(v *value) bool { return v.Text == literal }}}
	case *ast.UnaryExpr:
		return bounded(*r.named("string"), x)
	case *ast.BinaryExpr:
		left := r.read(x.X)
		if x.Op == token.AND {
			return bounded(*left, x.Y.(*ast.UnaryExpr))
		}
		alts := []*shape{left}
		if left.alts != nil {
			alts = left.alts
		}
		return anyOf(append(alts, r.read(x.Y)))
	case *ast.ListLit:
		last := len(x.Elts) - 1
		s := &shape{kinds: 1 << listKind, want: "a list", minItems: last, elem: r.read(x.Elts[last].(*ast.Ellipsis).Type)}
		if last > 0 {
			s.want = "a list that is not empty"
		}
		return s
	case *ast.StructLit:
		return r.structure(x)
	}
	panic(fmt.Sprintf("schema.cue: %T at %s", expr, expr.Pos()))
}

func anyOf(alts []*shape) *shape {
	s := &shape{alts: alts}
	var wants []string
	for _, alt := range alts {
		s.kinds |= alt.kinds
		wants = append(wants, alt.want)
	}
	s.want = either(wants)
	return s
}

func bounded(s shape, bound *ast.UnaryExpr) *shape {
	limit := scalar(bound.X.(*ast.BasicLit))
	var test func(*value) bool
	switch bound.Op {
	case token.MAT:
		pattern := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(limit.Text) })
		test = func(v *value) bool { return pattern().MatchString(v.Text) }
	case token.NEQ:
		test = func(v *value) bool { return v.Text != limit.Text }
	case token.GEQ:
		test = func(v *value) bool { return v.number() >= limit.number() }
		s.want += " from " + limit.Text
	case token.LEQ:
		test = func(v *value) bool { return v.number() <= limit.number() }
		if len(limit.Text) <= 4 { // A larger bound only prevents overflow.
			s.want += " to " + limit.Text
		}
	default:
		panic("schema.cue: bound " + bound.Op.String())
	}
	s.tests = append(s.tests[:len(s.tests):len(s.tests)], test)
	return &s
}

func (r shapeReader) structure(x *ast.StructLit) *shape {
	s := &shape{kinds: 1 << structKind, want: "fields in { }"}
	for _, decl := range x.Elts {
		if _, open := decl.(*ast.Ellipsis); open {
			continue
		}
		decl := decl.(*ast.Field)
		if pattern, ok := decl.Label.(*ast.ListLit); ok {
			s.key, s.elem = r.read(pattern.Elts[0]), r.read(decl.Value)
			continue
		}
		f := &field{
			name: decl.Label.(*ast.Ident).Name, shape: r.read(decl.Value),
			required: decl.Constraint == token.NOT, fallback: attribute(decl, "default"),
		}
		if f.fallback != nil {
			f.fallback.shape = f.shape
		}
		if docs := ast.Comments(decl); len(docs) > 0 {
			f.doc = strings.TrimPrefix(docs[0].List[0].Text, "// ")
		}
		s.fields = append(s.fields, f)
	}
	return s
}

// attribute returns the value in the field's @name(…), or nil.
func attribute(f *ast.Field, name string) *value {
	for _, attr := range f.Attrs {
		key, body := attr.Split()
		if key != name {
			continue
		}
		if s, err := strconv.Unquote(body); err == nil {
			return &value{Kind: stringKind, Text: s}
		}
		switch body {
		case "{}":
			return &value{Kind: structKind}
		case "true", "false":
			return &value{Kind: boolKind, Text: body}
		}
		return &value{Kind: intKind, Text: body}
	}
	return nil
}
