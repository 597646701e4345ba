// Package initiative turns files into signals, signals into scores and tiers,
// and those into the words of an issue. It does no I/O.
package initiative

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/receipts"
)

const maxScore = 100

// Rate scores a value of job's signal. A private one is left out of the reading,
// and is unknown where the score would give it away.
func Rate(job *cue.Job, rules cue.Initiative, value float64, private bool) receipts.Reading {
	t := job.Trigger
	if private && t.Weight != 0 {
		return Unknown(job, "the output is private, and a weight would let the score reveal it; remove weight")
	}
	r, score := receipts.Reading{Signal: Describe(t.Signal), Private: private, Triggered: value > t.Above}, 0.0
	if !private {
		r.Value = &value
	}
	if r.Triggered {
		score = min(t.Priority+t.Weight*min(value-t.Above, math.MaxFloat64), maxScore)
	}
	r.Score = &score
	r.Tier = TierOf(job, rules, r)
	return r
}

// Unknown is the reading of a signal that cannot be read.
func Unknown(job *cue.Job, why string) receipts.Reading {
	return receipts.Reading{Signal: Describe(job.Trigger.Signal), Unknown: why, Tier: receipts.TierNone}
}

// Cleared reports whether the signal is known not to exceed its threshold.
func Cleared(r receipts.Reading) bool { return r.Score != nil && !r.Triggered }

// TierOf derives the tier that a reading gives job.
func TierOf(job *cue.Job, rules cue.Initiative, r receipts.Reading) receipts.Tier {
	switch {
	case !r.Triggered || *r.Score <= rules.AskAbove:
		return receipts.TierNone
	case ToAct(job, rules, r) == "":
		return receipts.TierA
	}
	return receipts.TierB
}

// ToAct says what job lacks, at a triggered reading, to be an A.
func ToAct(job *cue.Job, rules cue.Initiative, r receipts.Reading) string {
	var lacks []string
	if len(job.Run) == 0 {
		lacks = append(lacks, "a command to run")
	}
	if len(job.Checks) == 0 {
		lacks = append(lacks, "a check")
	}
	if job.Autonomy == cue.Manual {
		lacks = append(lacks, "an autonomy other than manual")
	}
	if t := job.Trigger; *r.Score <= rules.ActAbove {
		need := "a score above " + Number(rules.ActAbove)
		if t.Weight > 0 && rules.ActAbove < maxScore {
			need += " (a signal above " + Number(t.Above+(rules.ActAbove-t.Priority)/t.Weight) + ")"
		}
		lacks = append(lacks, need)
	}
	return strings.Join(lacks, " and ")
}

// Compare puts the higher score first, and then the template that has waited longer.
func Compare(a, b *receipts.Template) int {
	score := func(t *receipts.Template) float64 { return *cmp.Or(t.Reading.Score, new(float64)) }
	return cmp.Or(cmp.Compare(score(b), score(a)), a.Waiting.Compare(b.Waiting))
}

// Describe words a signal.
func Describe(s cue.Signal) string {
	switch {
	case s.Output != "":
		return s.Field + " in " + s.Output
	case s.Failing != "":
		return s.Failing + " is failing"
	case s.SinceSuccess != "":
		return "days since " + s.SinceSuccess + " succeeded"
	case s.SinceChange != "":
		return "days since " + s.SinceChange + " changed"
	case s.Issues != "":
		return "open issues labelled " + s.Issues
	}
	words := "lines of " + s.Lines
	if s.Section != "" {
		words += " under " + s.Section
	}
	if s.Match != "" {
		words += " matching " + s.Match
	}
	return words
}

// Number writes n for people, to two places.
func Number(n float64) string {
	if n > 0 && n < 0.01 {
		return "under 0.01"
	} else if size := math.Abs(n); size >= 1e15 || size < 0.01 {
		return strconv.FormatFloat(n, 'g', 2, 64)
	}
	return strconv.FormatFloat(math.Round(n*100)/100, 'f', -1, 64)
}

// Figures words a reading's value and its score.
func Figures(r receipts.Reading) (value, score string) {
	switch {
	case r.Score == nil:
		return "unknown", "unknown"
	case r.Value == nil:
		return "private", Number(*r.Score)
	}
	return Number(*r.Value), Number(*r.Score)
}

// Summary words a reading in one line.
func Summary(r receipts.Reading) string {
	if r.Score == nil {
		return fmt.Sprintf("%s: unknown (%s)", r.Signal, r.Unknown)
	}
	value, score := Figures(r)
	return fmt.Sprintf("%s: %s, score %s, tier %s", r.Signal, value, score, r.Tier)
}
