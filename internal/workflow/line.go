package workflow

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// A line is a cron line in UTC, as one bit for each value of each field. At
// most one of its day fields is restricted, since forges join the two differently.
type line [5]uint64

const (
	minute = iota
	hour
	day
	month
	weekday
)

const (
	allHours    = 1<<24 - 1
	allDays     = 1<<32 - 2
	allMonths   = 1<<13 - 2
	allWeekdays = 1<<7 - 1
)

func values(set uint64) []int {
	var all []int
	for ; set != 0; set &= set - 1 {
		all = append(all, bits.TrailingZeros64(set))
	}
	return all
}

// gaps returns the least and the greatest distance between sorted times on a dial.
func gaps(times []int, dial int) (least, most int) {
	least, most = dial, 0
	for i, t := range times {
		gap := (times[(i+1)%len(times)]-t+dial-1)%dial + 1
		least, most = min(least, gap), max(most, gap)
	}
	return least, most
}

func (l line) String() string {
	fields := make([]string, len(l))
	for i, all := range (line{1<<60 - 1, allHours, allDays, allMonths, allWeekdays}) {
		if fields[i] = "*"; l[i] != all {
			fields[i] = list(values(l[i]))
		}
	}
	return strings.Join(fields, " ")
}

// list writes three or more values in a row as a range.
func list(values []int) string {
	var items []string
	for len(values) > 0 {
		n := 1
		for n < len(values) && values[n] == values[0]+n {
			n++
		}
		item := strconv.Itoa(values[0])
		if n < 3 {
			n = 1
		} else {
			item += "-" + strconv.Itoa(values[n-1])
		}
		items, values = append(items, item), values[n:]
	}
	return strings.Join(items, ",")
}

func (l line) daily() bool {
	return l[day] == allDays && l[month] == allMonths && l[weekday] == allWeekdays
}

func (l line) covers(other line) bool {
	for i := range l {
		if other[i]&^l[i] != 0 {
			return false
		}
	}
	return true
}

// perMonth is how often the line fires in 30 days, on average.
func (l line) perMonth() float64 {
	count := func(field int) float64 { return float64(bits.OnesCount64(l[field])) }
	return count(minute) * count(hour) * 30 * count(day) / 31 * count(month) / 12 * count(weekday) / 7
}

// shiftDays moves a line one day on, or back. Months differ in length, so near
// their ends the result fires on a few days too many, and never on too few.
func (l line) shiftDays(by int) line {
	const monthEnds = 0xf << 28
	switch {
	case by > 0:
		if l[day]&monthEnds != 0 {
			l[month] |= (l[month]<<1 | l[month]>>11) & allMonths
			l[day] |= 1
		}
		l[day] = l[day] << 1 & allDays
		l[weekday] = (l[weekday]<<1 | l[weekday]>>6) & allWeekdays
	case by < 0:
		if l[day] >>= 1; l[day]&1 != 0 {
			l[month] |= (l[month]>>1 | l[month]<<11) & allMonths
			l[day] = l[day]&^1 | monthEnds
		}
		l[weekday] = (l[weekday]>>1 | l[weekday]<<6) & allWeekdays
	}
	return l
}

// join unites the lines that differ in only one field, for each of fields in turn.
func join(lines []line, fields ...int) []line {
	for _, field := range fields {
		united := map[line]uint64{}
		for _, l := range lines {
			set := l[field]
			l[field] = 0
			united[l] |= set
		}
		lines = lines[:0]
		for l, set := range united {
			l[field] = set
			lines = append(lines, l)
		}
	}
	slices.SortFunc(lines, func(a, b line) int { return slices.Compare(a[:], b[:]) })
	return slices.Compact(lines)
}

// prune drops the lines that another covers.
func prune(lines []line) []line {
	return slices.DeleteFunc(slices.Clone(lines), func(l line) bool {
		return slices.ContainsFunc(lines, func(other line) bool { return other != l && other.covers(l) })
	})
}
