package text

import "strings"

// Code renders s as a Markdown code span, the one inline form in which no forge
// makes mentions, links or HTML. It is safe in a table's cell too.
func Code(s string) string {
	// A table splits on "|" before it sees code spans, and forges disagree on "\|".
	s = strings.TrimSpace(strings.ReplaceAll(Line(s), "|", "∣"))
	if s == "" {
		return ""
	}
	ticks := fence(s, 1)
	if len(ticks) > 1 {
		s = " " + s + " "
	}
	return ticks + s + ticks
}

// Block renders s as a fenced Markdown block that s cannot close.
func Block(language, s string) string {
	ticks := fence(s, 3)
	return ticks + language + "\n" + strings.TrimSuffix(Lines(s), "\n") + "\n" + ticks + "\n"
}

func fence(s string, least int) string {
	run := 0
	for _, r := range s {
		if r != '`' {
			run = 0
			continue
		}
		run++
		least = max(least, run+1)
	}
	return strings.Repeat("`", least)
}
