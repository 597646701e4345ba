package render

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/sluice-ci/sluice/internal/text"
)

// cutNoteSize is the room kept for saying what was cut.
const cutNoteSize = 1000

// Within renders the document in at most limit bytes, and says what it cut and
// then rest, which tells where to read it all. Sections share the room evenly.
// It is not ok where those that must stay whole do not fit.
func (d Doc) Within(limit int, rest string) (markdown string, ok bool) {
	parts := make([]string, len(d.Sections))
	room, total := limit-len(d.opening()), 0
	var optional []int
	for i, s := range d.Sections {
		if parts[i] = d.section(s, s.items()); s.Whole {
			room -= len(parts[i])
		} else if parts[i] != "" {
			optional, total = append(optional, i), total+len(parts[i])
		}
	}
	if total <= room {
		return d.opening() + strings.Join(parts, ""), true
	}
	if room -= cutNoteSize; room < 0 {
		return "", false
	}
	slices.SortStableFunc(optional, func(a, b int) int { return len(parts[a]) - len(parts[b]) })
	var cut []string
	for done, i := range optional {
		if s, share := d.Sections[i], room/(len(optional)-done); len(parts[i]) > share {
			tooMany := sort.Search(s.items()+1, func(n int) bool { return len(d.section(s, n)) > share })
			if parts[i] = d.section(s, max(tooMany-1, 0)); len(parts[i]) > share {
				parts[i] = ""
			}
			cut = append(cut, cmp.Or(s.Title, s.Fold, "details"))
		}
		room -= len(parts[i])
	}
	// Escaping can make text five times as long.
	what := text.Prose(text.Clip(strings.Join(cut, "; "), cutNoteSize/8))
	return d.opening() + strings.Join(parts, "") + text.Clip(fmt.Sprintf("**Cut to fit:** %s. %s\n", what, text.Prose(rest)), cutNoteSize), true
}
