package cue

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseDuration reads Go's durations, which may begin with a number of days of
// 24 hours: "90m", "7d", "1d12h".
func ParseDuration(s string) (time.Duration, error) {
	bad := func() (time.Duration, error) {
		return 0, fmt.Errorf(`%.40q is not a duration such as "90m", "6h" or "7d"`, s)
	}
	days, rest, found := strings.Cut(s, "d")
	if !found {
		if d, err := time.ParseDuration(s); err == nil {
			return d, nil
		}
		return bad()
	}
	if days == "" || strings.Trim(days, "0123456789.") != "" || strings.ContainsAny(rest, "+-") {
		return bad()
	}
	hours, err := time.ParseDuration(days + "h")
	var more time.Duration
	if err == nil && rest != "" {
		more, err = time.ParseDuration(rest)
	}
	if err != nil || hours > (math.MaxInt64-more)/24 {
		return bad()
	}
	return 24*hours + more, nil
}

// FormatDuration writes d as ParseDuration reads it, without zero parts.
func FormatDuration(d time.Duration) string {
	if d <= 0 {
		return d.String()
	}
	var s string
	for i, unit := range [...]time.Duration{day, time.Hour, time.Minute} {
		if d >= unit {
			s += strconv.FormatInt(int64(d/unit), 10) + "dhm"[i:i+1]
			d %= unit
		}
	}
	if d > 0 {
		s += d.String()
	}
	return s
}
