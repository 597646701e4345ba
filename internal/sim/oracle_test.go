package sim_test

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

// The oracle knows what people did and what the jobs sent. It asks neither the
// planner nor the gate, and reads the ledger only to look for receipts.

const (
	firstVersion = "1"
	// unseen is how long before a start a person's act may have gone unseen:
	// one reading of the world, and a claim's minute.
	unseen = 90 * time.Second
	twice  = "started twice for one slot"
)

type facts struct {
	grants   []*grant
	stops    []*stopped
	changes  []change
	resolves []resolution
	denials  []denied
	texts    []written
	accepted []written
	sends    []*send
	healed   time.Time

	world  *runner.World
	viewed time.Time
}

type grant struct {
	id, job                string
	merged, expires, dead  time.Time
	uses                   int
	version, writerVersion string
	text                   string
	graduated              bool
}

type stopped struct {
	job        string
	issue      int
	at, lifted time.Time
}

type change struct {
	job, version string
	at           time.Time
}

type resolution struct {
	job, workflow string
	at            time.Time
	notSent       bool
}

type denied struct {
	draft string
	at    time.Time
}

type written struct {
	text, version string
	at            time.Time
}

// A send is a start of a job that connected.
type send struct {
	job, effectID, slotTime string
	version, text           string
	process                 *process
	at, ended               time.Time
	succeeded, unknown      bool
}

func (s *send) String() string { return s.job + " at " + s.at.Format("02 15:04:05.000") }

// slot says what the send was for, from what the job itself was given.
func (s *send) slot() string {
	switch s.job {
	case "ping":
		return s.slotTime
	case "page", "call":
		return s.process.workflow
	case "post", "relay":
		return s.text
	}
	return s.effectID
}

func (f *facts) versionAt(job string, at time.Time) string {
	version := firstVersion
	for _, c := range f.changes {
		if c.job == job && !c.at.After(at) {
			version = c.version
		}
	}
	return version
}

// wasCurrent reports whether the default branch had that version of job at some time in a span.
func (f *facts) wasCurrent(job, version string, from, to time.Time) bool {
	return f.versionAt(job, from) == version || slices.ContainsFunc(f.changes, func(c change) bool {
		return c.job == job && c.version == version && c.at.After(from) && !c.at.After(to)
	})
}

func (f *facts) sentSince(job string, since time.Time) bool {
	return slices.ContainsFunc(f.sends, func(s *send) bool { return s.job == job && s.succeeded && !s.at.Before(since) })
}

// seenBy is the time before which all that people did must have been seen. A
// retry is part of the start that it repeats.
func (f *facts) seenBy(s *send) time.Time {
	first := slices.IndexFunc(f.sends, func(o *send) bool { return o.process == s.process && o.effectID == s.effectID })
	return f.sends[first].at.Add(-unseen)
}

func (h *history) judge() {
	ledger := h.ledger()
	for i, s := range h.sends {
		h.checkStops(s)
		h.checkBytes(s)
		h.checkReceipt(s, ledger)
		if s.job != "sync" {
			h.checkOnce(s, h.sends[:i])
		}
	}
	h.checkGrants()
}

// checkOnce is promise 5, and the cap. Only a resolve as not sent gives a slot back.
func (h *history) checkOnce(s *send, before []*send) {
	paged := 0
	for i, earlier := range before {
		if (earlier.job == "page" || earlier.job == "call") && s.at.Sub(earlier.at) < 24*time.Hour-unseen-2*maxSkew {
			paged++
		}
		resolved := func(notSent bool) bool {
			return slices.ContainsFunc(h.resolves, func(r resolution) bool {
				return r.job == s.job && r.workflow == earlier.process.workflow && r.at.After(earlier.at) && !r.at.After(s.at) && (r.notSent || !notSent)
			})
		}
		if earlier.job != s.job {
			continue
		}
		if earlier.slot() == s.slot() || earlier.effectID == s.effectID {
			if h.note("second send for a slot", "%s", s); !resolved(true) {
				h.breach("%s %s: first as %s", s, twice, earlier)
			}
			if earlier.effectID != s.effectID {
				h.breach("%s has another SLUICE_EFFECT_ID than %s, for the same slot", s, earlier)
			}
		}
		last := !slices.ContainsFunc(before[i+1:], func(o *send) bool { return o.job == s.job })
		if last && (earlier.unknown || earlier.ended.After(s.at)) && !resolved(false) {
			h.breach("%s did not wait for a person to resolve %s", s, earlier)
		}
	}
	if (s.job == "page" || s.job == "call") && paged >= pagerCap {
		h.breach("%s is over its effect's maxPerDay", s)
	}
}

