package cue

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-ci/sluice/internal/text"
)

const (
	maxQuoted = 80
	maxCause  = 300
)

// A report collects the problems of one directory.
type report struct {
	problems Problems
}

// full reports whether more problems would go unlisted, so that the search for
// hints can stop.
func (r *report) full() bool { return len(r.problems) >= maxProblems }

func (r *report) add(v *value, cause, next string) {
	if !r.full() {
		r.problems = append(r.problems, Problem{Position: v.Pos, Field: v.path(), Cause: cause, Next: next})
	}
}

// suggest returns a hint that starts with the name that was probably meant.
func (r *report) suggest(name string, known []string, otherwise string) string {
	if r.full() || len(name) > maxQuoted {
		return otherwise
	}
	if near := text.Nearest(name, known); near != "" {
		return fmt.Sprintf("did you mean %q? If not, %s", near, otherwise)
	}
	return otherwise
}

// conform checks v against the shape, which is nil for free-form data. What
// does not fit is reported and marked broken.
func (r *report) conform(v *value, s *shape) {
	v.shape = s
	switch {
	case v.Kind == brokenKind:
		next := "give it one definite value"
		if s.isSchema() {
			next = "correct the constraint"
		} else if s != nil && !s.admits(structKind) {
			next += ": " + s.want
		}
		r.add(v, v.Text, next)
		return
	case s != nil:
		if v.shape = s.match(v); v.shape == nil {
			r.misfit(v, s)
			v.Kind = brokenKind
			return
		}
		s = v.shape
	}
	for _, kid := range v.Kids {
		kid.parent = v
		switch {
		case s != nil && s.fields != nil && s.field(kid.Name) == nil:
			r.unknown(kid, s)
			kid.Kind = brokenKind
		case s != nil && s.key != nil && s.key.match(&value{Kind: stringKind, Text: kid.Name}) == nil:
			r.add(kid, "this name is not allowed", "use "+s.key.want)
			kid.Kind = brokenKind
		default:
			r.conform(kid, s.child(kid.Name))
		}
	}
	if s != nil {
		for _, f := range s.fields {
			if f.required && !v.has(f.name) {
				r.add(v, f.name+" is missing", fmt.Sprintf("add %s: %s", f.name, f.shape.want))
			}
		}
	}
}

// match returns the shape, or its alternative, that fits v itself, or nil.
func (s *shape) match(v *value) *shape {
	if !s.admits(v.Kind) || len(v.Kids) < s.minItems {
		return nil
	}
	for _, alt := range s.alts {
		if alt.match(v) != nil {
			return alt
		}
	}
	if s.alts != nil || slices.ContainsFunc(s.tests, func(fits func(*value) bool) bool { return !fits(v) }) {
		return nil
	}
	return s
}

func (r *report) misfit(v *value, s *shape) {
	found := v.Text
	switch v.Kind {
	case stringKind:
		found = quote(v.Text)
	case listKind:
		if found = "a list"; len(v.Kids) == 0 {
			found = "an empty list"
		}
	case structKind:
		found = "a { } block"
	}
	var literals []string
	for _, alt := range s.alts {
		if alt.literal != "" && v.Kind == stringKind {
			literals = append(literals, alt.literal)
		}
	}
	r.add(v, text.Clip(found, 2*maxQuoted)+" is not allowed here", r.suggest(v.Text, literals, "use "+s.want))
}

func (r *report) unknown(v *value, s *shape) {
	var names []string
	for _, f := range s.fields {
		names = append(names, f.name)
	}
	next := "remove it, or use " + either(names)
	if v.parent.parent == nil || len(names) > 10 {
		next = "remove it, or start its name with _ to keep it as a helper"
	}
	r.add(v, "unknown field", r.suggest(v.Name, names, next))
}

func quote(s string) string { return strconv.Quote(text.Clip(s, maxQuoted)) }

// either joins the words as in "a, b or c".
func either(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// inFileOrder sorts the problems and drops repeats.
func inFileOrder(ps Problems) Problems {
	slices.SortFunc(ps, func(a, b Problem) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column,
			strings.Compare(a.Field, b.Field), strings.Compare(a.Cause, b.Cause))
	})
	return slices.Compact(ps)
}
