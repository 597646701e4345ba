package initiative_test

import (
	"math"
	"strings"
	"testing"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/initiative"
)

func rules() cue.Initiative { return cue.Initiative{ActAbove: 70, AskAbove: 40} }

func template() *cue.Job {
	return &cue.Job{Name: "fix", Run: []string{"fix"}, Checks: []cue.Check{{Exists: "done"}},
		Trigger: &cue.Trigger{Signal: cue.Signal{Lines: "todo"}, Above: 1, Priority: 30, Weight: 5}}
}

func TestScoresAndTiers(t *testing.T) {
	same := func(*cue.Job) {}
	for _, c := range []struct {
		change       func(*cue.Job)
		value, score float64
		tier         receipts.Tier
		lacks        string
	}{
		{same, 1, 0, receipts.TierNone, ""},
		{same, 3, 40, receipts.TierNone, ""},
		{same, 9, 70, receipts.TierB, "a score above 70 (a signal above 9)"},
		{same, 10, 75, receipts.TierA, ""},
		{same, math.MaxFloat64, 100, receipts.TierA, ""},
		{func(j *cue.Job) { j.Trigger.Weight, j.Trigger.Above = 0, -math.MaxFloat64 }, math.MaxFloat64, 30, receipts.TierNone, ""},
		{func(j *cue.Job) { j.Checks = nil }, 10, 75, receipts.TierB, "a check"},
		{func(j *cue.Job) { j.Run, j.Checks = nil, nil }, 10, 75, receipts.TierB, "a command to run and a check"},
		{func(j *cue.Job) { j.Autonomy = cue.Manual }, 10, 75, receipts.TierB, "an autonomy other than manual"},
	} {
		job := template()
		c.change(job)
		r := initiative.Rate(job, rules(), c.value, false)
		if *r.Score != c.score || r.Tier != c.tier || c.tier == receipts.TierB && initiative.ToAct(job, rules(), r) != c.lacks {
			t.Errorf("%v scores %v as %s, lacking %q; want %+v", c.value, *r.Score, r.Tier, initiative.ToAct(job, rules(), r), c)
		}
	}
}

func TestAWeightMakesAPrivateSignalUnknown(t *testing.T) {
	if r := initiative.Rate(template(), rules(), 12, true); r.Score != nil || r.Value != nil || initiative.Cleared(r) {
		t.Errorf("got %+v", r)
	}
}

func TestField(t *testing.T) {
	for data, want := range map[string]float64{`{"a.b": 1.5, "a": {"b": 2}}`: 1.5, "\ufeff{\"a\": {\"b\": -2e1 }}\r\n": -20} {
		if got, err := initiative.Field([]byte(data), "a.b"); got != want || err != nil {
			t.Errorf("%s: got %v, %v", data, got, err)
		}
	}
	for _, data := range []string{``, `null`, `[1]`, `{}`, `{"n": null}`, `{"n": true}`, `{"n": "3"}`, `{"n": "secret"}`, `{"n": 1e999}`, `{"n": 1, "n": 2}`, `{"n": secret}`, `{"N": 1}`} {
		if got, err := initiative.Field([]byte(data), "n"); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, %v", data, got, err)
		}
	}
}

const page = "# Chores\n- x\n## Open ##\n- x\n```sh\n# Done\n```\n### Soon\n- x\n---\n- x\n\nDone\n----\n- x\n# C#\n- x\n- x"

func TestLines(t *testing.T) {
	for _, c := range []struct {
		section, match string
		want           int
	}{{"", "", 18}, {"", "^- x$", 7}, {"open", "^- x$", 3}, {"## Open", "^- x$", 3}, {"Done", "", 1}, {"Chores", "^- x$", 5}, {"C#", "", 2}, {"Soon", "y", 0}} {
		for _, saved := range []string{page, page + "\n", "\ufeff" + strings.ReplaceAll(page, "\n", "\r\n")} {
			if got, err := initiative.Lines([]byte(saved), c.section, c.match); got != c.want || err != nil {
				t.Errorf("%+v: got %d, %v", c, got, err)
			}
		}
	}
	if _, err := initiative.Lines([]byte(page), "Closed", ""); err == nil {
		t.Error("a missing section counts as empty")
	}
	if _, err := initiative.Lines([]byte("a\x00b\n"), "", ""); err == nil {
		t.Error("a binary file has lines")
	}
}

func FuzzASectionHasNoMoreLinesThanItsFile(f *testing.F) {
	f.Add(page, "Open")
	f.Fuzz(func(t *testing.T, data, section string) {
		all, _ := initiative.Lines([]byte(data), "", "")
		if part, _ := initiative.Lines([]byte(data), section, ""); part > all {
			t.Errorf("%d of %d", part, all)
		}
	})
}

func TestAQuestionIsInert(t *testing.T) {
	job := template()
	job.Ask, job.Description = "@ada closes #1 <img src=x>\n# Big", "[here](https://example.com)"
	got := initiative.Question(job, rules(), initiative.Rate(job, rules(), 5, false))
	for _, live := range []string{"@ada", "#1", " <img", "\n# Big", "[here]("} {
		if strings.Contains(got, live) {
			t.Errorf("%q is live in:\n%s", live, got)
		}
	}
}
