package sandbox

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

const (
	masked = "***"
	// Encoded text shorter than this would turn up by chance.
	shortestEncoded = 6
)

// Mask replaces each secret in s, and each of its lines: as it is, with URL or
// JSON escapes, or in base64 or hexadecimal.
func Mask(secrets map[string]string, s string) string { return newMasker(secrets).mask(s) }

// A masker knows the forms that a set of secrets can take.
type masker struct {
	plain   []string
	encoded []string // which tools wrap over lines
	escaped []*regexp.Regexp
	longest int // bounds the length of any form
}

type span struct{ from, to int }

func newMasker(secrets map[string]string) *masker {
	m := &masker{}
	for _, secret := range secrets {
		m.add(secret)
		m.add(strings.TrimSpace(secret))
		for line := range strings.FieldsFuncSeq(secret, isLineEnd) {
			// A lone brace of a JSON key file is no secret.
			if strings.ContainsFunc(line, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) {
				m.add(strings.TrimSpace(line))
			}
		}
	}
	slices.Sort(m.encoded)
	m.encoded = slices.Compact(m.encoded)
	return m
}

func isLineEnd(r rune) bool { return r == '\n' || r == '\r' }

func (m *masker) add(secret string) {
	if secret == "" || slices.Contains(m.plain, secret) {
		return
	}
	m.longest = max(m.longest, len(`\u0000`)*len(secret))
	m.plain = append(m.plain, secret, base64.StdEncoding.EncodeToString([]byte(secret)))
	if pattern := escapePattern(secret); pattern != secret {
		m.escaped = append(m.escaped, regexp.MustCompile(pattern))
	}
	digits := hex.EncodeToString([]byte(secret))
	forms := []string{digits, strings.ToUpper(digits)}
	for shift := range 3 {
		// Keep the characters that depend on the secret alone, whatever surrounds it.
		data := append(make([]byte, shift), secret...)
		from, to := (shift*8+5)/6, len(data)*8/6
		std := base64.StdEncoding.EncodeToString(data)[from:to]
		forms = append(forms, std, url.QueryEscape(std), base64.URLEncoding.EncodeToString(data)[from:to])
	}
	for _, form := range forms {
		if len(form) >= shortestEncoded {
			m.encoded = append(m.encoded, form)
		}
	}
}

// escapePattern matches s with any of its characters escaped for a URL or for
// JSON, since no two encoders agree on which to escape.
func escapePattern(s string) string {
	short := map[rune]string{' ': `|\+`, '\n': `|\\n`, '\r': `|\\r`, '\t': `|\\t`, '\b': `|\\b`, '\f': `|\\f`, '"': `|\\"`, '/': `|\\/`, '\\': `|\\\\`}
	var b strings.Builder
	for _, r := range s {
		if r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			b.WriteRune(r)
			continue
		}
		b.WriteString("(?:(?i:")
		for _, c := range []byte(string(r)) {
			fmt.Fprintf(&b, "%%%02x", c)
		}
		b.WriteString("|")
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\\u%04x`, unit)
		}
		fmt.Fprintf(&b, ")%s|%s)", short[r], regexp.QuoteMeta(string(r)))
	}
	return b.String()
}

func (m *masker) holds(s string) bool {
	if len(m.plain) == 0 {
		return false
	}
	unwrapped := strings.NewReplacer("\n", "", "\r", "", `\n`, "", `\r`, "").Replace(s)
	return slices.ContainsFunc(m.plain, func(form string) bool { return strings.Contains(s, form) }) ||
		slices.ContainsFunc(m.encoded, func(form string) bool { return strings.Contains(unwrapped, form) }) ||
		slices.ContainsFunc(m.escaped, func(re *regexp.Regexp) bool { return re.MatchString(s) })
}

// holdsFolded is holds for a host name, whose letter case means nothing.
func (m *masker) holdsFolded(s string) bool {
	s = strings.ToLower(s)
	return slices.ContainsFunc(slices.Concat(m.plain, m.encoded), func(form string) bool {
		return strings.Contains(s, strings.ToLower(form))
	})
}

func (m *masker) mask(s string) string { return m.maskUpTo(s, len(s)) }

// maskUpTo masks s[:end], including a secret that only begins there.
func (m *masker) maskUpTo(s string, end int) string {
	var b strings.Builder
	done := 0
	for i, found := range m.find(s) {
		if found.from >= end {
			break
		}
		if i == 0 || found.from > done {
			b.WriteString(s[done:found.from] + masked)
		}
		done = max(done, found.to)
	}
	if done == 0 {
		return s[:end]
	}
	return b.String() + s[min(done, end):end]
}

// find returns where the secrets are, in order. The spans may overlap.
func (m *masker) find(s string) []span {
	var spans []span
	for _, forms := range [][]string{m.plain, m.encoded} {
		for _, form := range forms {
			for at := 0; ; at++ {
				i := strings.Index(s[at:], form)
				if i < 0 {
					break
				}
				at += i
				spans = append(spans, span{at, at + len(form)})
			}
		}
	}
	for _, re := range m.escaped {
		for _, found := range re.FindAllStringIndex(s, -1) {
			spans = append(spans, span{found[0], found[1]})
		}
	}
	at := 0
	for line := range strings.Lines(s) {
		for _, form := range m.encoded {
			if part, ok := wrappedPart(strings.TrimRight(line, "=\r\n"), form); ok {
				spans = append(spans, span{at + part.from, at + part.to})
			}
		}
		at += len(line)
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	return spans
}

// wrappedPart finds the start, middle or end of a form that was wrapped over lines.
func wrappedPart(line, form string) (span, bool) {
	if len(line) < shortestEncoded {
		return span{}, false
	}
	if i := strings.LastIndex(line, form[:shortestEncoded]); i >= 0 && strings.HasPrefix(form, line[i:]) {
		return span{i, len(line)}, true
	}
	for rest := form; ; rest = rest[1:] {
		i := strings.Index(rest, line[:shortestEncoded])
		if i < 0 {
			return span{}, false
		}
		rest = rest[i:]
		if n := min(len(rest), len(line)); rest[:n] == line[:n] {
			return span{0, n}, true
		}
	}
}

// holdsEscape reports whether removing terminal escapes could disguise a secret.
func (m *masker) holdsEscape() bool {
	return slices.ContainsFunc(m.plain, func(form string) bool { return strings.Contains(form, "\x1b") })
}
