package cron

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Words describes the schedule, as in "at 09:00 on Monday (Europe/Berlin)".
func (s *Schedule) Words() string {
	words := s.timeWords()
	if days := s.dayWords(); days != "" {
		words += " on " + days
	} else if strings.HasPrefix(words, "at ") && len(s.hour.values()) < 24 {
		words += " every day"
	}
	if months := s.month.values(); len(months) < 12 {
		words += " in " + spans(months, func(m int) string { return time.Month(m).String() })
	}
	return words + " (" + s.zone.String() + ")"
}

func (s *Schedule) timeWords() string {
	minutes, hours := s.minute.values(), s.hour.values()
	if s.PerDay() <= 4 {
		var times []string
		for _, h := range hours {
			for _, m := range minutes {
				times = append(times, fmt.Sprintf("%02d:%02d", h, m))
			}
		}
		return "at " + join(times)
	}
	during := "every hour"
	if len(hours) < 24 {
		during = numbered("hour", hours)
	}
	often := "every minute"
	if step := 60 / len(minutes); len(minutes) == 1 || !evenly(minutes, step) {
		return "at " + numbered("minute", minutes) + " of " + during
	} else if step > 1 {
		often = fmt.Sprintf("every %d minutes", step)
	}
	if len(hours) == 24 {
		return often
	}
	return often + " during " + during
}

// evenly reports whether the minutes divide the hour into equal steps from 0.
func evenly(minutes []int, step int) bool {
	for i, m := range minutes {
		if m != i*step {
			return false
		}
	}
	return step*len(minutes) == 60
}

// dayWords is empty for a schedule that fires every day.
func (s *Schedule) dayWords() string {
	days, weekdays := s.day.values(), (s.weekday&^1 | s.weekday&1<<7).values() // Sunday last
	everyDay, everyWeekday := len(days) == 31, len(weekdays) == 7
	ofMonth := numbered("day", days) + " of the month"
	ofWeek := spans(weekdays, func(d int) string { return time.Weekday(d % 7).String() })
	switch {
	case everyDay && everyWeekday, s.eitherDay && (everyDay || everyWeekday):
		return ""
	case everyDay:
		return ofWeek
	case everyWeekday:
		return ofMonth
	case s.eitherDay:
		return ofMonth + " and on " + ofWeek
	}
	return ofMonth + " if it is " + ofWeek
}

func (s set) values() []int {
	var values []int
	for n := range 60 {
		if s.has(n) {
			values = append(values, n)
		}
	}
	return values
}

func numbered(noun string, values []int) string {
	if len(values) > 1 {
		noun += "s"
	}
	return noun + " " + spans(values, strconv.Itoa)
}

// spans names the values, and three or more in a row by their ends.
func spans(values []int, name func(int) string) string {
	var parts []string
	for i := 0; i < len(values); i++ {
		end := i
		for end+1 < len(values) && values[end+1] == values[end]+1 {
			end++
		}
		part := name(values[i])
		if end-i >= 2 {
			part, i = part+" to "+name(values[end]), end
		}
		parts = append(parts, part)
	}
	return join(parts)
}

func join(parts []string) string {
	last := len(parts) - 1
	if last == 0 {
		return parts[0]
	}
	return strings.Join(parts[:last], ", ") + " and " + parts[last]
}
