package sandbox

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/sluice-ci/sluice/internal/text"
)

const (
	longestLine = 64 << 10
	tailSize    = 4 << 10
)

var colours = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`) })

// A jobLog turns what a program prints into whole, masked, inert lines.
type jobLog struct {
	out     io.Writer
	secrets *masker
	limit   int64
	written int64
	line    []byte // the unfinished line
	tail    []byte // the end of what was written
	unread  []byte // the end of what came after the limit, still raw
}

func (l *jobLog) Write(p []byte) (int, error) {
	room := longestLine + l.secrets.longest
	for rest := p; len(rest) > 0; {
		if l.written > l.limit {
			l.unread = keepEnd(l.unread, rest)
			break
		}
		part, after, ended := bytes.Cut(rest, []byte("\n"))
		l.line = append(l.line, part[:min(len(part), room-len(l.line))]...)
		if ended {
			l.endLine()
		}
		rest = after
	}
	return len(p), nil
}

func (l *jobLog) endLine() {
	line := l.clean(l.line)
	l.line = l.line[:0]
	l.tail = keepEnd(l.tail, []byte(line))
	if l.written += int64(len(line)); l.written > l.limit {
		line = fmt.Sprintf("[the log passed its limit of %s and is cut here; the job goes on]\n", size(l.limit))
	}
	if l.out != nil {
		// A log that cannot be shown is no reason to stop a job halfway.
		_, _ = io.WriteString(l.out, line)
	}
}

func (l *jobLog) clean(raw []byte) string {
	line := strings.TrimSuffix(string(raw), "\r")
	// Colours go first, since a highlighter puts them in the middle of a secret.
	if strings.Contains(line, "\x1b") && !l.secrets.holdsEscape() {
		line = colours().ReplaceAllString(line, "")
	}
	if len(raw) < longestLine+l.secrets.longest {
		return text.Lines(l.secrets.mask(line)) + "\n"
	}
	// The last bytes may be the first half of a secret.
	return text.Lines(l.secrets.maskUpTo(line, max(len(line)-l.secrets.longest, 0))) + " [the line is cut here]\n"
}

// finish writes the last line and returns the end of the log.
func (l *jobLog) finish() string {
	if len(l.line) > 0 {
		l.endLine()
	}
	if rest := lastLines(l.unread); len(rest) > 0 {
		l.tail = keepEnd(l.tail, []byte("[…]\n"))
		for line := range bytes.Lines(rest) {
			l.tail = keepEnd(l.tail, []byte(l.clean(bytes.TrimSuffix(line, []byte("\n")))))
		}
	}
	return string(lastLines(l.tail))
}

// keepEnd appends p, and keeps more than lastLines will need.
func keepEnd(kept, p []byte) []byte {
	kept = append(kept, p...)
	if len(kept) > 4*tailSize {
		kept = kept[:copy(kept, kept[len(kept)-2*tailSize:])]
	}
	return kept
}

// lastLines returns the whole lines in the last tailSize bytes.
func lastLines(p []byte) []byte {
	if len(p) > tailSize {
		_, p, _ = bytes.Cut(p[len(p)-tailSize:], []byte("\n"))
	}
	return p
}

func size(n int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if scale := int64(1) << (30 - 10*i); n >= scale {
			return fmt.Sprintf("%.4g %s", float64(n)/float64(scale), unit)
		}
	}
	return text.Count(int(n), "byte")
}
