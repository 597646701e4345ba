package render

import (
	"fmt"
	"strings"
	"unicode"
)

// A Graph is a flow from left to right.
type Graph struct {
	Nodes []Node
	// Edges holds pairs of indexes into Nodes.
	Edges [][2]int
}

// A Node is a box, or with Round a pill.
type Node struct {
	Label string
	Round bool
	Tone  Tone
}

func (g *Graph) mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart LR\n")
	for i, n := range g.Nodes {
		// Mermaid reads HTML, entities and Markdown even between quotes.
		label := strings.Map(func(r rune) rune {
			if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" -_(),", r) {
				return r
			}
			return '?'
		}, n.Label)
		shape := `["%s"]`
		if n.Round {
			shape = "(" + shape + ")"
		}
		fmt.Fprintf(&b, "  n%d%s\n", i, fmt.Sprintf(shape, label))
		// Borders alone are coloured, so that a dark theme stays readable.
		if colour := [...]string{Good: "#2da44e", Warn: "#d4a72c", Bad: "#cf222e", Faint: "#8c959f"}[n.Tone]; colour != "" {
			fmt.Fprintf(&b, "  style n%d stroke:%s,stroke-width:2px\n", i, colour)
		}
	}
	for _, e := range g.Edges {
		fmt.Fprintf(&b, "  n%d --> n%d\n", e[0], e[1])
	}
	return b.String()
}
