package cron

import (
	"math"
	"math/bits"
	"time"
)

// Times here are seconds since 1970, either real or as a wall clock shows them.
const (
	day = 24 * 60 * 60
	// horizon exceeds the longest gap between two slots: 29 February falls on a
	// given weekday at least once in 40 years.
	horizon = 41 * 366 * day
)

// An era is a span of real time in which the zone's offset is constant.
type era struct {
	start, end, offset int64
	// firstWall is the first wall time whose slot falls in this era. For fixed
	// times it is where the clock stood before it changed, so that skipped times
	// run at start and repeated times do not run again.
	firstWall int64
}

func (s *Schedule) eraAt(t int64) era {
	local := time.Unix(t, 0).In(s.zone)
	_, offset := local.Zone()
	start, end := local.ZoneBounds()
	e := era{start: math.MinInt64 / 2, end: math.MaxInt64 / 2, offset: int64(offset)}
	if !start.IsZero() {
		e.start = start.Unix()
		if !s.realTime {
			_, offset = start.Add(-time.Second).Zone()
		}
	}
	e.firstWall = e.start + int64(offset)
	if !end.IsZero() {
		e.end = end.Unix()
	}
	if e.end <= t { // ZoneBounds ends a leap year a day early.
		e.end = t + day
	}
	return e
}

// Next returns the first slot strictly after the given time, in UTC.
func (s *Schedule) Next(after time.Time) time.Time {
	limit := after.Unix() + horizon
	for t := after.Unix() + 1; t < limit; {
		e := s.eraAt(t)
		from := e.firstWall
		if t > e.start {
			from = max(from, t+e.offset)
		}
		if wall, ok := s.first(from, min(e.end, limit)+e.offset-1); ok {
			return time.Unix(max(e.start, wall-e.offset), 0).UTC()
		}
		t = e.end
	}
	return time.Time{}
}

// Latest returns the last slot at or before the given time, in UTC.
func (s *Schedule) Latest(atOrBefore time.Time) time.Time {
	limit := atOrBefore.Unix() - horizon
	for t := atOrBefore.Unix(); t > limit; {
		e := s.eraAt(t)
		if wall, ok := s.last(max(e.firstWall, limit), t+e.offset); ok {
			return time.Unix(max(e.start, wall-e.offset), 0).UTC()
		}
		t = e.start - 1
	}
	return time.Time{}
}

// first returns the earliest matching wall time in [from, to].
func (s *Schedule) first(from, to int64) (int64, bool) {
	for d := midnight(from); d <= to; d += day {
		if !s.On(time.Unix(d, 0).UTC()) {
			continue
		}
		for h := range int64(24) {
			if !s.hour.has(int(h)) || d+(h+1)*3600 <= from {
				continue
			}
			for m := range int64(60) {
				if wall := d + h*3600 + m*60; s.minute.has(int(m)) && wall >= from {
					return wall, wall <= to
				}
			}
		}
	}
	return 0, false
}

// last returns the latest matching wall time in [from, to].
func (s *Schedule) last(from, to int64) (int64, bool) {
	for d := midnight(to); d+day > from; d -= day {
		if !s.On(time.Unix(d, 0).UTC()) {
			continue
		}
		for h := int64(23); h >= 0; h-- {
			if !s.hour.has(int(h)) || d+h*3600 > to {
				continue
			}
			for m := int64(59); m >= 0; m-- {
				if wall := d + h*3600 + m*60; s.minute.has(int(m)) && wall <= to {
					return wall, wall >= from
				}
			}
		}
	}
	return 0, false
}

func midnight(wall int64) int64 { return wall - (wall%day+day)%day }

// On reports whether the schedule fires on that calendar date.
func (s *Schedule) On(date time.Time) bool {
	_, month, d := date.Date()
	if !s.month.has(int(month)) {
		return false
	}
	if s.eitherDay {
		return s.day.has(d) || s.weekday.has(int(date.Weekday()))
	}
	return s.day.has(d) && s.weekday.has(int(date.Weekday()))
}

// PerDay returns the number of slots on a day on which the schedule fires.
func (s *Schedule) PerDay() int {
	return bits.OnesCount64(uint64(s.minute)) * bits.OnesCount64(uint64(s.hour))
}
