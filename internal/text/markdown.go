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

// Prose renders s as one line of Markdown that shows s and does nothing else.
// Forges look for mentions, references and links after they have undone
// escapes, so a word joiner, which is invisible, breaks those up.
func Prose(s string) string {
	const joiner = "\u2060"
	s = strings.TrimSpace(Line(s))
	var b strings.Builder
	for i, r := range s {
		follows := func(word string) bool { return strings.EqualFold(s[max(i-len(word), 0):i], word) }
		switch {
		case r == '<':
			b.WriteString("&lt;")
		case r == '@' || r == '#' || r == '!' || r == ':' && strings.HasPrefix(s[i:], "://"),
			r == '.' && follows("www"), r == '-' && follows("gh") && strings.IndexAny(s[i:min(i+2, len(s))], "0123456789") == 1:
			b.WriteString(`\` + string(r) + joiner)
		case strings.ContainsRune("\\`*_[]>|~&$", r) || i == 0 && strings.ContainsRune("-+=", r):
			b.WriteString(`\` + string(r))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}
