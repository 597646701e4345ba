package cue

import (
	"fmt"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue/cron"
	"github.com/sluice-ci/sluice/internal/keys"
)

// policy builds the policy from a value that has been conformed.
func (r *report) policy(v *value) *Policy {
	limits := v.get("limits")
	p := &Policy{
		Effects:      map[string]*Effect{},
		PublicLedger: v.get("publicLedger").bool(),
		Lifetimes:    r.lifetimes(v.get("lifetimes")),
		Limits: Limits{
			Memory: size(limits.get("memory")), Processes: limits.get("processes").int(),
			Output: size(limits.get("output")), Log: size(limits.get("log")),
		},
		RunBudget:     r.duration(v.get("runBudget")),
		Tick:          r.duration(v.get("tick")),
		Heartbeat:     v.get("heartbeat").text(),
		QuietHours:    r.quietHours(v.get("quietHours")),
		GraduateAfter: v.get("graduateAfter").int(),
		NeverGraduate: sortedSet(v.get("neverGraduate").texts()),
		Initiative:    r.initiative(v.get("initiative")),
	}
	r.signers(p, v)
	if effects := v.stated("effects"); effects.sound() {
		// Broken ones too, so that the jobs that name them are not blamed.
		for _, e := range effects.Kids {
			p.Effects[e.Name] = r.effect(e)
		}
	}
	for _, dir := range v.get("toolPaths").kids() {
		clean := path.Clean(dir.Text)
		if !path.IsAbs(clean) || clean == "/" {
			r.add(dir, quote(dir.Text)+" is not an absolute path below /", `name a toolchain's own directory, such as "/opt/tools"`)
		}
		p.ToolPaths = append(p.ToolPaths, clean)
	}
	if p.Tick > 0 && p.Tick < 5*time.Minute {
		r.add(v.at("tick"), "is shorter than CI's shortest schedule", `use "5m" or more`)
	}
	if u, err := url.Parse(p.Heartbeat); p.Heartbeat != "" && (err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http") {
		r.add(v.at("heartbeat"), "is not a web address", "write the whole URL, starting with https://")
	}
	for _, target := range v.get("notify").kids() {
		if target.Kind == structKind {
			r.secretName(target.get("secret"))
		} else if u, err := url.Parse(target.Text); err != nil || u.Scheme == "" || !strings.Contains(target.Text, "://") {
			r.add(target, "is not a service URL", `write a URL such as "ntfy://ntfy.sh/topic", or {secret: "NAME"}`)
		}
		p.Notify = append(p.Notify, NotifyTarget{URL: target.Text, Secret: target.get("secret").text()})
	}
	return p
}

// signers fills in the approvers, the quorum and the runner keys.
func (r *report) signers(p *Policy, v *value) {
	owners := map[string]string{}
	claim := func(key *value, owner string) {
		if !key.sound() {
			return
		}
		public, err := keys.Parse(key.Text)
		if err != nil {
			r.add(key, err.Error(), "paste a whole public key, such as the line in ~/.ssh/id_ed25519.pub")
			return
		}
		first, taken := owners[public.Fingerprint()]
		if !taken {
			owners[public.Fingerprint()] = owner
		} else if first != owner {
			r.add(key, "this key is also that of "+first, "give each approver and the runner a key of their own")
		}
	}
	p.Approvers = map[string]Approver{}
	ids := map[int64]string{}
	for _, a := range v.get("approvers").kids() {
		id := int64(a.get("id").number())
		if other, taken := ids[id]; taken && id != 0 {
			r.add(a.at("id"), "this id is also that of "+quote(other), "list each person once")
		}
		ids[id] = a.Name
		for _, key := range a.get("keys").kids() {
			claim(key, "approver "+quote(a.Name))
		}
		p.Approvers[a.Name] = Approver{ID: id, Keys: a.get("keys").texts()}
	}
	for i, k := range v.get("runnerKeys").kids() {
		claim(k.get("key"), fmt.Sprintf("runnerKeys[%d]", i))
		p.RunnerKeys = append(p.RunnerKeys, RunnerKey{Key: k.get("key").text(), LastCommit: strings.ToLower(k.get("lastCommit").text())})
	}
	n := len(p.Approvers)
	if p.Quorum = v.get("quorum").int(); p.Quorum == 0 {
		p.Quorum = min(max(n, 1), 2)
	}
	if n > 0 && p.Quorum > n {
		r.add(v.at("quorum"), fmt.Sprintf("a quorum of %d can never be met by the approvers, who number %d", p.Quorum, n), "lower it, or add approvers")
	}
}

