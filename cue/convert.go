package cue

import (
	"fmt"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	cueerrors "cuelang.org/go/cue/errors"

	"github.com/sluice-ci/sluice/internal/text"
)

// valueBytes is about what a value costs besides its text.
const valueBytes = 128

// A converter copies one directory's value out of the evaluator.
type converter struct {
	*evaluator
	source        *source
	files         []*ast.File
	path          []string // of the value in hand
	bytes, errors int
}

// convert keeps each error at its field, so that all of them are reported and
// the names of the jobs stay known. near is the position of the parent.
func (c *converter) convert(v cue.Value, s *shape, near Position) *value {
	out := &value{Pos: near}
	// A field from lib/ is placed at the job that uses it.
	if pos := v.Pos(); strings.HasPrefix(pos.Filename(), c.source.Dir+"/") {
		out.Pos = position(pos)
	}
	c.values++
	switch {
	case c.bytes > maxValueBytes:
	case len(c.path) > maxDepth:
		out.Text = tooDeep()
	case s.isSchema():
		if schema, err := c.canonical(v); err != nil {
			c.blame(out, err)
		} else {
			out.Kind, out.Text = schemaKind, string(schema)
		}
	default:
		c.fill(out, v, s)
	}
	c.bytes += valueBytes + len(out.Text)
	return out
}

func (c *converter) fill(out *value, v cue.Value, s *shape) {
	v, _ = v.Default()
	var err error
	switch v.Kind() {
	case cue.StringKind:
		out.Kind = stringKind
		out.Text, err = v.String()
	case cue.NullKind:
		err = out.setJSON(nullKind, v)
	case cue.BoolKind:
		err = out.setJSON(boolKind, v)
	case cue.IntKind:
		err = out.setJSON(intKind, v)
	case cue.FloatKind:
		err = out.setJSON(floatKind, v)
	case cue.BytesKind:
		out.Text = "single quotes make bytes, not text"
	case cue.ListKind:
		out.Kind = listKind
		var items cue.Iterator
		for items, err = v.List(); err == nil && items.Next(); {
			c.addKid(out, "", items.Value(), s)
		}
	case cue.StructKind:
		err = c.fields(out, v, s)
	default:
		if err = v.Err(); err == nil {
			out.Text = "has no definite value, only " + text.Line(text.Clip(fmt.Sprint(v), maxQuoted))
		} else if c.fields(out, v, s) == nil && out.holdsBroken() {
			return // The error lies deeper.
		}
	}
	if err != nil {
		c.blame(out, err)
	}
}

func (v *value) setJSON(k kind, from cue.Value) error {
	spelled, err := from.MarshalJSON()
	v.Kind, v.Text = k, string(spelled)
	return err
}

func (v *value) holdsBroken() bool {
	return v.Kind == brokenKind || slices.ContainsFunc(v.Kids, (*value).holdsBroken)
}

func (c *converter) fields(out *value, v cue.Value, s *shape) error {
	out.Kind = structKind
	fields, err := v.Fields()
	for err == nil && fields.Next() {
		name := ""
		if sel := fields.Selector(); sel.LabelType() == cue.StringLabel {
			name = sel.Unquoted()
		} else {
			out.Kind = listKind // A list with a broken item.
		}
		c.addKid(out, name, fields.Value(), s)
	}
	sortFields(out.Kids)
	return err
}

func (c *converter) addKid(out *value, name string, v cue.Value, parent *shape) {
	c.path = append(c.path, name)
	kid := c.convert(v, parent.child(name), out.Pos)
	c.path = c.path[:len(c.path)-1]
	kid.Name = name
	c.bytes += len(name)
	out.Kids = append(out.Kids, kid)
}

func (c *converter) blame(out *value, err error) {
	p := c.source.problem(cueerrors.Errors(err)[0], "")
	out.Kind, out.Text, out.Kids = brokenKind, p.Cause, nil
	if p.Position != c.source.start() {
		out.Pos = p.Position
	}
	// The evaluator names every place that took part; the field itself is the best.
	if c.errors++; c.errors <= maxProblems {
		if fields := spelled(c.files, c.path...); len(fields) > 0 {
			out.Pos = position(fields[len(fields)-1].Pos())
		}
	}
}
