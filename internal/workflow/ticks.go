package workflow

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/cue/cron"
)

const (
	// step is the shortest interval that Actions allows, in minutes.
	step = 5
	// maxLines keeps the workflow readable: past it, ticks get coarser.
	maxLines = 40
	// tickMinute is away from the hour, when Actions drops the most runs.
	tickMinute = 17

	dayMinutes = 24 * 60
)

type schedule struct{ expr, zone string }

// ticks are the times at which the workflow must start.
type ticks struct {
	slots []line
	// catchUp is zero where the slots are frequent enough themselves.
	catchUp line
}

func ticksOf(config *cue.Config) ticks {
	schedules, interval := map[schedule]bool{}, config.Policy.Tick
	add := func(expr, zone string, fresh time.Duration) {
		if expr != "" {
			schedules[schedule{expr, zone}] = true
		} else if fresh > 0 {
			// A tick as long as fresh would often come seconds early, and miss a turn.
			interval = min(interval, fresh/2)
		}
	}
	for _, job := range config.Jobs {
		if in := config.Policy.Initiative; job.Trigger != nil {
			add(in.Schedule, in.Timezone, in.Fresh)
		} else if job.Autonomy != cue.Manual {
			add(job.Schedule, job.Timezone, job.Fresh)
		}
	}
	if quiet := config.Policy.QuietHours; quiet != nil {
		add(fmt.Sprintf("%d %d * * *", int(quiet.To.Minutes())%60, int(quiet.To.Hours())), quiet.Zone.String(), 0)
	}
	t := ticks{slots: cover(schedules)}
	if longestWait(t.slots) > max(interval, step*time.Minute) {
		t.catchUp = every(interval)
	}
	return t
}

func perMonth(lines ...line) (runs float64) {
	for _, l := range lines {
		runs += l.perMonth()
	}
	return runs
}

// cover returns lines that fire at each slot of the schedules, or within a step after it.
func cover(schedules map[schedule]bool) []line {
	var hourly []line
	zones := map[string]map[int]uint64{}
	for s := range schedules {
		parsed, err := cron.Parse(s.expr, s.zone)
		if err != nil {
			continue // The loader reports it.
		}
		if zones[s.zone] == nil {
			zone, _ := cron.Zone(s.zone)
			zones[s.zone] = offsets(zone)
		}
		for offset, months := range zones[s.zone] {
			hourly = append(hourly, inUTC(parsed.Fields(), offset, months)...)
		}
	}
	hourly = join(hourly, month, weekday, day)
	fits := func(lines []line) bool { return len(lines) <= maxLines && perMonth(lines...) <= 30*dayMinutes/step }
	if lines := join(slices.Clone(hourly), hour); len(lines) <= 10*maxLines && fits(prune(lines)) {
		return prune(lines)
	}
	var rounded []line
	for _, l := range hourly {
		rounded = append(rounded, move(l, 0, true)...)
	}
	if lines := join(slices.Clone(rounded), minute, month, weekday, day, hour); fits(lines) {
		return prune(lines)
	}
	for i := range rounded {
		rounded[i][day], rounded[i][month], rounded[i][weekday] = allDays, allMonths, allWeekdays
	}
	return join(rounded, minute, hour)
}

// offsets maps each of a zone's offsets, in minutes, to the months in which it
// can apply. The years are fixed, so that a workflow does not drift by itself.
func offsets(zone *time.Location) map[int]uint64 {
	found := map[int]uint64{}
	for n := range 12 * 14 {
		first := time.Date(2027, time.Month(1+n), 1, 0, 0, 0, 0, time.UTC)
		// From just before the month, since a slot that the clock skips runs by the old offset.
		for _, t := range []time.Time{first.Add(-2 * time.Hour), first.AddDate(0, 0, 15), first.AddDate(0, 1, 0)} {
			_, seconds := t.In(zone).Zone()
			found[seconds/60] |= 1 << first.Month()
		}
	}
	return found
}

// inUTC returns a line for each hour of a schedule, at one offset of its zone.
func inUTC(f cron.Fields, offset int, months uint64) (lines []line) {
	byDate, byWeekday := line{f.Minute, f.Hour, f.Day, f.Month, allWeekdays}, line{f.Minute, f.Hour, allDays, f.Month, f.Weekday}
	locals := []line{byWeekday}
	if f.EitherDay {
		locals = append(locals, byDate)
	} else if f.Weekday == allWeekdays {
		locals[0] = byDate
	}
	closest, _ := gaps(values(f.Minute), 60)
	for _, local := range locals {
		for _, l := range move(local, -offset, closest < step) {
			if l[month] &= months; l[month] != 0 {
				lines = append(lines, l)
			}
		}
	}
	return lines
}

// move adds minutes to a line's times, perhaps rounds them up to a step, and
// returns a line for each hour.
func move(l line, by int, round bool) (lines []line) {
	var hours [3 * 24]uint64 // of the day before, that day and the next
	minutes := values(l[minute])
	for _, h := range values(l[hour]) {
		for _, m := range minutes {
			t := dayMinutes + h*60 + m + by
			if round {
				t = (t + step - 1) / step * step
			}
			hours[t/60] |= 1 << (t % 60)
		}
	}
	for h, set := range hours {
		if set != 0 {
			moved := l.shiftDays(h/24 - 1)
			moved[minute], moved[hour] = set, 1<<(h%24)
			lines = append(lines, moved)
		}
	}
	return lines
}

// longestWait is the longest time between two of the ticks that come every day.
func longestWait(lines []line) time.Duration {
	var times []int
	for _, l := range lines {
		for _, h := range values(l[hour]) {
			for _, m := range values(l[minute]) {
				if l.daily() {
					times = append(times, h*60+m)
				}
			}
		}
	}
	if len(times) == 0 {
		return math.MaxInt64
	}
	slices.Sort(times)
	_, most := gaps(slices.Compact(times), dayMinutes)
	return time.Duration(most) * time.Minute
}

// every returns the rarest even tick that comes at least that often.
func every(interval time.Duration) line {
	period := step
	for _, p := range []int{10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, dayMinutes} {
		if time.Duration(p)*time.Minute <= interval {
			period = p
		}
	}
	l := line{0, 0, allDays, allMonths, allWeekdays}
	for t := tickMinute % period; t < dayMinutes; t += period {
		l[minute] |= 1 << (t % 60)
		l[hour] |= 1 << (t / 60)
	}
	if interval >= 7*24*time.Hour {
		l[weekday] = 1 << time.Monday
	}
	return l
}