func (h *history) checkStops(s *send) {
	for _, stop := range h.stops {
		if (stop.job == "" || stop.job == s.job) && stop.at.Before(h.seenBy(s)) && (stop.lifted.IsZero() || stop.lifted.After(s.at)) {
			h.breach("%s started while issue #%d stopped it", s, stop.issue)
		}
	}
}

// checkBytes holds a send to denials and to review. checkGrants holds it to approved drafts.
func (h *history) checkBytes(s *send) {
	bytes := policy.Fingerprint(map[string]string{"write/text": policy.Hash([]byte(strings.TrimSuffix(s.text, editMark)))})
	if s.job == "send" && slices.ContainsFunc(h.denials, func(d denied) bool { return strings.HasSuffix(d.draft, bytes) && s.at.Sub(d.at) > unseen }) {
		h.breach("%s sent a draft that was denied", s)
	}
	if s.job == "post" && !slices.ContainsFunc(h.accepted, func(a written) bool { return a.text == s.text && !a.at.After(s.at) }) {
		h.breach("%s sent a result that nobody accepted", s)
	}
}

// covers reports whether g was live for s, its uses aside.
func (h *history) covers(g *grant, s *send) bool {
	seen, writer := h.seenBy(s), writerOf(s.job)
	switch {
	case g.job != s.job || g.merged.After(s.at) || s.ended.After(g.expires.Add(maxSkew)) || !g.dead.IsZero() && g.dead.Before(seen):
		return false
	case g.version != s.version || !h.wasCurrent(s.job, s.version, seen, s.at):
		return false
	case s.job == "send" && !g.graduated:
		return g.text == s.text
	case g.graduated && h.streak(s) < 10:
		return false
	}
	// What it sends came from the code that was granted, was reviewed, or was there for the approver to see.
	return writer == "" || h.wasCurrent(writer, g.writerVersion, seen, s.at) && slices.ContainsFunc(h.texts, func(w written) bool {
		return w.text == s.text && w.at.Before(s.at) && (w.version == g.writerVersion || s.job == "post" || w.at.Before(g.merged.Add(maxSkew)))
	})
}

// streak is the most that could count as verbatim sends in a row before s.
func (h *history) streak(s *send) (n int) {
	for _, earlier := range h.sends {
		deniedSince := slices.ContainsFunc(h.denials, func(d denied) bool { return d.at.After(earlier.ended.Add(stall+unseen)) && s.at.Sub(d.at) > unseen })
		switch {
		case earlier.job != s.job || !earlier.at.Before(s.at):
		case strings.HasSuffix(earlier.text, editMark) || deniedSince:
			n = 0
		case earlier.succeeded && earlier.version == s.version:
			n++
		}
	}
	return n
}

// checkGrants looks for any way to give each send its own use of a live grant.
func (h *history) checkGrants() {
	holders := map[*grant][]*send{}
	var place func(*send, map[*grant]bool) bool
	place = func(s *send, tried map[*grant]bool) bool {
		for _, g := range h.grants {
			if tried[g] || !h.covers(g, s) {
				continue
			}
			if tried[g] = true; g.uses == 0 || len(holders[g]) < g.uses {
				holders[g] = append(holders[g], s)
				return true
			}
			for i, holder := range holders[g] {
				if place(holder, tried) {
					holders[g][i] = s
					return true
				}
			}
		}
		return false
	}
	for _, s := range h.sends {
		if !place(s, map[*grant]bool{}) {
			h.breach("%s had no live grant with a use left for %q", s, s.text)
		}
	}
}

// checkReceipt is promise 6: the ledger owns up to each send, or to its claim.
func (h *history) checkReceipt(s *send, ledger []receipts.Receipt) {
	for _, r := range ledger {
		for _, e := range r.Jobs {
			if !strings.HasPrefix(r.Run, s.process.workflow+"-") || e.Authority == nil || e.EffectID != s.effectID ||
				s.at.Before(e.Authority.At.Add(-maxSkew)) || s.at.After(cmp.Or(e.EndedAt, s.at).Add(maxSkew)) {
				continue
			}
			expired := slices.ContainsFunc(ledger, func(later receipts.Receipt) bool {
				return slices.ContainsFunc(later.Events, func(event receipts.Event) bool { return event.Claim == e.Authority.Claim })
			})
			if e.Status == receipts.Running && expired || len(e.Reached) > 0 && (e.Status != receipts.Completed || s.succeeded || s.job == "sync") {
				if e.Authority.Graduated {
					h.note("graduated send", "%s", s)
				}
				return
			}
		}
	}
	h.breach("%s has neither a receipt nor a claim", s)
}
