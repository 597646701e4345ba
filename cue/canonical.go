package cue

import (
	"errors"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/format"
	"cuelang.org/go/cue/parser"
	"cuelang.org/go/cue/token"
)

// canonical returns a constraint as source that stands alone.
func (e *evaluator) canonical(v cue.Value) (Schema, error) {
	if err := v.Validate(); err != nil {
		return "", err
	}
	exported, err := format.Node(v.Syntax(cue.InlineImports(true), cue.Attributes(false), cue.Docs(false)))
	if err != nil {
		return "", err
	}
	if schema, known := e.schemas[string(exported)]; known {
		return schema, nil
	}
	// Parsing again drops the comments, and gives nodes that nothing else shares.
	file, err := parser.ParseFile("", exported)
	if err != nil {
		return "", err
	}
	ast.Walk(file, nil, normalise)
	src, err := format.Node(file)
	if err != nil {
		return "", err
	}
	if len(src) == 0 || e.ctx.CompileBytes(src).Validate() != nil {
		// CUE's exporter leaves such a reference dangling.
		return "", errors.New("cannot stand alone: a definition that refers to itself must be declared inside the schema")
	}
	schema := Schema(strings.TrimSpace(string(src)))
	e.schemas[string(exported)] = schema
	return schema, nil
}

// normalise removes from a node, whose children are done, what does not bear on
// its meaning: layout, and the order of declarations and of conjuncts.
func normalise(n ast.Node) {
	ast.SetPos(n, token.NoPos)
	switch x := n.(type) {
	case *ast.File:
		sortDecls(x.Decls[len(x.Preamble()):])
	case *ast.ImportDecl:
		slices.SortFunc(x.Specs, func(a, b *ast.ImportSpec) int { return strings.Compare(a.Path.Value, b.Path.Value) })
	case *ast.StructLit:
		x.Lbrace, x.Rbrace = token.Blank.Pos(), token.Newline.Pos()
		sortDecls(x.Elts)
	case *ast.ListLit:
		x.Rbrack = token.NoPos
	case *ast.CallExpr:
		x.Lparen, x.Rparen = token.NoPos, token.NoPos
	case *ast.BinaryExpr:
		if x.OpPos = token.NoPos; x.Op == token.AND {
			terms := conjuncts(x)
			sortBySource(terms, func(term ast.Expr) ast.Decl { return &ast.EmbedDecl{Expr: term} })
			*x = *ast.NewBinExpr(token.AND, terms...).(*ast.BinaryExpr)
		}
	}
}

func conjuncts(expr ast.Expr) []ast.Expr {
	if x, ok := expr.(*ast.BinaryExpr); ok && x.Op == token.AND {
		return append(conjuncts(x.X), conjuncts(x.Y)...)
	}
	return []ast.Expr{expr}
}

func sortDecls(decls []ast.Decl) {
	sortBySource(decls, func(decl ast.Decl) ast.Decl { return decl })
	for _, decl := range decls {
		ast.SetRelPos(decl, token.Newline)
	}
}

func sortBySource[T ast.Node](nodes []T, declare func(T) ast.Decl) {
	keys := make(map[ast.Node]string, len(nodes))
	for _, n := range nodes {
		src, _ := format.Node(&ast.File{Decls: []ast.Decl{declare(n)}}) // An error shows when the whole is formatted.
		keys[n] = string(src)
		if _, open := ast.Node(n).(*ast.Ellipsis); open {
			keys[n] = "\xff"
		}
	}
	slices.SortFunc(nodes, func(a, b T) int { return strings.Compare(keys[a], keys[b]) })
}
