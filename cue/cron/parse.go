// Package cron reads five-field schedules by the rules of Debian's cron and
// finds their slots in a time zone.
package cron

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // CI images and Windows may have no zone files.
)

// A Schedule is a parsed expression in its zone. It is safe for concurrent use.
type Schedule struct {
	minute, hour, day, month, weekday set

	// realTime holds where the minute or hour begins with "*": such a schedule
	// ignores clock changes.
	realTime bool
	// eitherDay holds where neither day field begins with "*".
	eitherDay bool
	zone      *time.Location
}

// A set holds one bit for each value of a field.
type set uint64

func (s set) has(n int) bool { return s>>n&1 == 1 }

type field struct {
	name      string
	low, high int
	names     string // of the values from low on
}

// Parse reads a schedule. The empty zone is UTC.
func Parse(expr, zone string) (*Schedule, error) {
	loc, err := Zone(zone)
	if err != nil {
		return nil, err
	}
	parts, err := split(expr)
	if err != nil {
		return nil, err
	}
	var sets [5]set
	for i, f := range [5]field{
		{"minute", 0, 59, ""},
		{"hour", 0, 23, ""},
		{"day of the month", 1, 31, ""},
		{"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"},
		{"day of the week", 0, 7, "sun mon tue wed thu fri sat"},
	} {
		for item := range strings.SplitSeq(parts[i], ",") {
			values, err := f.parse(item)
			if err != nil {
				return nil, fmt.Errorf("the %s %w", f.name, err)
			}
			sets[i] |= values
		}
	}
	s := &Schedule{
		minute: sets[0], hour: sets[1], day: sets[2], month: sets[3],
		weekday:   (sets[4] | sets[4]>>7) & 0x7f, // Sunday is 0 or 7.
		realTime:  parts[0][0] == '*' || parts[1][0] == '*',
		eitherDay: parts[2][0] != '*' && parts[4][0] != '*',
		zone:      loc,
	}
	if s.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("this schedule never fires: no such date and time exists")
	}
	return s, nil
}

func split(expr string) ([]string, error) {
	expr = strings.ToLower(strings.TrimSpace(expr))
	switch expr {
	case "@yearly", "@annually":
		expr = "0 0 1 1 *"
	case "@monthly":
		expr = "0 0 1 * *"
	case "@weekly":
		expr = "0 0 * * 0"
	case "@daily", "@midnight":
		expr = "0 0 * * *"
	case "@hourly":
		expr = "0 * * * *"
	}
	if strings.HasPrefix(expr, "@") {
		return nil, fmt.Errorf("%.40q is not one of @hourly, @daily, @weekly, @monthly and @yearly", expr)
	}
	parts := strings.Fields(expr)
	if len(parts) != 5 {
		return nil, fmt.Errorf("a schedule has 5 fields (minute, hour, day of the month, month, day of the week), not %d", len(parts))
	}
	return parts, nil
}

// parse reads one item of a list: a value, or "*" or a range with an optional step.
func (f field) parse(item string) (set, error) {
	span, stepText, stepped := strings.Cut(item, "/")
	low, high, step := f.low, f.high, 1
	if span != "*" {
		first, last, ranged := strings.Cut(span, "-")
		if !ranged {
			last = first
		}
		var err error
		if low, err = f.value(first); err != nil {
			return 0, err
		}
		if high, err = f.value(last); err != nil {
			return 0, err
		}
		if stepped && !ranged {
			return 0, fmt.Errorf("%.20q has a step but no range such as %d-%d", item, low, f.high)
		}
		if f.high == 7 && high == 0 && low > 0 {
			high = 7 // "fri-sun"
		}
		if low > high {
			return 0, fmt.Errorf("range %.20q runs backwards; write it as two ranges", item)
		}
	}
	if stepped {
		n, err := strconv.ParseUint(stepText, 10, 8)
		if most := f.high - f.low + 1; err != nil || n < 1 || int(n) > most {
			return 0, fmt.Errorf("step %.20q is not a number from 1 to %d", stepText, most)
		}
		step = int(n)
	}
	var values set
	for n := low; n <= high; n += step {
		values |= 1 << n
	}
	return values, nil
}

func (f field) value(word string) (int, error) {
	if n, err := strconv.ParseUint(word, 10, 8); err == nil && int(n) >= f.low && int(n) <= f.high {
		return int(n), nil
	}
	names := strings.Fields(f.names)
	if i := slices.Index(names, word); i >= 0 {
		return f.low + i, nil
	}
	if len(names) > 0 {
		return 0, fmt.Errorf("%.20q is not a number from %d to %d or a name such as %q", word, f.low, f.high, names[1])
	}
	return 0, fmt.Errorf("%.20q is not a number from %d to %d", word, f.low, f.high)
}

var zones sync.Map

// Zone returns the IANA time zone of that name. The empty name is UTC.
func Zone(name string) (*time.Location, error) {
	if loc, ok := zones.Load(name); ok {
		return loc.(*time.Location), nil
	}
	loc, err := time.LoadLocation(name)
	// The machine's own zone would make a plan depend on where it is made.
	if err != nil || name == "Local" || name == "localtime" {
		return nil, fmt.Errorf("%.60q is not a time zone (letter case matters)", name)
	}
	zones.Store(name, loc)
	return loc, nil
}
