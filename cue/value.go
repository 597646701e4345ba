package cue

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

type kind uint8

const (
	// brokenKind is a value that could not be evaluated, with the cause as its
	// Text, or that the schema refused.
	brokenKind kind = iota
	nullKind
	boolKind
	intKind
	floatKind
	stringKind
	listKind
	structKind
	schemaKind
)

// A value is evaluated CUE that remembers where it was written. Its readers
// accept nil and give zero for a broken value, so that every rule can still be
// checked after a mistake. The exported fields cross from the child process.
type value struct {
	Name string // its label within a struct
	Kind kind
	Text string   // a scalar, or a Schema
	Kids []*value // items, or fields sorted by name
	Pos  Position

	parent *value
	shape  *shape
}

// stated returns the field as the user wrote it, or nil.
func (v *value) stated(name string) *value {
	if v == nil || v.Kind != structKind {
		return nil
	}
	i, ok := slices.BinarySearchFunc(v.Kids, name, func(kid *value, name string) int { return strings.Compare(kid.Name, name) })
	if !ok {
		return nil
	}
	return v.Kids[i]
}

func (v *value) has(name string) bool { return v.stated(name) != nil }

// get returns the field, or its default, or nil.
func (v *value) get(name string) *value {
	if kid := v.stated(name); kid.sound() || v == nil {
		return kid
	}
	if f := v.shape.field(name); f != nil {
		return f.fallback
	}
	return nil
}

// at returns the place for a problem with a field, which may be absent.
func (v *value) at(name string) *value {
	if kid := v.stated(name); kid != nil {
		return kid
	}
	return v
}

func (v *value) sound() bool { return v != nil && v.Kind != brokenKind }

func (v *value) text() string {
	if !v.sound() {
		return ""
	}
	return v.Text
}

func (v *value) bool() bool { return v.text() == "true" }

func (v *value) number() float64 {
	n, _ := strconv.ParseFloat(v.text(), 64)
	return n
}

func (v *value) int() int { return int(v.number()) }

// kids returns the sound items or fields.
func (v *value) kids() []*value {
	if !v.sound() {
		return nil
	}
	broken := func(kid *value) bool { return !kid.sound() }
	if slices.ContainsFunc(v.Kids, broken) {
		return slices.DeleteFunc(slices.Clone(v.Kids), broken)
	}
	return v.Kids
}

func (v *value) texts() []string {
	var texts []string
	for _, kid := range v.kids() {
		texts = append(texts, kid.Text)
	}
	return texts
}

// path names the value as CUE would, as in jobs."send-mail".needs[0].
func (v *value) path() string {
	if v.parent == nil {
		return ""
	}
	if v.parent.Kind == listKind {
		return v.parent.path() + "[" + strconv.Itoa(slices.Index(v.parent.Kids, v)) + "]"
	}
	return strings.TrimPrefix(v.parent.path()+"."+label(v.Name), ".")
}

func label(name string) string {
	if name != "" && len(name) <= maxQuoted && !strings.ContainsFunc(name, func(r rune) bool { return !isWordChar(r) }) {
		return name
	}
	return quote(name)
}

func isWordChar(r rune) bool {
	return r == '_' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
}

func (v *value) appendJSON(out []byte) []byte {
	switch v.Kind {
	case stringKind:
		return appendJSONString(out, v.Text)
	case listKind, structKind:
		brackets := "[]"
		if v.Kind == structKind {
			brackets = "{}"
		}
		out = append(out, brackets[0])
		for i, kid := range v.Kids {
			if i > 0 {
				out = append(out, ',')
			}
			if v.Kind == structKind {
				out = append(appendJSONString(out, kid.Name), ':')
			}
			out = kid.appendJSON(out)
		}
		return append(out, brackets[1])
	}
	return append(out, v.Text...)
}

func appendJSONString(out []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // A string always encodes.
	return append(out, quoted...)
}

func sortFields(fields []*value) {
	slices.SortStableFunc(fields, func(a, b *value) int { return strings.Compare(a.Name, b.Name) })
}

// sortedSet sorts the strings in place and drops repeats.
func sortedSet(all []string) []string {
	slices.Sort(all)
	return slices.Compact(all)
}
