package workflow

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/cue/cron"
)

func configOf(jobs ...*cue.Job) *cue.Config {
	return &cue.Config{Jobs: jobs, Policy: &cue.Policy{Tick: 6 * time.Hour, RunBudget: time.Hour, Initiative: cue.Initiative{Schedule: "0 6 * * *"}}}
}

func TestTicks(t *testing.T) {
	const catchUp = "17 0,6,12,18 * * *"
	quiet, weekly := configOf(), configOf()
	quiet.Policy.QuietHours = &cue.QuietHours{To: 7*time.Hour + 30*time.Minute, Zone: time.UTC}
	weekly.Policy.Tick = 30 * 24 * time.Hour
	for name, c := range map[string]struct {
		config *cue.Config
		want   []string
	}{
		"no jobs":        {configOf(), []string{catchUp}},
		"a rare tick":    {weekly, []string{"17 0 * * 1"}},
		"quiet hours":    {quiet, []string{"30 7 * * *", catchUp}},
		"summer time":    {configOf(&cue.Job{Schedule: "0 9 * * mon", Timezone: "Europe/Berlin"}), []string{"0 7 * 3-10 1", "0 8 * 1-3,10-12 1", catchUp}},
		"the day before": {configOf(&cue.Job{Schedule: "0 2 * * sun", Timezone: "Asia/Kolkata"}), []string{"30 20 * * 6", catchUp}},
		"hourly":         {configOf(&cue.Job{Schedule: "@hourly", Timezone: "Europe/Berlin"}, &cue.Job{Schedule: "@weekly"}), []string{"0 * * * *"}},
		"too often":      {configOf(&cue.Job{Schedule: "* * * * *"}), []string{"0,5,10,15,20,25,30,35,40,45,50,55 * * * *"}},
		"fresh":          {configOf(&cue.Job{Fresh: 2 * time.Hour}), []string{"17 * * * *"}},
		"manual":         {configOf(&cue.Job{Schedule: "@hourly", Autonomy: cue.Manual}), []string{catchUp}},
		"a template":     {configOf(&cue.Job{Trigger: &cue.Trigger{}}), []string{"0 6 * * *", catchUp}},
	} {
		ticks := ticksOf(c.config)
		var got []string
		for _, l := range append(ticks.slots, ticks.catchUp) {
			if l != (line{}) {
				got = append(got, l.String())
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func randomJobs(r *rand.Rand, n int) []*cue.Job {
	one := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	jobs := make([]*cue.Job, n)
	for i := range jobs {
		jobs[i] = &cue.Job{
			Schedule: fmt.Sprint(one(fmt.Sprint(r.IntN(60)), "0", "58,59", "*/7"), " ", one(fmt.Sprint(r.IntN(24)), "0", "2", "23", "*/5"), " ",
				one("*", "*", "1", "28", "*/2", "15,29-31"), " ", one("*", "*", "1", "2,3", "12"), " ", one("*", "*", "0", "mon-fri", "6")),
			Timezone: one("UTC", "Europe/Berlin", "America/Santiago", "America/Los_Angeles", "Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Kiritimati", "Pacific/Auckland"),
		}
	}
	return jobs
}

func TestEverySlotHasItsTick(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, n := range append(slices.Repeat([]int{1}, 300), 3, 3, 10, 30, 100) {
		jobs := randomJobs(r, n)
		lines := ticksOf(configOf(jobs...)).slots
		var ticks []*cron.Schedule
		for _, l := range lines {
			tick, err := cron.Parse(l.String(), "")
			if closest, _ := gaps(values(l[minute]), 60); closest < step || len(lines) > maxLines {
				t.Fatalf("Actions would not take %q, one of %d", l, len(lines))
			} else if err == nil { // A line may name only dates that do not exist.
				ticks = append(ticks, tick)
			}
		}
		for _, job := range jobs {
			s, err := cron.Parse(job.Schedule, job.Timezone)
			if err != nil {
				t.Fatal(err)
			}
			for at := time.Date(2027, 12, 25, 0, 0, 0, 0, time.UTC); at.Year() < 2030; at = at.Add(time.Duration(r.IntN(n*72*60)) * time.Minute) {
				at = s.Next(at)
				// A slot that the clock skips is due at the jump, and its tick comes up to an hour later.
				wait := (step - 1) * time.Minute
				if zone, _ := cron.Zone(job.Timezone); at.In(zone).IsDST() != at.Add(-time.Second).In(zone).IsDST() {
					wait += time.Hour
				}
				if !slices.ContainsFunc(ticks, func(tick *cron.Schedule) bool { return tick.Next(at.Add(-time.Second)).Sub(at) <= wait }) {
					t.Fatalf("%q in %s is due at %s, and none of %q fires", job.Schedule, job.Timezone, at, lines)
				}
			}
		}
	}
}

func BenchmarkTicksOfTenThousandJobs(b *testing.B) {
	config := configOf(randomJobs(rand.New(rand.NewPCG(1, 2)), 10_000)...)
	for b.Loop() {
		ticksOf(config)
	}
}
