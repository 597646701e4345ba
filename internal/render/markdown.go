package render

import (
	"fmt"
	"strings"

	"github.com/sluice-ci/sluice/internal/text"
)

// maxCell bounds one cell in Markdown.
const maxCell = 500

// Markdown renders the document for a forge.
func (d Doc) Markdown() string {
	var b strings.Builder
	if d.Title != "" {
		fmt.Fprintf(&b, "# %s\n\n", text.Prose(d.Title))
	}
	if d.Lead != "" {
		fmt.Fprintf(&b, "%s\n\n", text.Prose(d.Lead))
	}
	for _, s := range d.Sections {
		s.markdown(&b)
	}
	return b.String()
}

func (s Section) markdown(b *strings.Builder) {
	if s.blank() && s.Empty == "" {
		return
	}
	if s.Title != "" {
		fmt.Fprintf(b, "## %s\n\n", text.Prose(s.Title))
	}
	if s.blank() {
		fmt.Fprintf(b, "%s\n\n", text.Prose(s.Empty))
	}
	if len(s.Rows) > 0 {
		fmt.Fprintf(b, "| %s |\n|%s\n", strings.Join(s.Columns, " | "), strings.Repeat("---|", len(s.Columns)))
		shown := s.Rows
		if s.Limit > 0 {
			shown = shown[:min(len(shown), s.Limit)]
		}
		for _, row := range shown {
			for _, cell := range row {
				b.WriteString("| " + cell.markdown() + " ")
			}
			b.WriteString("|\n")
		}
		if more := len(s.Rows) - len(shown); more > 0 {
			fmt.Fprintf(b, "\n%d more not shown.\n", more)
		}
		b.WriteString("\n")
	}
	for _, note := range s.Notes {
		fmt.Fprintf(b, "- %s\n", text.Prose(note))
	}
	if len(s.Notes) > 0 {
		b.WriteString("\n")
	}
}

func (c Cell) markdown() string {
	s := text.Clip(c.Text, maxCell)
	switch {
	case c.Code:
		return text.Code(s)
	case c.Tone == Bad && s != "":
		return "**" + text.Prose(s) + "**"
	}
	return text.Prose(s)
}
