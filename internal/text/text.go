// Package text keeps what people and jobs wrote as plain text, wherever it is
// read or shown.
package text

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8, honouring and dropping a byte-order mark.
func Decode(data []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(xunicode.BOMOverride(transform.Nop), data)
	return decoded, err
}

// Line makes s one line that neither a terminal nor a CI runner acts on.
func Line(s string) string {
	s = strings.Map(func(r rune) rune {
		switch {
		case r == '\t' || r == '\n' || r == '\r' || r == '\u2028' || r == '\u2029':
			return ' '
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, s)
	// Actions reads "::" at the start of a line, and "##[" anywhere in it.
	if strings.HasPrefix(strings.TrimSpace(s), "::") {
		s = strings.Replace(s, "::", ": :", 1)
	}
	return strings.ReplaceAll(s, "##[", "## [")
}

// Lines is Line for each line of s. It keeps tabs.
func Lines(s string) string {
	lines := strings.Split(strings.ReplaceAll(s, "\r\n", "\n"), "\n")
	for i, line := range lines {
		cells := strings.Split(line, "\t")
		for j, cell := range cells {
			cells[j] = Line(cell)
		}
		lines[i] = strings.Join(cells, "\t")
	}
	return strings.Join(lines, "\n")
}

// Clip cuts s to at most limit bytes, marking the cut.
func Clip(s string, limit int) string {
	const mark = "…"
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:max(limit-len(mark), 0)], "") + mark
}

// Nearest returns the candidate that name most likely misspells, or "".
func Nearest(name string, candidates []string) string {
	best, limit := "", max(len(name)/3, 2)
	for _, c := range candidates {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(c)); d <= limit {
			best, limit = c, d-1
		}
	}
	return best
}

// Count puts a number before a noun, in the plural where it must be.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
