package cue

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/cuecontext"
	cueerrors "cuelang.org/go/cue/errors"
	cuejson "cuelang.org/go/encoding/json"
	"cuelang.org/go/encoding/yaml"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice-ci/sluice/internal/text"
)

const maxMisfits = 10

// A document is an output or an answer.
type document struct {
	Name string
	Data []byte
}

// check returns why the document does not fit the schema, or "".
func (d *document) check(s Schema) string {
	ctx := cuecontext.New()
	schema := ctx.CompileString(string(s))
	if err := schema.Validate(); err != nil {
		return d.say(0, "its schema is not valid: "+message(cueerrors.Errors(err)[0]))
	}
	data, err := plainText(d.Data)
	if err != nil || !utf8.Valid(data) {
		return d.say(0, "is not UTF-8 text")
	}
	if schema.IncompleteKind() == cue.StringKind {
		// An editor or echo ends the last line, which the author does not count.
		for _, content := range []string{string(data), strings.TrimSuffix(string(data), "\n")} {
			if schema.Unify(ctx.Encode(content)).Validate(cue.Concrete(true)) == nil {
				return ""
			}
		}
		return d.say(0, "its text must fit "+describe(schema))
	}
	file, refusal := d.parse(data)
	if refusal == "" {
		refusal = d.checkTree(file)
	}
	if refusal != "" {
		return refusal
	}
	doc := ctx.BuildFile(file)
	if doc.Err() != nil {
		return d.say(0, "is not plain data")
	}
	return d.misfits(schema, doc)
}

func (d *document) say(line int, cause string) string {
	if line > 0 {
		return text.Line(fmt.Sprintf("%s:%d: %s", d.Name, line, cause))
	}
	return text.Line(d.Name + ": " + cause)
}

// parse words syntax errors itself, since the parsers quote what they found.
func (d *document) parse(data []byte) (*ast.File, string) {
	if ext := strings.ToLower(path.Ext(d.Name)); ext == ".yaml" || ext == ".yml" {
		file, err := yaml.Extract("yaml", data)
		if err != nil {
			line, _ := strconv.Atoi(regexp.MustCompile(`^(?:yaml:(\d+))?`).FindStringSubmatch(err.Error())[1])
			return nil, d.say(line, "is not valid YAML")
		}
		return file, ""
	}
	if refusal := d.checkJSON(data); refusal != "" {
		return nil, refusal
	}
	expr, err := cuejson.Extract("json", data)
	if err != nil {
		return nil, d.say(0, "is not valid JSON")
	}
	return &ast.File{Decls: []ast.Decl{&ast.EmbedDecl{Expr: expr}}}, ""
}

const repeatedKey = "repeats a key, so readers could disagree on its value"

func tooDeep() string { return fmt.Sprintf("is nested more than %d deep", maxDepth) }

func tooMany() string {
	return fmt.Sprintf("is over the limit for a file with a schema: %d values, and %d items in one list or object", maxDataValues, maxDataItems)
}

// checkJSON is stricter than CUE's reader, and refuses before a tree is built.
func (d *document) checkJSON(data []byte) string {
	dec := jsontext.NewDecoder(bytes.NewReader(data))
	refuse := func(offset int64, cause string) string {
		return d.say(1+bytes.Count(data[:min(int(offset), len(data))], []byte("\n")), cause)
	}
	for tokens := 0; ; tokens++ {
		ended := tokens > 0 && dec.StackDepth() == 0
		_, err := dec.ReadToken()
		offset := dec.InputOffset()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			offset = syntax.ByteOffset
		}
		switch {
		case errors.Is(err, io.EOF) && ended:
			return ""
		case errors.Is(err, io.EOF) && tokens == 0:
			return d.say(0, "is empty, but its schema expects JSON")
		case errors.Is(err, jsontext.ErrDuplicateName):
			return refuse(offset, repeatedKey)
		case err != nil || ended:
			return refuse(offset, "is not valid JSON")
		case dec.StackDepth() > maxDepth:
			return refuse(offset, tooDeep())
		case tokens > 3*maxDataValues: // A value takes a name and two brackets at most.
			return d.say(0, tooMany())
		}
	}
}

