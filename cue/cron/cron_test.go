package cron

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func parse(t testing.TB, expr, zone string) *Schedule {
	t.Helper()
	s, err := Parse(expr, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSlots(t *testing.T) {
	for _, tc := range []struct{ name, expr, zone, times string }{
		{"a skipped time runs after the jump", "30 2 * * *", "Europe/Berlin", "2027-03-27T01:30 2027-03-28T01:00 2027-03-29T00:30"},
		{"a repeated time runs once", "30 2 * * *", "Europe/Berlin", "2027-10-30T00:30 2027-10-31T00:30 2027-11-01T01:30"},
		{"a star follows real time", "30 * * * *", "Europe/Berlin", "2027-10-31T00:30 2027-10-31T01:30 2027-10-31T02:30"},
		{"two day fields are joined by or", "0 0 13 * FRI", "", "2027-01-08T00:00 2027-01-13T00:00 2027-01-15T00:00"},
		{"unless one begins with a star", "0 0 */2 * fri", "", "2027-01-01T00:00 2027-01-15T00:00"},
		{"Sunday ends a range", "0 0 * * Sat-Sun", "", "2027-01-02T00:00 2027-01-03T00:00 2027-01-09T00:00"},
		{"the longest gap", "0 0 29 feb */7", "", "2088-02-29T00:00 2128-02-29T00:00"},
		{"the end of a leap year", "@Daily", "Europe/Berlin", "2040-12-29T23:00 2040-12-30T23:00 2040-12-31T23:00 2041-01-01T23:00"},
	} {
		s, before := parse(t, tc.expr, tc.zone), time.Time{}
		for word := range strings.FieldsSeq(tc.times) {
			slot, _ := time.Parse("2006-01-02T15:04", word)
			if got := s.Latest(slot); got != slot {
				t.Errorf("%s: Latest(%v) = %v", tc.name, slot, got)
			}
			if next, latest := s.Next(before), s.Latest(slot.Add(-1)); !before.IsZero() && (next != slot || latest != before) {
				t.Errorf("%s: got %v then %v, want %v then %v", tc.name, latest, next, before, slot)
			}
			before = slot
		}
	}
}

func TestRefusals(t *testing.T) {
	for expr, want := range map[string]string{
		"": "5 fields", "0 0 0 * * *": "5 fields", "@reboot": "@daily", "60 * * * *": "0 to 59", "0 0 0 * *": "1 to 31",
		"0 0 * * monday": `"mon"`, "0 22-2 * * *": "backwards", "*/0 * * * *": "step", "*/90 * * * *": "step", "5/10 * * * *": "no range",
		"1,,2 * * * *": "minute", "0 0 ? * *": "day of the month", "0 0 30 2 *": "never", "0 0 31 apr,jun *": "never",
		"* 2 25-31 3 */7": "never", // Always in the hour that Berlin skips.
	} {
		if _, err := Parse(expr, "Europe/Berlin"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", expr, err, want)
		}
	}
	for _, zone := range []string{"Local", "Berlin", "../UTC"} {
		if _, err := Parse("@daily", zone); err == nil {
			t.Errorf("zone %q was accepted", zone)
		}
	}
}

func TestWords(t *testing.T) {
	for expr, want := range map[string]string{
		"0 9 * * 1":         "at 09:00 on Monday",
		"30 6,18 * * *":     "at 06:30 and 18:30 every day",
		"* * * * *":         "every minute",
		"@hourly":           "at minute 0 of every hour",
		"*/15 9-17 * * 1-5": "every 15 minutes during hours 9 to 17 on Monday to Friday",
		"*/25 * * * 6,0":    "at minutes 0, 25 and 50 of every hour on Saturday and Sunday",
		"0 0 1 jan,jul mon": "at 00:00 on day 1 of the month and on Monday in January and July",
		"0 0 1-7 * */7":     "at 00:00 on days 1 to 7 of the month if it is Sunday",
	} {
		if got := parse(t, expr, "Europe/Berlin").Words(); got != want+" (Europe/Berlin)" {
			t.Errorf("%q: got %q", expr, got)
		}
	}
}

// A drawn field is its text, and its values as worked out apart from the parser.
type drawn struct {
	text   string
	values []int
}

func draw(r *rand.Rand, low, high int) drawn {
	from, to, step, text := low, high, 1, "*"
	switch r.IntN(5) {
	case 0:
		step = 1 + r.IntN(4)
		text = fmt.Sprint("*/", step)
	case 1:
		from, to = low+r.IntN(4), low+r.IntN(high-low+1)
		return drawn{fmt.Sprint(from, ",", to), []int{from, to}}
	case 2:
		from, step = low+r.IntN(3), 1+r.IntN(2)
		to = from + r.IntN(high-from+1)
		text = fmt.Sprint(from, "-", to, "/", step)
	}
	d := drawn{text: text}
	for n := from; n <= to; n += step {
		d.values = append(d.values, n)
	}
	return d
}

// oracle wakes each minute, as the daemon does.
func oracle(f [4]drawn, zone *time.Location, from, to time.Time) (slots []time.Time) {
	matches := func(wall time.Time) bool {
		day := slices.Contains(f[2].values, wall.Day())
		weekday := slices.ContainsFunc(f[3].values, func(d int) bool { return d%7 == int(wall.Weekday()) })
		return slices.Contains(f[0].values, wall.Minute()) && slices.Contains(f[1].values, wall.Hour()) &&
			(day && weekday || f[2].text[0] != '*' && f[3].text[0] != '*' && (day || weekday))
	}
	wallAt := func(t time.Time) time.Time {
		_, offset := t.In(zone).Zone()
		return t.Add(time.Duration(offset) * time.Second)
	}
	done := wallAt(from.Add(-time.Minute))
	for t := from; t.Before(to); t = t.Add(time.Minute) {
		fires := false
		for done.Before(wallAt(t)) {
			done = done.Add(time.Minute)
			fires = fires || matches(done)
		}
		if f[0].text[0] == '*' || f[1].text[0] == '*' {
			fires = matches(wallAt(t))
		}
		if fires {
			slots = append(slots, t)
		}
	}
	return slots
}

func TestAgreesWithAMinuteByMinuteDaemon(t *testing.T) {
	r, compared := rand.New(rand.NewPCG(1, 2)), 0
	zones := []string{"Europe/Berlin", "America/New_York", "America/Havana", "America/Santiago", "Australia/Lord_Howe", "Africa/Cairo", "Antarctica/Troll"}
	for range 150 {
		f := [4]drawn{draw(r, 0, 59), draw(r, 0, 23), draw(r, 1, 31), draw(r, 0, 7)}
		expr := fmt.Sprintf("%s %s %s * %s", f[0].text, f[1].text, f[2].text, f[3].text)
		s := parse(t, expr, zones[r.IntN(len(zones))])
		_, change := time.Date(2025+r.IntN(20), time.Month(1+r.IntN(12)), 1, 0, 0, 0, 0, s.zone).ZoneBounds()
		slots := oracle(f, s.zone, change.UTC().Truncate(time.Minute).Add(-48*time.Hour), change.Add(48*time.Hour))
		for i := 1; i < len(slots); i++ {
			gap := slots[i].Sub(slots[i-1])
			for _, into := range []time.Duration{0, time.Duration(r.Int64N(int64(gap))), gap - 1} {
				at := slots[i-1].Add(into)
				if latest, next := s.Latest(at), s.Next(at); latest != slots[i-1] || next != slots[i] {
					t.Fatalf("%q in %s at %v: got %v and %v, want %v and %v", expr, s.zone, at, latest, next, slots[i-1], slots[i])
				}
				compared++
			}
		}
	}
	if compared < 10_000 {
		t.Errorf("only %d times were compared", compared)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"@weekly", "*/5 1-3,7 29 feb sun", "0 0 * * 5-7/2"} {
		f.Add(seed)
	}
	now := time.Date(2027, 3, 28, 1, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, expr string) {
		s, err := Parse(expr, "Europe/Berlin")
		if err != nil {
			return
		}
		if next := s.Next(now); !next.After(now) || s.Latest(next) != next || s.Words() == "" {
			t.Errorf("%q: next is %v", expr, next)
		}
	})
}
