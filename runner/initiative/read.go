package initiative

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice-ci/sluice/internal/text"
)

// maxDepth bounds the dots of a field, since each level is parsed again.
const maxDepth = 16

// Field returns the number under a key of a JSON object. Where there is no such
// key, dots lead into nested objects. No error repeats anything of data.
func Field(data []byte, field string) (float64, error) {
	data, err := text.Decode(data)
	var object map[string]jsontext.Value
	if err != nil || json.Unmarshal(data, &object) != nil {
		return 0, errors.New("the output is not one JSON object with distinct keys")
	}
	for depth := 1; object[field] == nil; depth++ {
		outer, rest, dotted := strings.Cut(field, ".")
		var inner map[string]jsontext.Value
		if !dotted || depth == maxDepth || json.Unmarshal(object[outer], &inner) != nil {
			return 0, errors.New("the output has no such field")
		}
		object, field = inner, rest
	}
	n, err := strconv.ParseFloat(string(object[field]), 64)
	if err != nil {
		return 0, errors.New("the field does not hold a number")
	}
	return n, nil
}

// Lines counts the lines that match a pattern. With a section, it counts those
// between each Markdown heading of that title and the next of its level or above.
func Lines(data []byte, section, pattern string) (int, error) {
	match, err := regexp.Compile(pattern)
	if err != nil {
		return 0, err
	}
	if data, err = text.Decode(data); err != nil || bytes.IndexByte(data, 0) >= 0 {
		return 0, errors.New("the file is not text")
	}
	if level, title := hashHeading(section); level > 0 {
		section = title
	}
	var outline outline
	count, open, found := 0, 0, section == ""
	for rest := string(data); rest != ""; {
		var line string
		line, rest = cutLine(rest)
		next, afterNext := cutLine(rest)
		level, title, underlined := 0, "", false
		if section != "" {
			level, title, underlined = outline.heading(line, next)
		}
		if level > 0 && (open == 0 || level <= open) {
			if open = 0; strings.EqualFold(title, strings.TrimSpace(section)) {
				open, found = level, true
			}
			if underlined {
				rest = afterNext
			}
		} else if (section == "" || open > 0) && match.MatchString(line) {
			count++
		}
	}
	if !found {
		return 0, errors.New("the file has no such heading")
	}
	return count, nil
}

func cutLine(s string) (line, rest string) {
	line, rest, _ = strings.Cut(s, "\n")
	return strings.TrimSuffix(line, "\r"), rest
}

type patterns struct{ hashes, underline, fence, item *regexp.Regexp }

var markdown = sync.OnceValue(func() patterns {
	return patterns{
		hashes:    regexp.MustCompile(`^ {0,3}(#{1,6})(?:[ \t]+(.*?))??(?:[ \t]+#+)?[ \t]*$`),
		underline: regexp.MustCompile(`^ {0,3}(=+|-+)[ \t]*$`),
		fence:     regexp.MustCompile("^ {0,3}(?:(```+)([^`]*)|(~~~+)(.*))$"),
		item:      regexp.MustCompile(`^(?: {4}|\t|\s*(?:[-*+]\s|\d+[.)]\s|[>|]))`),
	}
})

func hashHeading(line string) (level int, title string) {
	if m := markdown().hashes.FindStringSubmatch(line); m != nil {
		return len(m[1]), m[2]
	}
	return 0, ""
}

// An outline follows a document far enough to tell its headings from its code.
type outline struct {
	fence string
	// inBlock says that the last line was part of a paragraph, a list or a quotation.
	inBlock bool
}

// heading returns the level of line, which is 0 unless it is a heading.
func (o *outline) heading(line, next string) (level int, title string, underlined bool) {
	md, continues := markdown(), o.inBlock
	o.inBlock = false
	if m := md.fence.FindStringSubmatch(line); m != nil {
		if o.fence == "" {
			o.fence = m[1] + m[3]
		} else if strings.HasPrefix(m[1]+m[3], o.fence) && strings.TrimSpace(m[2]+m[4]) == "" {
			o.fence = ""
		}
		return 0, "", false
	}
	if o.fence != "" || strings.TrimSpace(line) == "" || md.underline.MatchString(line) {
		return 0, "", false
	}
	if level, title = hashHeading(line); level > 0 {
		return level, title, false
	}
	if continues || md.item.MatchString(line) || !md.underline.MatchString(next) {
		o.inBlock = true
		return 0, "", false
	}
	if level = 2; strings.Contains(next, "=") {
		level = 1
	}
	return level, strings.TrimSpace(line), true
}
