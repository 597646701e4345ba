package render

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/internal/text"
)

// maxCell bounds one cell in Markdown.
const maxCell = 500

// Markdown renders the document for a forge.
func (d Doc) Markdown() string {
	var b strings.Builder
	b.WriteString(d.opening())
	for _, s := range d.Sections {
		b.WriteString(d.section(s, s.items()))
	}
	return b.String()
}

func (d Doc) heading(level int, title string) string {
	if title == "" {
		return ""
	}
	if d.Comment {
		level += 2
	}
	return strings.Repeat("#", level) + " " + text.Prose(title) + "\n\n"
}

func (d Doc) opening() string {
	if d.Lead == "" {
		return d.heading(1, d.Title)
	}
	return d.heading(1, d.Title) + text.Prose(d.Lead) + "\n\n"
}

// section renders at most n of the rows, notes and lines of s, and counts the rest.
func (d Doc) section(s Section, n int) string {
	if s.blank() && s.Graph == nil {
		if s.Empty == "" {
			return ""
		}
		return d.heading(2, s.Title) + text.Prose(s.Empty) + "\n\n"
	}
	rows := s.Rows[:min(len(s.Rows), n)]
	if s.Limit > 0 && !s.Whole {
		rows = rows[:min(len(rows), s.Limit)]
	}
	notes := s.Notes[:min(len(s.Notes), n-len(rows))]
	lines := s.Lines[:min(len(s.Lines), n-len(rows)-len(notes))]

	var b strings.Builder
	more := func(count int, what string) {
		if count > 0 {
			fmt.Fprintf(&b, "%d more%s not shown.\n\n", count, what)
		}
	}
	b.WriteString(d.heading(2, s.Title))
	if s.Fold != "" {
		// Markdown is not read here, and no forge links or mentions what is code.
		fmt.Fprintf(&b, "<details><summary><code>%s</code></summary>\n\n", html.EscapeString(text.Line(s.Fold)))
	}
	s.markdownTable(&b, rows)
	more(len(s.Rows)-len(rows), "")
	for _, note := range notes {
		fmt.Fprintf(&b, "- %s\n", text.Prose(note))
	}
	if len(notes) > 0 {
		b.WriteString("\n")
	}
	more(len(s.Notes)-len(notes), " notes")
	if len(lines) > 0 {
		b.WriteString(text.Block(s.Language, strings.Join(lines, "\n")) + "\n")
	}
	more(len(s.Lines)-len(lines), " lines")
	if s.Graph != nil {
		b.WriteString(text.Block("mermaid", s.Graph.mermaid()) + "\n")
	}
	if s.Fold != "" {
		b.WriteString("</details>\n\n")
	}
	return b.String()
}

// markdownTable leaves out the columns that hold nothing.
func (s Section) markdownTable(b *strings.Builder, rows [][]Cell) {
	if len(rows) == 0 {
		return
	}
	var used []int
	for i, name := range s.Columns {
		if slices.ContainsFunc(rows, func(row []Cell) bool { return i < len(row) && row[i].Text != "" }) {
			used = append(used, i)
			b.WriteString("| " + name + " ")
		}
	}
	b.WriteString("|\n|" + strings.Repeat("---|", len(used)) + "\n")
	for _, row := range rows {
		for _, i := range used {
			var cell Cell
			if i < len(row) {
				cell = row[i]
			}
			b.WriteString("| " + cell.markdown(s.Whole) + " ")
		}
		b.WriteString("|\n")
	}
	b.WriteString("\n")
}

func (c Cell) markdown(whole bool) string {
	s := c.Text
	if !whole {
		s = text.Clip(s, maxCell)
	}
	switch {
	case c.parts != nil:
		var b strings.Builder
		for _, part := range c.parts {
			// The escapers trim, and the spaces between parts count.
			inner := part.markdown(whole)
			if !part.Code && strings.HasPrefix(part.Text, " ") {
				b.WriteString(" ")
			}
			if b.WriteString(inner); !part.Code && inner != "" && strings.HasSuffix(part.Text, " ") {
				b.WriteString(" ")
			}
		}
		return b.String()
	case c.Code:
		return text.Code(s)
	case c.Tone == Bad && strings.TrimSpace(s) != "":
		return "**" + text.Prose(s) + "**"
	}
	return text.Prose(s)
}
