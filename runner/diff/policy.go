package diff

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/render"
)

// A setting is one value of the policy. Of two that differ, the one with the
// higher reach allows more; with equal reach, a person must judge.
type setting struct {
	name, value string
	reach       int64
}

func toggle(name string, on bool, reach int64) setting {
	if !on {
		reach = 0
	}
	return setting{name, fmt.Sprint(on), reach}
}

func lifetime(name string, d time.Duration) setting {
	return setting{"lifetimes." + name, cue.FormatDuration(d), int64(d)}
}

func traits(e *cue.Effect) []setting {
	kind, limit := setting{"kind", string(e.Kind), 0}, setting{"maxPerDay", fmt.Sprint(e.MaxPerDay), int64(e.MaxPerDay)}
	if e.Kind.SingleUse() {
		kind.reach = -2
	} else if e.Kind == cue.SendsEmail || e.Kind == cue.Publishes {
		kind.reach = -1
	}
	if e.MaxPerDay == 0 {
		limit.value, limit.reach = "unlimited", math.MaxInt64
	}
	return []setting{kind, limit, toggle("reversible", e.Reversible, 1), toggle("outbound", e.Outbound, -1),
		toggle("idempotent", e.Idempotent, 1), toggle("internal", e.Internal, 1), {"budget", fmt.Sprint(e.Budget), 0}}
}

// openSettings are those that a first policy must show; defaultSettings are
// those whose defaults it need not.
func openSettings(p *cue.Policy) []setting {
	return []setting{{"quorum", fmt.Sprint(p.Quorum), int64(-p.Quorum)}, toggle("publicLedger", p.PublicLedger, 1),
		{"heartbeat", p.Heartbeat, 0}, {"graduateAfter", fmt.Sprint(p.GraduateAfter), int64(-p.GraduateAfter)}}
}

func defaultSettings(p *cue.Policy) []setting {
	quiet, life, in := setting{name: "quietHours"}, p.Lifetimes, p.Initiative
	if q := p.QuietHours; q != nil {
		clock := func(d time.Duration) string { return time.Time{}.Add(d).Format("15:04") }
		quiet.value, quiet.reach = fmt.Sprintf("%s-%s %s", clock(q.From), clock(q.To), q.Zone), -1
	}
	number := func(name string, n int64) setting { return setting{name, fmt.Sprint(n), n} }
	return []setting{
		lifetime("default", life.Default), lifetime("window", life.Window), lifetime("long", life.Long), lifetime("inboundLong", life.InboundLong),
		lifetime("singleUse", life.SingleUse), lifetime("singleUseLong", life.SingleUseLong),
		quiet,
		number("limits.memory", p.Limits.Memory), number("limits.processes", int64(p.Limits.Processes)),
		number("limits.output", p.Limits.Output), number("limits.log", p.Limits.Log),
		{"runBudget", cue.FormatDuration(p.RunBudget), 0}, {"tick", cue.FormatDuration(p.Tick), 0},
		{"initiative.schedule", in.Schedule, 0}, {"initiative.timezone", in.Timezone, 0}, {"initiative.fresh", cue.FormatDuration(in.Fresh), 0},
		{"initiative.actAbove", fmt.Sprint(in.ActAbove), int64(-in.ActAbove * 1e6)}, {"initiative.askAbove", fmt.Sprint(in.AskAbove), 0},
		number("initiative.maxOpenIssues", int64(in.MaxOpenIssues)), number("initiative.maxActs", int64(in.MaxActs)),
		{"initiative.cooldown", cue.FormatDuration(in.Cooldown), -int64(in.Cooldown)},
	}
}

// A noter is told of changes to one part of the policy.
type noter func(Direction, render.Cell)

func (note noter) settings(old, now []setting) {
	for i, is := range now {
		if was := old[i]; was.value != is.value {
			direction := []Direction{Narrows, Alters, Widens}[cmp.Compare(is.reach, was.reach)+1]
			note(direction, render.Mixed("{} goes from {} to {}", is.name, cmp.Or(was.value, "none"), cmp.Or(is.value, "none")))
		}
	}
}

// list tells of what a list gains and loses, each in its own direction.
func (note noter) list(name string, old, now []string, gain, loss Direction) {
	if items := without(now, old); len(items) > 0 {
		note(gain, render.Mixed("{} gains {}", name, strings.Join(items, ", ")))
	}
	if items := without(old, now); len(items) > 0 {
		note(loss, render.Mixed("{} loses {}", name, strings.Join(items, ", ")))
	}
}

// comparePolicies tells of every difference, since all of a policy is authority.
func comparePolicies(old, now *cue.Policy, tell func(Direction, string, render.Cell)) {
	at := func(where string) noter { return func(d Direction, what render.Cell) { tell(d, where, what) } }
	note := at("policy")
	for _, name := range keysOfBoth(old.Approvers, now.Approvers) {
		was, had := old.Approvers[name]
		is, has := now.Approvers[name]
		switch {
		case !had:
			note(Widens, render.Mixed("new approver {}, account {}, with the key {}", name, fmt.Sprint(is.ID), cmp.Or(strings.Join(fingerprints(is.Keys), ", "), "none")))
		case !has:
			note(Alters, render.Mixed("{} is no longer an approver", name))
		default:
			if was.ID != is.ID {
				note(Widens, render.Mixed("approver {} becomes another account: {} in place of {}", name, fmt.Sprint(is.ID), fmt.Sprint(was.ID)))
			}
			note.list("approvers."+name+".keys", fingerprints(was.Keys), fingerprints(is.Keys), Widens, Narrows)
		}
	}
	note.list("runnerKeys", runnerKeys(old), runnerKeys(now), Widens, Narrows)
	note.list("toolPaths", old.ToolPaths, now.ToolPaths, Widens, Narrows)
	note.list("neverGraduate", old.NeverGraduate, now.NeverGraduate, Narrows, Widens)
	// A new target is told what happens; a lost one no longer is.
	note.list("notify", targets(old), targets(now), Widens, Widens)
	if old.Lifetimes == (cue.Lifetimes{}) {
		for _, s := range openSettings(now) {
			if !slices.Contains(openSettings(old), s) {
				note(Alters, render.Mixed("{} is set to {}", s.name, s.value))
			}
		}
	} else {
		note.settings(openSettings(old), openSettings(now))
		note.settings(defaultSettings(old), defaultSettings(now))
	}
	for _, name := range keysOfBoth(old.Effects, now.Effects) {
		switch was, is := old.Effects[name], now.Effects[name]; {
		case was == nil:
			note(Widens, describe("new effect", is))
		case is == nil:
			note(Narrows, render.Mixed("effect {} is removed", name))
		default:
			note := at(effectField + name)
			note.list("hosts", was.Hosts, is.Hosts, Widens, Narrows)
			note.list("secrets", was.Secrets, is.Secrets, Widens, Narrows)
			note.settings(traits(was), traits(is))
		}
	}
}

func fingerprints(lines []string) []string {
	prints := slices.Clone(lines)
	for i, line := range lines {
		if key, err := keys.Parse(line); err == nil {
			prints[i] = key.Fingerprint()
		}
	}
	return prints
}

func runnerKeys(p *cue.Policy) (all []string) {
	for _, k := range p.RunnerKeys {
		key := fingerprints([]string{k.Key})[0]
		if k.LastCommit != "" {
			key += " retired at " + k.LastCommit
		}
		all = append(all, key)
	}
	return all
}

func targets(p *cue.Policy) (all []string) {
	for _, t := range p.Notify {
		all = append(all, cmp.Or(t.URL, "the address in the secret "+t.Secret))
	}
	return all
}