func (r *report) lifetimes(v *value) Lifetimes {
	life := func(name string) time.Duration {
		ceiling := r.duration(shapes().policy.child("lifetimes").field(name).fallback)
		d := r.duration(v.get(name))
		if d > ceiling {
			r.add(v.at(name), "a policy can only shorten the life of a grant", fmt.Sprintf("use %q or less", FormatDuration(ceiling)))
		}
		return d
	}
	l := Lifetimes{
		Default: life("default"), Window: life("window"), Long: life("long"), InboundLong: life("inboundLong"),
		SingleUse: life("singleUse"), SingleUseLong: life("singleUseLong"),
	}
	// A shortened ceiling also holds for the lives below it.
	l.Window = min(l.Window, l.Long)
	l.Default = min(l.Default, l.Window)
	l.SingleUse = min(l.SingleUse, l.SingleUseLong)
	return l
}

func (r *report) quietHours(v *value) *QuietHours {
	if !v.get("from").sound() || !v.get("to").sound() {
		return nil
	}
	clock := func(name string) time.Duration {
		d, _ := time.ParseDuration(strings.Replace(v.get(name).Text, ":", "h", 1) + "m") // The schema vouches for it.
		return d
	}
	q := &QuietHours{From: clock("from"), To: clock("to"), Zone: r.zone(v.get("timezone"))}
	if q.From == q.To {
		r.add(v.at("to"), "is the same as from, which could mean never or always", "use two different times")
	}
	return q
}

func (r *report) initiative(v *value) Initiative {
	in := Initiative{
		Timezone: v.get("timezone").text(), Fresh: r.duration(v.get("fresh")),
		ActAbove: v.get("actAbove").number(), AskAbove: v.get("askAbove").number(),
		MaxOpenIssues: v.get("maxOpenIssues").int(), MaxActs: v.get("maxActs").int(),
		Cooldown: r.duration(v.get("cooldown")),
	}
	if v.has("schedule") || !v.has("fresh") {
		in.Schedule = v.get("schedule").text()
	}
	r.schedule(v)
	if in.ActAbove <= in.AskAbove {
		r.add(v.at("actAbove"), fmt.Sprintf("actAbove (%g) must be higher than askAbove (%g)", in.ActAbove, in.AskAbove), "raise actAbove, or lower askAbove")
	}
	return in
}

func (r *report) duration(v *value) time.Duration {
	if !v.sound() {
		return 0
	}
	d, err := ParseDuration(v.Text)
	if err != nil {
		r.add(v, err.Error(), "put days first, and stay under 290 years")
	} else if d <= 0 {
		r.add(v, "must be longer than zero", "lengthen it, or leave the field out")
	}
	return d
}

func (r *report) zone(v *value) *time.Location {
	loc, err := cron.Zone(v.text())
	if err != nil {
		r.add(v, err.Error(), `use an IANA name such as "Europe/Berlin" or "UTC"`)
	}
	return loc
}

// schedule checks the schedule and timezone of v, and returns the one stated.
func (r *report) schedule(v *value) *cron.Schedule {
	zone := v.get("timezone").text()
	if r.zone(v.get("timezone")) == nil {
		zone = ""
	}
	expr := v.stated("schedule")
	if !expr.sound() {
		return nil
	}
	s, err := cron.Parse(expr.Text, zone)
	if err != nil {
		r.add(expr, err.Error(), `write a schedule such as "0 9 * * mon", which is 09:00 on Monday`)
	}
	return s
}

// size reads what the schema's #Size admits.
func size(v *value) int64 {
	digits := strings.TrimRight(v.text(), " KMGiB")
	n, _ := strconv.ParseInt(digits, 10, 64)
	unit := strings.TrimSpace(v.text()[len(digits):])
	if unit == "" {
		return n
	}
	base := int64(1000)
	if unit[1] == 'i' {
		base = 1024
	}
	for range strings.Index("KMG", unit[:1]) + 1 {
		n *= base
	}
	return n
}
