package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/cue"
)

// windowMemory is how long after its end a window can still bound a grant.
const windowMemory = 48 * time.Hour

// AnswerLife is the longest life of an accept or a resolve.
func AnswerLife(p *cue.Policy) time.Duration { return p.Lifetimes.SingleUseLong }

// Ceiling is the longest life of a grant for job.
func Ceiling(p *cue.Policy, job *cue.Job, uses int, long bool) time.Duration {
	inbound := len(job.Effects) > 0 &&
		!slices.ContainsFunc(job.Effects, func(e *cue.Effect) bool { return e.Outbound || !e.Reversible })
	switch life := p.Lifetimes; {
	case uses == 1 && long:
		return life.SingleUseLong
	case uses == 1:
		return life.SingleUse
	case !long:
		return life.Window
	case inbound && job.Approval == cue.Session:
		return life.InboundLong
	default:
		return life.Long
	}
}

func withinCeiling(d *Decision, ceiling time.Duration) error {
	if life := d.ExpiresAt.Sub(d.IssuedAt); life > ceiling {
		return fmt.Errorf("its life of %s is over the ceiling of %s", cue.FormatDuration(life.Round(time.Second)), cue.FormatDuration(ceiling))
	}
	return nil
}

// A Window is an unbroken run of short grants for one job. It is what stops
// renewals from adding up to a long grant that nobody asked for.
type Window struct {
	Start time.Time `json:"start"`
	Until time.Time `json:"until"`
}

func (d *Decision) joinsWindow() bool { return d.Kind == Grant && !d.Long && d.Uses != 1 }

func (w Window) holds(t time.Time) bool { return !t.Before(w.Start) && t.Before(w.Until) }

// Windows extends a job's remembered windows by its grants, oldest first. An
// expired grant still counts, since it may have opened the present window.
func (g Gate) Windows(known []Window, grants []*Signed) []Window {
	windows := slices.Clone(known)
	for _, s := range grants {
		if !s.joinsWindow() || s.Spent(g.Now) || !g.wasLive(s) {
			continue
		}
		i := slices.IndexFunc(windows, func(w Window) bool { return w.holds(s.IssuedAt) })
		if i < 0 {
			i, windows = len(windows), append(windows, Window{Start: s.IssuedAt, Until: s.IssuedAt})
		}
		w := &windows[i]
		if end := earlier(s.ExpiresAt, w.Start.Add(g.Policy.Lifetimes.Window)); end.After(w.Until) {
			w.Until = end
		}
	}
	return windows
}

// wasLive gives an expired grant the benefit of the doubt, which can only
// shorten other grants.
func (g Gate) wasLive(s *Signed) bool {
	if withinCeiling(s.Decision, g.Policy.Lifetimes.Window) != nil {
		return false
	}
	if g.Now.Before(s.ExpiresAt) {
		_, err := g.Admit(s)
		return err == nil
	}
	_, dead := g.Dead[s.ID]
	return !dead && g.authentic(s) == nil
}

// Spent reports whether the decision expired too long ago to bear on any window.
func (d *Decision) Spent(now time.Time) bool { return now.Sub(d.ExpiresAt) > windowMemory }

// Forgettable reports whether the window can no longer bound any grant.
func (w Window) Forgettable(now time.Time) bool { return now.Sub(w.Until) > 2*windowMemory }

// End is when the decision stops counting: its expiry, or the close of the
// window that it joins.
func (g Gate) End(d *Decision, windows []Window) time.Time {
	end := d.ExpiresAt
	for _, w := range windows {
		if d.joinsWindow() && w.holds(d.IssuedAt) {
			end = earlier(end, w.Start.Add(g.Policy.Lifetimes.Window))
		}
	}
	return end
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
