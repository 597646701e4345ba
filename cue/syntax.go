package cue

import (
	"bytes"
	"fmt"
	"strings"

	"cuelang.org/go/cue/ast"
	cueerrors "cuelang.org/go/cue/errors"
	"cuelang.org/go/cue/parser"
	"cuelang.org/go/cue/token"

	"github.com/sluice-ci/sluice/internal/text"
)

// maxParsedHere bounds the CUE that is parsed outside the child process, where
// the parser's use of memory has no limit.
const maxParsedHere = 256 << 10

// loneReturn finds the first line with a CR that no LF follows, or 0. After a
// comment, what an editor shows as further lines would be part of that comment.
func loneReturn(data []byte) int {
	n := 0
	for line := range bytes.Lines(data) {
		if n++; bytes.IndexByte(bytes.TrimRight(line, "\r\n"), '\r') >= 0 {
			return n
		}
	}
	return 0
}

// unquotedName returns the name, such as my-job or mail.txt, whose colon a
// syntax error is at. CUE takes it for an expression and asks for a comma.
func unquotedName(data []byte, offset int) string {
	if offset < 0 || offset >= len(data) || data[offset] != ':' {
		return ""
	}
	before := bytes.TrimRightFunc(data[:offset], func(r rune) bool { return r == '-' || r == '.' || isWordChar(r) })
	if name := data[len(before):offset]; bytes.ContainsAny(name, "-.") {
		return string(name)
	}
	return ""
}

func (s *source) size() int {
	size := 0
	for _, f := range s.Files {
		size += len(f.Text)
	}
	return size
}

// parse returns the syntax of the files, as far as it can be made out.
func (s *source) parse() ([]*ast.File, Problems) {
	var files []*ast.File
	var problems Problems
	for _, f := range s.Files {
		file, err := parser.ParseFile(f.Path, f.Text)
		if file != nil {
			files = append(files, file)
		}
		if line := loneReturn(f.Text); line > 0 && bytes.IndexByte(f.Text, 0) < 0 {
			problems = append(problems, Problem{Position: Position{File: f.Path, Line: line, Column: 1},
				Cause: "a line ends in a carriage return alone, which CUE does not take for a line end", Next: "save the file with LF or CRLF line ends"})
		} else if err != nil {
			// What follows the first syntax error is mostly its echo.
			p := s.problem(cueerrors.Errors(err)[0], "correct the syntax here or just before")
			if bytes.IndexByte(f.Text, 0) >= 0 || strings.Contains(p.Cause, "UTF-8") {
				p.Cause, p.Next = "the file is not UTF-8 text", "save it as UTF-8"
			} else if name := unquotedName(f.Text, cueerrors.Errors(err)[0].Position().Offset()); name != "" {
				p.Cause, p.Next = "a name with - or . in it needs double quotes", "write "+quote(name)
			}
			problems = append(problems, p)
		} else if bytes.IndexByte(f.Text, '@') >= 0 {
			problems = append(problems, outsideInfluence(file)...)
		}
	}
	return files, problems
}

// outsideInfluence finds the attributes by which stock cue lets other files or
// the command line change a value. Ignoring one would misread the file.
func outsideInfluence(file *ast.File) Problems {
	var problems Problems
	ast.Walk(file, func(n ast.Node) bool {
		if attr, ok := n.(*ast.Attribute); ok && len(problems) < maxProblems {
			switch name, _ := attr.Split(); name {
			case "embed", "extern", "tag", "if", "ignore":
				problems = append(problems, Problem{Position: position(attr.Pos()),
					Cause: "@" + name + " is not supported: a value depends on CUE files alone", Next: "remove it, and write the value itself"})
			}
		}
		return true
	}, nil)
	return problems
}

// onePackage refuses files that stock cue would evaluate apart.
func onePackage(files []*ast.File) Problems {
	first := ""
	for _, file := range files {
		if name := file.PackageName(); first == "" {
			first = name
		} else if name != "" && name != first {
			return Problems{{Position: position(file.Pos()),
				Cause: fmt.Sprintf("package %s differs from package %s beside it", label(name), label(first)),
				Next:  "give all files of a directory one package name"}}
		}
	}
	return nil
}

// problem restates one of CUE's errors, at a place in this directory if it
// names one.
func (s *source) problem(err cueerrors.Error, next string) Problem {
	p := Problem{Position: s.start(), Field: text.Line(text.Clip(strings.Join(err.Path(), "."), maxCause)), Cause: message(err), Next: next}
	for i, pos := range cueerrors.Positions(err) {
		here := strings.HasPrefix(pos.Filename(), s.Dir+"/")
		if here || i == 0 && pos.Filename() != "" && pos.Filename() != schemaFile {
			p.Position = position(pos)
		}
		if here {
			break
		}
	}
	return p
}

func message(err cueerrors.Error) string {
	format, _ := err.Msg()
	if strings.Contains(format, "empty disjunction") {
		return "fits none of the values that are allowed for it"
	}
	msg := cueerrors.StringWithConfig(err, &cueerrors.Config{OmitPath: true})
	return text.Line(text.Clip(msg, maxCause))
}

func position(pos token.Pos) Position {
	p := pos.Position()
	return Position{File: p.Filename, Line: p.Line, Column: p.Column}
}

// spelled returns the fields that are written out at a path of labels.
func spelled(files []*ast.File, path ...string) []*ast.Field {
	var decls []ast.Decl
	for _, file := range files {
		decls = append(decls, file.Decls...)
	}
	var fields []*ast.Field
	for _, name := range path {
		fields = nil
		for _, decl := range decls {
			if f, ok := decl.(*ast.Field); ok {
				if label, plain := plainLabel(f); plain && label == name {
					fields = append(fields, f)
				}
			}
		}
		decls = inside(fields)
	}
	return fields
}

func inside(fields []*ast.Field) []ast.Decl {
	var decls []ast.Decl
	for _, f := range fields {
		for _, term := range conjuncts(f.Value) {
			if block, ok := term.(*ast.StructLit); ok {
				decls = append(decls, block.Elts...)
			}
		}
	}
	return decls
}

// spelledJobs returns the jobs whose names can be read off a directory that
// could not be evaluated.
func (s *source) spelledJobs() []*value {
	if s.size() > maxParsedHere {
		return nil
	}
	var jobs []*value
	files, _ := s.parse()
	for _, decl := range inside(spelled(files, "jobs")) {
		if f, ok := decl.(*ast.Field); ok {
			if name, ok := plainLabel(f); ok {
				jobs = append(jobs, &value{Name: name, Pos: position(f.Pos())})
			}
		}
	}
	return jobs
}
