// Package render lays out one document for a terminal and as Markdown, so that
// the board, the job summary and status cannot drift apart. Text is escaped
// here, and nowhere else.
package render

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Doc is a titled list of sections.
type Doc struct {
	Title    string
	Lead     string
	Sections []Section
}

// A Section is a table, a list, or both. Without either it shows Empty, and is
// left out if that is empty too.
type Section struct {
	Title   string
	Columns []string
	Rows    [][]Cell
	Notes   []string
	Empty   string
	// Limit bounds the rows in Markdown, which a forge must be able to show.
	Limit int
}

// A Cell is text in a table.
type Cell struct {
	Text string
	// Code marks names, commands and what a job wrote.
	Code bool
	Tone Tone
}

// A Tone is a cell's colour on a terminal.
type Tone int

// The tones.
const (
	Plain Tone = iota
	Good
	Warn
	Bad
	Faint
)

// Text is a cell of prose.
func Text(s string) Cell { return Cell{Text: s} }

// Code is a cell of literal text.
func Code(s string) Cell { return Cell{Text: s, Code: true} }

// Add appends a row.
func (s *Section) Add(cells ...Cell) { s.Rows = append(s.Rows, cells) }

func (s *Section) blank() bool { return len(s.Rows)+len(s.Notes) == 0 }

// JSON is the form of every --json output, and of plan.json.
func JSON[T any](v T) ([]byte, error) {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return append(data, '\n'), err
}
