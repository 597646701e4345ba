package cue

import (
	"strconv"
	"strings"
	"unicode"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/literal"
	"cuelang.org/go/cue/token"
)

// plainData returns the value of files that spell out data and nothing else, as
// most do, without the evaluator. It returns nil for all others, and for every
// conflict, so the evaluator alone decides what is not plain.
func plainData(files []*ast.File, s *shape) *value {
	root := &value{Kind: structKind}
	for _, file := range files {
		if !addFields(root, file.Decls, s, 0) {
			return nil
		}
	}
	if !mergeFields(root) {
		return nil
	}
	return root
}

func addFields(v *value, decls []ast.Decl, s *shape, depth int) bool {
	for _, decl := range decls {
		if _, ok := decl.(*ast.Package); ok {
			continue
		}
		f, ok := decl.(*ast.Field)
		if !ok {
			return false
		}
		name, ok := plainLabel(f)
		if !ok {
			return false
		}
		kid := plainValue(f.Value, s.child(name), depth+1)
		if kid == nil {
			return false
		}
		kid.Name, kid.Pos = name, position(f.Pos())
		v.Kids = append(v.Kids, kid)
	}
	return true
}

// plainLabel returns the name of a regular field. The evaluator normalises
// names that are not ASCII.
func plainLabel(f *ast.Field) (string, bool) {
	name, isIdent, err := ast.LabelName(f.Label)
	_, aliased := f.Label.(*ast.Alias)
	return name, err == nil && !aliased && f.Alias == nil && f.Constraint == token.ILLEGAL &&
		(!isIdent || name[0] != '_' && name[0] != '#') &&
		!strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII })
}

func plainValue(expr ast.Expr, s *shape, depth int) *value {
	if s.isSchema() || depth >= maxDepth {
		return nil
	}
	switch x := expr.(type) {
	case *ast.BasicLit:
		return scalar(x)
	case *ast.StructLit:
		if v := (&value{Kind: structKind}); addFields(v, x.Elts, s, depth) {
			return v
		}
	case *ast.ListLit:
		v := &value{Kind: listKind, Kids: make([]*value, len(x.Elts))}
		for i, item := range x.Elts {
			if v.Kids[i] = plainValue(item, s.child(""), depth+1); v.Kids[i] == nil {
				return nil
			}
			v.Kids[i].Pos = position(item.Pos())
		}
		return v
	}
	return nil
}

// scalar returns nil for bytes, and for a number that the evaluator might spell
// differently.
func scalar(lit *ast.BasicLit) *value {
	switch lit.Kind {
	case token.NULL:
		return &value{Kind: nullKind, Text: lit.Value}
	case token.TRUE, token.FALSE:
		return &value{Kind: boolKind, Text: lit.Value}
	case token.INT:
		if n, err := strconv.ParseInt(lit.Value, 10, 64); err == nil && strconv.FormatInt(n, 10) == lit.Value {
			return &value{Kind: intKind, Text: lit.Value}
		}
	case token.FLOAT:
		if n, err := strconv.ParseFloat(lit.Value, 64); err == nil && n >= 0.001 && strconv.FormatFloat(n, 'f', -1, 64) == lit.Value {
			return &value{Kind: floatKind, Text: lit.Value}
		}
	case token.STRING:
		if s, err := literal.Unquote(lit.Value); err == nil && strings.TrimLeft(lit.Value, "#")[0] == '"' {
			return &value{Kind: stringKind, Text: s}
		}
	}
	return nil
}

// mergeFields unifies structs of one name, and fails on any other repeat.
func mergeFields(v *value) bool {
	if v.Kind == structKind {
		sortFields(v.Kids)
		merged := v.Kids[:0]
		for _, kid := range v.Kids {
			if len(merged) == 0 || merged[len(merged)-1].Name != kid.Name {
				merged = append(merged, kid)
			} else if first := merged[len(merged)-1]; first.Kind == structKind && kid.Kind == structKind {
				first.Kids = append(first.Kids, kid.Kids...)
			} else {
				return false
			}
		}
		v.Kids = merged
	}
	for _, kid := range v.Kids {
		if !mergeFields(kid) {
			return false
		}
	}
	return true
}
