package sim_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

const pagerCap = 2

const catalogue = `package policy
effects: mail: {kind: "sends_email", hosts: ["smtp.example.com:587"], secrets: ["SMTP_PASSWORD"], maxPerDay: 500}
effects: pager: {kind: "sends_email", hosts: ["pager.example.com:443"], maxPerDay: 2}
effects: bank: {kind: "moves_money", hosts: ["bank.example.com:443"], maxPerDay: 500}
effects: store: {kind: "writes_db", hosts: ["db.example.com:5432"], idempotent: true, maxPerDay: 500}
`

// manifests has a job for each kind of slot and each gate.
func manifests() map[string]string {
	return map[string]string{
		"ping":   `schedule: "@hourly", effects: ["mail"]`,
		"sync":   `schedule: "@hourly", effects: ["store"]`,
		"page":   `effects: ["pager"]`,
		"call":   `effects: ["pager"]`,
		"pay":    `fresh: "30m", effects: ["bank"]`,
		"write":  `fresh: "30m", outputs: "text": {}`,
		"send":   `needs: ["write"], effects: ["mail"], approval: "content"`,
		"report": `fresh: "30m", outputs: "text": {}, autonomy: "supervised"`,
		"post":   `needs: ["report"], effects: ["mail"]`,
		"feed":   `schedule: "@hourly", outputs: "text": {}`,
		"relay":  `needs: ["feed"], effects: ["mail"]`,
	}
}

// writerOf names the job whose output job sends, if there is one.
func writerOf(job string) string {
	return map[string]string{"send": "write", "post": "report", "relay": "feed"}[job]
}

func versionPath(job string) string { return "jobs/" + job + "/version" }

// cast picks the history's jobs, and returns the repository's files.
func (h *history) cast(graduates bool) sim.Files {
	groups := [][]string{{"send"}, {"ping", "sync"}, {"page", "call"}, {"pay"}, {"post"}, {"relay"}}
	if h.jobs = groups[0]; !graduates {
		order := h.rand.Perm(len(groups))
		h.jobs = append(groups[order[0]], groups[order[1]]...)
	}
	files := sim.Files{"policy/effects.cue": catalogue}
	for _, gated := range h.jobs {
		for _, job := range []string{gated, writerOf(gated)} {
			if job != "" {
				files["jobs/"+job+"/job.cue"] = fmt.Sprintf("package jobs\njobs: %s: {run: [%[1]q], %s}\n", job, manifests()[job])
				files[versionPath(job)] = firstVersion
			}
		}
	}
	return files
}

func (h *history) script() {
	for _, job := range h.jobs {
		h.Scripts[job] = h.sender
		if writer := writerOf(job); writer != "" {
			h.Scripts[writer] = h.writer
		}
	}
}

// work passes the time that a job takes, and reports whether it was left to finish.
func (p *process) work(ctx context.Context, job string) bool {
	spans := []time.Duration{time.Second, time.Second, 20 * time.Second, 3 * time.Minute, 8 * time.Minute}
	if p.calm {
		spans = spans[:1]
	}
	dice := p.dice("work " + job)
	return sleep(ctx, pick(dice, spans...)+time.Duration(dice.Int64N(1e9)))
}

// writer leaves a text that is new, except that a draft may repeat an earlier one.
func (h *history) writer(ctx context.Context, s *sim.Start) sandbox.Result {
	p, version := h.processOf(s), string(s.Work[versionPath(s.Job)].Data)
	dice, text := p.dice("write "+s.Job), fmt.Sprintf("%s of %s", s.Job, p.name)
	if !p.calm && s.Job == "write" && dice.IntN(3) == 0 {
		text = "the usual draft"
	}
	if !p.work(ctx, s.Job) || !p.calm && dice.IntN(10) == 0 {
		return sandbox.Result{ExitCode: 1}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.texts = append(h.texts, written{text: text, version: version, at: h.Now()})
	return sandbox.Result{Out: sandbox.Files{"text": {Data: []byte(text)}}}
}

// sender is a job with an effect. It reports to the oracle, and not through the runner.
func (h *history) sender(ctx context.Context, s *sim.Start) sandbox.Result {
	p := h.processOf(s)
	fate := "succeeds"
	if !p.calm {
		fate = pick(p.dice("fate "+s.Job), fate, fate, fate, fate, fate, fate, "cannot connect", "fails", "asks for a retry", "is turned away", "hangs")
	}
	if fate == "cannot connect" {
		return sandbox.Result{ExitCode: 75}
	}
	sent := &send{job: s.Job, process: p, at: h.Now(), effectID: s.Env["SLUICE_EFFECT_ID"], slotTime: s.Env["SLUICE_SLOT"],
		version: string(s.Work[versionPath(s.Job)].Data), text: string(s.In["needs/"+writerOf(s.Job)+"/text"].Data)}
	h.note("send "+s.Job, "by %s, of %q at version %s; it %s", p.name, sent.text, sent.version, fate)
	h.mu.Lock()
	h.sends = append(h.sends, sent)
	h.mu.Unlock()

	result := sim.Succeed(ctx, s)
	switch fate {
	case "hangs":
		<-ctx.Done()
	case "fails":
		result.ExitCode = 1
	case "asks for a retry":
		result.ExitCode = 75
	case "is turned away":
		result.ExitCode, result.Report = 75, &sandbox.File{Data: []byte(`{"sent": false}`)}
	}
	finished := p.work(ctx, s.Job)
	if !finished && strings.Contains(context.Cause(ctx).Error(), "grant expired") {
		h.note("stopped at expiry", "%s", s.Job)
	}
	sent.ended, sent.succeeded = h.Now(), finished && fate == "succeeds"
	sent.unknown = !sent.succeeded && fate != "is turned away" || p.killed.Load()
	return result
}

// sleep reports whether all of d passed.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
