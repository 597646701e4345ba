package render

import (
	"strings"
	"unicode/utf8"

	"github.com/sluice-ci/sluice/internal/text"
)

// maxColumn is the widest that a column pads to; a longer cell overflows its own row.
const maxColumn = 64

// Paint colours s, if colour is on.
func (t Tone) Paint(s string, colour bool) string {
	if !colour || t == Plain || s == "" {
		return s
	}
	return "\x1b[" + [...]string{Good: "32", Warn: "33", Bad: "31", Faint: "2"}[t] + "m" + s + "\x1b[0m"
}

// Terminal renders the document as aligned text.
func (d Doc) Terminal(colour bool) string {
	var parts []string
	if d.Lead != "" {
		parts = append(parts, text.Line(d.Lead)+"\n")
	}
	for _, s := range d.Sections {
		if !s.blank() || s.Empty != "" {
			parts = append(parts, s.terminal(colour))
		}
	}
	return strings.Join(parts, "\n")
}

func (s Section) terminal(colour bool) string {
	var b strings.Builder
	indent := ""
	if s.Title != "" {
		b.WriteString(text.Line(s.Title) + "\n")
		indent = "  "
	}
	if s.Title == "" && s.Fold != "" {
		b.WriteString("  " + text.Line(s.Fold) + ":\n")
		indent = "    "
	}
	if s.blank() {
		b.WriteString(indent + text.Line(s.Empty) + "\n")
	}
	if len(s.Rows) > 0 {
		s.table(&b, indent, colour)
	}
	for _, note := range s.Notes {
		b.WriteString(text.Line(indent+note) + "\n")
	}
	for _, line := range s.Lines {
		tone := Plain
		if s.Language == "diff" && line != "" {
			tone = map[byte]Tone{'+': Good, '-': Bad, '!': Warn}[line[0]]
		}
		b.WriteString(tone.Paint(text.Lines(indent+line), colour) + "\n")
	}
	return b.String()
}

// table leaves out the columns that hold nothing.
func (s Section) table(b *strings.Builder, indent string, colour bool) {
	header, widths := make([]Cell, len(s.Columns)), make([]int, len(s.Columns))
	for _, row := range s.Rows {
		for i, cell := range row {
			if cell.Text != "" {
				widths[i] = max(widths[i], len(s.Columns[i]), min(utf8.RuneCountInString(cell.Text), maxColumn))
				header[i] = Cell{Text: strings.ToUpper(s.Columns[i]), Tone: Faint}
			}
		}
	}
	for _, row := range append([][]Cell{header}, s.Rows...) {
		b.WriteString(indent)
		gap := 0
		for i, cell := range row {
			if cell.Text != "" {
				b.WriteString(strings.Repeat(" ", gap) + cell.Tone.Paint(text.Line(cell.Text), colour))
				gap = 0
			}
			if widths[i] > 0 {
				gap += max(widths[i]-utf8.RuneCountInString(cell.Text), 0) + 2
			}
		}
		b.WriteString("\n")
	}
}