// checkTree keeps from the evaluator what it would merge, or be slow on.
func (d *document) checkTree(file *ast.File) (refusal string) {
	depth, values := 0, 0
	ast.Walk(file, func(n ast.Node) bool {
		var decls []ast.Decl
		items := 0
		switch x := n.(type) {
		case *ast.File:
			decls = x.Decls
		case *ast.StructLit:
			decls = x.Elts
		case *ast.ListLit:
			items = len(x.Elts)
		}
		items += len(decls)
		if values += items; items > maxDataItems || values > maxDataValues {
			refusal = d.say(0, tooMany())
			return false
		}
		seen := map[string]bool{}
		for _, decl := range decls {
			if f, ok := decl.(*ast.Field); ok {
				name, _, _ := ast.LabelName(f.Label)
				if seen[name] {
					refusal = d.say(f.Pos().Line(), repeatedKey)
				}
				seen[name] = true
			}
		}
		if depth += nesting(n); depth > maxDepth && refusal == "" {
			refusal = d.say(n.Pos().Line(), tooDeep())
		}
		return refusal == ""
	}, func(n ast.Node) { depth -= nesting(n) })
	return refusal
}

func nesting(n ast.Node) int {
	switch n.(type) {
	case *ast.StructLit, *ast.ListLit:
		return 1
	}
	return 0
}

// misfits describes each place by what the schema wants there, never by what
// the document holds.
func (d *document) misfits(schema, doc cue.Value) string {
	var lines, places []string
	for _, err := range cueerrors.Errors(schema.Unify(doc).Validate(cue.Concrete(true))) {
		// A schema's own definitions are no part of the document's path.
		steps := slices.DeleteFunc(slices.Clone(err.Path()), func(step string) bool { return strings.HasPrefix(strings.TrimPrefix(step, "_"), "#") })
		place := strings.Join(steps, ".")
		if slices.Contains(places, place) {
			continue
		}
		if len(places) == maxMisfits {
			lines = append(lines, d.say(0, "has further mistakes"))
			break
		}
		places = append(places, place)
		wanted, found, line := schema, doc, 1
		for _, step := range steps {
			sel, other := selectors(step)
			if found = found.LookupPath(cue.MakePath(sel)); found.Exists() {
				line = max(found.Pos().Line(), line)
			}
			wanted = constraint(wanted, sel, other)
		}
		format, _ := err.Msg()
		cause := "does not fit the schema"
		switch {
		case strings.Contains(format, "not allowed"):
			cause = "is not a field of the schema"
		case !found.Exists():
			cause = "is missing"
		case wanted.Exists():
			cause = "must fit " + describe(wanted)
		}
		if place != "" {
			cause = text.Clip(place, maxQuoted) + ": " + cause
		}
		lines = append(lines, d.say(line, cause))
	}
	return strings.Join(lines, "\n")
}

// selectors returns the selector for a step of an error's path, and the one for
// any step of its sort.
func selectors(step string) (exact, other cue.Selector) {
	if i, err := strconv.Atoi(step); err == nil {
		return cue.Index(i), cue.AnyIndex
	}
	if name, err := strconv.Unquote(step); err == nil {
		step = name
	}
	return cue.Str(step), cue.AnyString
}

func constraint(schema cue.Value, exact, other cue.Selector) cue.Value {
	if exact.LabelType() == cue.StringLabel {
		exact = exact.Optional()
	}
	if v := schema.LookupPath(cue.MakePath(exact)); v.Exists() {
		return v
	}
	return schema.LookupPath(cue.MakePath(other))
}

func describe(schema cue.Value) string {
	return text.Clip(strings.Join(strings.Fields(fmt.Sprint(schema)), " "), 2*maxQuoted)
}
