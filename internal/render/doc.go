// Package render lays out one document for a terminal and as Markdown, so that
// the board, the job summary and status cannot drift apart. Text is escaped
// here, and nowhere else.
package render

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Doc is a titled list of sections.
type Doc struct {
	Title    string
	Lead     string
	Sections []Section
	// Comment gives it the smaller headings that suit a comment.
	Comment bool
	// Width is the terminal's, which tables then keep within. Below 1 there is no limit.
	Width int
}

// A Section is any of a table, a list, a block and a graph. Without one it
// shows Empty, and is left out if that is empty too.
type Section struct {
	Title   string
	Columns []string
	Rows    [][]Cell
	Notes   []string
	Empty   string
	// Limit bounds the rows in Markdown, which a forge must be able to show.
	Limit int
	// Lines are a block of literal text, highlighted as Language.
	Lines    []string
	Language string
	// Graph is drawn in Markdown only.
	Graph *Graph
	// Fold, if set, labels a fold that hides the content in Markdown.
	Fold string
	// Whole says that nothing of it may be cut, whatever its size.
	Whole bool
}

// A Cell is text in a table.
type Cell struct {
	Text string
	// Code marks names, commands and what a job wrote.
	Code bool
	Tone Tone

	parts []Cell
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

// Mixed is a cell of prose in which each "{}" stands for the next literal.
func Mixed(prose string, literals ...string) Cell {
	var c Cell
	for i, part := range strings.SplitN(prose, "{}", len(literals)+1) {
		if i > 0 {
			c.Text, c.parts = c.Text+literals[i-1], append(c.parts, Code(literals[i-1]))
		}
		c.Text, c.parts = c.Text+part, append(c.parts, Text(part))
	}
	return c
}

// Add appends a row.
func (s *Section) Add(cells ...Cell) { s.Rows = append(s.Rows, cells) }

func (s *Section) blank() bool { return s.items() == 0 }

func (s *Section) items() int { return len(s.Rows) + len(s.Notes) + len(s.Lines) }

// JSON is the form of every --json output, and of plan.json.
func JSON[T any](v T) ([]byte, error) {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return append(data, '\n'), err
}
