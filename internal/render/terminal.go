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
			parts = append(parts, s.terminal(colour, d.Width))
		}
	}
	return strings.Join(parts, "\n")
}

func (s Section) terminal(colour bool, width int) string {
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
		s.table(&b, indent, colour, width)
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

// table leaves out the columns that hold nothing. Those that do not fit within
// width go below their row, each under its name.
func (s Section) table(b *strings.Builder, indent string, colour bool, width int) {
	header, widths := make([]Cell, len(s.Columns)), make([]int, len(s.Columns))
	for _, row := range s.Rows {
		for i, cell := range row {
			if cell.Text != "" {
				widths[i] = max(widths[i], len(s.Columns[i]), utf8.RuneCountInString(cell.Text))
				header[i] = Cell{Text: strings.ToUpper(s.Columns[i]), Tone: Faint}
			}
		}
	}
	fit, used := len(widths), len(indent)
	for i, w := range widths {
		if width < 1 {
			widths[i] = min(w, maxColumn)
		} else if w > 0 && used > len(indent) && used+w > width {
			fit = i
			break
		} else if w > 0 {
			used += w + 2
		}
	}
	for n, row := range append([][]Cell{header}, s.Rows...) {
		b.WriteString(indent)
		gap, beside := 0, min(fit, len(row))
		for i, cell := range row[:beside] {
			if cell.Text != "" {
				b.WriteString(strings.Repeat(" ", gap) + cell.Tone.Paint(text.Line(cell.Text), colour))
				gap = 0
			}
			if widths[i] > 0 {
				gap += max(widths[i]-utf8.RuneCountInString(cell.Text), 0) + 2
			}
		}
		b.WriteString("\n")
		for i := beside; n > 0 && i < len(row); i++ {
			row[i].below(b, indent+"    ", strings.ToLower(s.Columns[i])+":", colour, width)
		}
	}
}

// below writes a cell on lines of its own. Only prose is broken, so that a command can be copied.
func (c Cell) below(b *strings.Builder, indent, label string, colour bool, width int) {
	if c.Text == "" {
		return
	}
	words := []string{text.Line(c.Text)}
	if !c.Code {
		words = strings.Fields(words[0])
	}
	b.WriteString(indent + Faint.Paint(label, colour))
	margin := len(indent) + len(label)
	used := margin
	for i, word := range words {
		size := 1 + utf8.RuneCountInString(word)
		if i > 0 && used+size > width {
			b.WriteString("\n" + strings.Repeat(" ", margin))
			used, word = margin, text.Line(word)
		}
		b.WriteString(" " + c.Tone.Paint(word, colour))
		used += size
	}
	b.WriteString("\n")
}
