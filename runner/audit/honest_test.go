package audit_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
	"github.com/sluice-ci/sluice/runner/stop"
)

// The simulation in internal/sim audits each of its histories too.
func TestHonestLedgersPass(t *testing.T) {
	for name, history := range map[string]func(*repo){
		"a refund, and the use spent again": func(r *repo) {
			r.Approve(runner.Approval{Jobs: []string{"post"}, Uses: 1})
			r.Scripts["post"] = sim.Exit(1)
			r.ran("post", receipts.Failed)
			delete(r.Scripts, "post")
			r.ran("post", receipts.Completed)
		},
		"a slot started again after not-sent": func(r *repo) {
			r.Approve(runner.Approval{Jobs: []string{"send"}})
			r.Scripts["send"] = connectAndFail
			p := r.Process("send")
			_, err := p.Run(r.t.Context())
			check(r.t, err)
			delete(r.Scripts, "send")
			r.Resolve("send", policy.NotSent, "")
			_, err = p.Run(r.t.Context())
			check(r.t, err)
			if jobs := r.passes().Jobs; len(jobs) != 2 || jobs[0].Slot != jobs[1].Slot || jobs[0].Resolved != policy.NotSent || jobs[1].Status != receipts.Completed {
				r.t.Fatalf("%+v", jobs)
			}
		},
		"a claim that expired and was resolved before its run reported": func(r *repo) {
			r.Approve(runner.Approval{Jobs: []string{"send"}})
			r.Scripts["send"] = func(ctx context.Context, s *sim.Start) sandbox.Result {
				r.Advance(20 * time.Minute)
				r.Run()
				r.Resolve("send", policy.Sent, "")
				r.Run()
				return sim.Succeed(ctx, s)
			}
			r.ran("send", receipts.Completed)
		},
		"runners whose clocks differ": func(r *repo) {
			r.granted("send", 0)
			for _, skew := range []time.Duration{110 * time.Second, -110 * time.Second} {
				p := r.Process("send")
				p.Skew = skew
				_, err := p.Run(r.t.Context())
				check(r.t, err)
			}
		},
		"large outputs": func(r *repo) {
			r.Scripts["write"] = sim.Leave(sim.Files{"mail.txt": strings.Repeat("long ", 20_000)})
			r.sendVerbatim(1)
		},
		"graduation": func(r *repo) {
			r.sendVerbatim(10)
			r.Approve(runner.Approval{Jobs: []string{"reply"}, Graduate: true})
			r.ran("reply", receipts.Completed)
			if jobs := r.passes().Jobs; !jobs[10].Authority.Graduated {
				r.t.Fatalf("%+v", jobs[10])
			}
		},
		"a halt, a resolve and an accept": func(r *repo) {
			r.stop(stop.Stop{Kind: stop.Halt})
			r.Resolve("", "", "")
			r.ran("study", receipts.Gated)
			r.Accept("study")
			r.granted("send", 0)
		},
		"a job that became gated while it ran": func(r *repo) {
			r.Scripts["write"] = func(ctx context.Context, s *sim.Start) sandbox.Result {
				r.Push(sim.Files{"jobs/more/job.cue": `package jobs
jobs: write: {run: ["write"], approval: "each-run"}`})
				r.Run()
				return sim.Leave(sim.Files{"mail.txt": "hello"})(ctx, s)
			}
			r.ran("write", receipts.Completed)
		},
		"a job whose sources take in the grants": func(r *repo) {
			r.granted("send", 0)
			r.Push(sim.Files{"jobs/count/job.cue": `package jobs
jobs: count: {run: ["count"], sources: ["grants/*.json"]}`})
			r.ran("count", receipts.Completed)
			r.granted("post", 0)
			r.ran("count", receipts.Completed)
		},
		"a run that read a lagging replica": func(r *repo) {
			old := r.Git.Branch(sim.Main)
			r.granted("send", 0)
			r.forge(nothing, at(old))
		},
		"git pull and a direct push, again and again": func(r *repo) {
			for i := range 3 {
				files := sim.Files{"policy/more.cue": fmt.Sprintf("package policy\n// %d", i)}
				local := r.child(r.Git.Branch(sim.Main), "", files)
				r.granted("send", 0)
				r.Forge.Force(sim.Main, r.child(local, r.Git.Branch(sim.Main), files))
				r.ran("send", receipts.Completed)
			}
			if report := r.passes(); len(report.Detours) != 3 || len(report.Jobs) != 6 {
				r.t.Fatalf("%+v", report)
			}
		},
		"a key rotated, retired and then dropped": func(r *repo) {
			r.granted("send", 0)
			r.listKeys(retired(0, r.tip()), inUse(1))
			r.passes()
			p := r.Process("send")
			p.Key = sim.RunnerKey(1).Runner
			_, err := p.Run(r.t.Context())
			check(r.t, err)
			r.passes()
			r.listKeys(inUse(1))
		},
		"a recovered ledger": func(r *repo) {
			grant := policy.Path(r.granted("send", 1).Authority.Grant)
			r.Forge.Force(receipts.Branch, "")
			r.Push(sim.Files{grant: "", grant + policy.SignatureSuffix: ""})
			r.Advance(time.Minute)
			r.Run()
			r.granted("send", 1)
		},
		"what is spent or revoked is forgotten in the end": func(r *repo) {
			r.stop(stop.Stop{Kind: stop.Revoke, Grants: []string{r.granted("post", 2).Authority.Grant}})
			r.Advance(6 * 24 * time.Hour)
			r.granted("post", 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepo(t)
			history(r)
			r.passes()
		})
	}
}
