package cue

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// maxPaces bounds the distinct paces that are followed to one job. Past it the
// estimate is too low, and only the cap at run time holds.
const maxPaces = 64

// A pace is one reason for jobs to start. Jobs with equal paces start in the
// same runs, so together they wake a dependent once.
type pace struct {
	schedule, timezone string
	fresh              time.Duration
}

// paces maps each pace that wakes a job to a job that sets it.
type paces map[pace]*node

// startsOn returns how often a job with a pace of its own starts on a date, or
// with the zero date, on its busiest.
func (n *node) startsOn(date time.Time) int {
	starts := 24 * 60 // No CI starts runs more often.
	if n.schedule != nil {
		if !date.IsZero() && !n.schedule.On(date) {
			return 0
		}
		starts = n.schedule.PerDay()
	}
	if n.Fresh > 0 {
		starts = min(starts, int((day-1)/n.Fresh)+1)
	}
	return starts
}

// checkCaps refuses schedules that would run into an effect's maxPerDay.
func (g *graph) checkCaps() {
	users := map[*Effect][]*node{}
	for _, n := range g.order {
		for _, e := range n.Effects {
			if e.MaxPerDay > 0 {
				users[e] = append(users[e], n)
			}
		}
	}
	if len(users) == 0 {
		return
	}
	woken := g.paces()
	for _, e := range slices.SortedFunc(maps.Keys(users), func(a, b *Effect) int { return strings.Compare(a.Name, b.Name) }) {
		total := peak(users[e], woken, e.MaxPerDay)
		if total <= e.MaxPerDay {
			continue
		}
		// Where some jobs are too much on their own, the others go on if they fit.
		var blamed, others []*node
		for _, n := range users[e] {
			if peak([]*node{n}, woken, e.MaxPerDay) > e.MaxPerDay {
				blamed = append(blamed, n)
			} else if len(woken[n]) > 0 {
				others = append(others, n)
			}
		}
		if peak(others, woken, e.MaxPerDay) > e.MaxPerDay {
			blamed = append(blamed, others...)
		}
		for _, n := range blamed {
			n.dir.add(n.value.at("effects"), fmt.Sprintf("schedules start effect %q up to %d times a day, but its maxPerDay is %d", e.Name, total, e.MaxPerDay),
				fmt.Sprintf("set maxPerDay: %d on the effect in policy/, or run less often", total))
		}
	}
}

func (g *graph) paces() map[*node]paces {
	woken := make(map[*node]paces, len(g.order))
	for _, n := range g.order {
		switch {
		case n.Autonomy == Manual || n.Trigger != nil:
		case n.schedule != nil || n.Fresh > 0:
			woken[n] = paces{{n.Schedule, n.Timezone, n.Fresh}: n}
		case len(n.After) == 1:
			woken[n] = woken[g.byName[n.After[0]]]
		default:
			woken[n] = paces{}
			for _, name := range n.After {
				if up := woken[g.byName[name]]; len(woken[n]) < maxPaces {
					maps.Copy(woken[n], up)
				}
			}
		}
	}
	return woken
}

// peak returns the most starts of the jobs on one calendar day, or any bound on
// that which is within the cap.
func peak(jobs []*node, woken map[*node]paces, limit int) int {
	setters, counts := paces{}, map[pace]int{}
	for _, n := range jobs {
		for p, setter := range woken[n] {
			setters[p] = setter
			counts[p]++
		}
	}
	on := func(date time.Time) (starts int) {
		for p, setter := range setters {
			starts += counts[p] * setter.startsOn(date)
		}
		return starts
	}
	bound := on(time.Time{})
	if bound <= limit || len(setters) == 1 {
		return bound
	}
	// In these years each day of each month falls on nearly every weekday.
	most := 0
	for date := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC); date.Year() < 2036 && most < bound; date = date.Add(day) {
		most = max(most, on(date))
	}
	return most
}
