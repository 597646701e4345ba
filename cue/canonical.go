package cue

import (
	"fmt"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/format"
	"cuelang.org/go/cue/token"
)

// canonical returns a constraint as source that stands alone.
func (e *evaluator) canonical(v cue.Value) (Schema, error) {
	if err := v.Validate(); err != nil {
		return "", err
	}
	node := v.Syntax(cue.InlineImports(true), cue.Attributes(false), cue.Docs(false))
	ast.Walk(node, nil, normalise)
	src, err := format.Node(node)
	if err != nil {
		return "", err
	}
	schema := Schema(strings.TrimSpace(string(src)))
	err, known := e.schemas[schema]
	if !known {
		if err = e.ctx.CompileString(string(schema)).Validate(); err != nil {
			err = fmt.Errorf("cannot stand alone as a schema: %w", err)
		}
		e.schemas[schema] = err
	}
	return schema, err
}

// normalise removes from a node, whose children are done, what does not bear on
// its meaning: comments, layout and the order of declarations.
func normalise(n ast.Node) {
	ast.SetComments(n, nil)
	ast.SetPos(n, token.NoPos)
	switch x := n.(type) {
	case *ast.File:
		sortDecls(x.Decls[len(x.Preamble()):])
	case *ast.StructLit:
		x.Lbrace, x.Rbrace = token.Blank.Pos(), token.Newline.Pos()
		sortDecls(x.Elts)
	case *ast.ListLit:
		x.Rbrack = token.NoPos
	case *ast.CallExpr:
		x.Lparen, x.Rparen = token.NoPos, token.NoPos
	case *ast.BinaryExpr:
		x.OpPos = token.NoPos
	}
}

func sortDecls(decls []ast.Decl) {
	keys := make(map[ast.Decl]string, len(decls))
	for _, decl := range decls {
		src, _ := format.Node(decl) // An error shows when the whole is formatted.
		keys[decl] = string(src)
		if _, open := decl.(*ast.Ellipsis); open {
			keys[decl] = "\xff"
		}
	}
	slices.SortFunc(decls, func(a, b ast.Decl) int { return strings.Compare(keys[a], keys[b]) })
	for _, decl := range decls {
		ast.SetRelPos(decl, token.Newline)
	}
}
