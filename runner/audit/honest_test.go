package audit_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
	"github.com/sluice-ci/sluice/runner/stop"
)

var histories = flag.Int("histories", 25, "how many honest histories to audit")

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

// dice is a seeded source for several goroutines.
type dice struct {
	mu   sync.Mutex
	rand *rand.Rand
}

func (d *dice) roll(sides int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rand.IntN(sides)
}

func pick[T any](d *dice, from ...T) T { return from[d.roll(len(from))] }

// Whatever befalls the real runner, its ledger passes, and the audit lists every start that the world saw.
func TestEveryHonestHistoryPasses(t *testing.T) {
	files := config()
	files["jobs/timed/job.cue"] = `package jobs
jobs: hourly: {run: ["send"], effects: ["mail"], schedule: "@hourly", timeout: "1m"}
jobs: watch: {run: ["poll"], effects: ["feeds"], fresh: "30m", timeout: "1m"}
jobs: relay: {run: ["send"], needs: ["watch"], effects: ["mail"], timeout: "1m"}`
	seen := map[receipts.Status]int{}
	for seed := range uint64(*histories) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			sim.Bubble(t, files, func(t *testing.T, s *sim.Repo) {
				r, d := wrap(t, s), &dice{rand: rand.New(rand.NewPCG(seed, 0))}
				r.live(d)
				audited := map[string]bool{}
				for _, start := range r.passes().Jobs {
					audited[start.Name+" "+strings.Split(start.Run, "-")[0]] = true
					seen[start.Status]++
				}
				for _, start := range r.Starts("") {
					if len(start.Allow) > 0 && !audited[start.Job+" "+start.Process.WorkflowRun] {
						t.Errorf("the audit does not list the start of %s at %s", start.Job, start.At)
					}
				}
			})
		})
	}
	if seen[receipts.Completed] == 0 || seen[receipts.Failed] == 0 || seen[receipts.Indeterminate] == 0 {
		t.Errorf("the histories were too tame: %v", seen)
	}
}

// live plays one history: runs that overlap, fail and die, among people who decide.
func (r *repo) live(d *dice) {
	gated := []string{"send", "post", "poll", "hourly", "watch", "relay"}
	for _, job := range append(gated, "reply") {
		r.Scripts[job] = func(ctx context.Context, s *sim.Start) sandbox.Result {
			time.Sleep(time.Duration(d.roll(20)) * time.Second)
			return pick(d, sim.Succeed, sim.Succeed, sim.Succeed, sim.Succeed, connectAndFail, sim.Exit(1), sim.Exit(75))(ctx, s)
		}
	}
	grant := r.Approve(runner.Approval{Jobs: gated})
	var runs sync.WaitGroup
	for range 14 {
		for _, shard := range pick(d, []runner.Shard{{}}, []runner.Shard{{}}, []runner.Shard{{}, {}}, []runner.Shard{{I: 1, N: 2}, {I: 2, N: 2}}) {
			p := r.Process(pick(d, nil, nil, []string{"send", "post", "poll"}, []string{"write", "study"})...)
			p.Shard, p.Skew = shard, pick(d, 0, 0, -100*time.Second, 100*time.Second)
			ctx, interrupt := context.WithCancel(r.t.Context())
			p.Intercept = troubles(d, interrupt)
			runs.Go(func() { defer interrupt(); _, _ = p.Run(ctx) })
		}
		time.Sleep(pick(d, 3*time.Second, 20*time.Second, 10*time.Minute, time.Hour, time.Hour, 20*time.Hour))
		// A person's command may find nothing to answer, and then asks for nothing.
		world, job := r.Open(), pick(d, gated...)
		decide := func(request *runner.Request, err error) (id string) {
			if err == nil {
				id = r.Decide(request)
			}
			return id
		}
		approve := func(a runner.Approval) string { return decide(world.Approve(r.t.Context(), a)) }
		for _, name := range append(gated, "reply") {
			if claim := world.Ledger.State().Job(name).Claim; claim != nil && claim.Unknown {
				decide(world.Resolve(name, pick(d, policy.Sent, policy.NotSent), ""))
			}
		}
		switch d.roll(12) {
		case 0:
			r.Stop(pick(d, stop.Stop{Kind: stop.Halt}, stop.Stop{Kind: stop.Deny, Job: job}, stop.Stop{Kind: stop.Revoke, Grants: []string{grant}}))
		case 1:
			r.Push(pick(d, sim.Files{"jobs/send/send.sh": fmt.Sprint(d.roll(2))}, sim.Files{policy.Path(grant): "", "notes.md": r.Now().String()}))
		case 2, 3:
			decide(world.Resolve(pick(d, "", job), "", ""))
			decide(world.Accept(r.t.Context(), "study", sim.Unseal))
		case 4, 5, 6:
			approve(runner.Approval{Jobs: []string{"reply"}})
			approve(runner.Approval{Jobs: []string{job}, Uses: 1})
		default:
			if id := approve(runner.Approval{Jobs: slices.Clone(gated), Uses: pick(d, 0, 0, 2), TTL: pick(d, time.Hour, 22*time.Hour)}); id != "" {
				grant = id
			}
		}
	}
	runs.Wait()
}

// troubles delays a process's calls, fails them, loses their replies, and at worst kills it.
func troubles(d *dice, interrupt func()) sim.Intercept {
	dead, kill := context.WithCancel(context.Background())
	return func(_ context.Context, call sim.Call, do func() error) error {
		// Other calls are made under locks, which would stop the bubble's clock.
		if call.Op == "push" {
			time.Sleep(time.Duration(d.roll(2000)) * time.Millisecond)
		}
		switch n := d.roll(100); {
		case dead.Err() != nil || n < 3:
		case n < 4:
			interrupt()
			return do()
		case n < 12 && call.Op == "push":
			_ = do()
			if n < 8 {
				kill()
			}
		default:
			return do()
		}
		return git.ErrUnreachable
	}
}
