package runner_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// matrix runs n shards of one workflow run at once, and returns their errors.
func (s scene) matrix(n int, intercept func(shard int) sim.Intercept, each func(*runner.Summary)) (errs []error) {
	var shards sync.WaitGroup
	var mu sync.Mutex
	workflow := s.Process().WorkflowRun
	for i := range n {
		p := s.Process()
		p.WorkflowRun, p.Shard, p.Intercept = workflow, runner.Shard{I: i + 1, N: n}, intercept(i)
		shards.Go(func() {
			summary, err := p.Run(s.t.Context())
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				errs = append(errs, err)
			} else {
				each(summary)
			}
		})
	}
	shards.Wait()
	return errs
}

// lagging makes a call take about 150 ms, a fetch 400 ms and a push 1 s, and tells
// pushed how each push ended. Nothing else bounds the rate of one branch.
func lagging(shard int, pushed func(error)) sim.Intercept {
	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(uint64(shard), 0))
	return func(_ context.Context, call sim.Call, do func() error) error {
		lag := 150 * time.Millisecond
		switch call.Op {
		case "Repo", "exec": // A wait for Repo is on a mutex, which would stop the bubble's clock.
			return do()
		case "fetch":
			lag = 400 * time.Millisecond
		case "push":
			lag = time.Second
		}
		mu.Lock()
		lag = lag*3/4 + time.Duration(dice.Int64N(int64(lag/2)))
		mu.Unlock()
		time.Sleep(lag / 2)
		defer time.Sleep(lag / 2)
		err := do()
		if call.Op == "push" {
			pushed(err)
		}
		return err
	}
}

func TestShardsEqualAnUnshardedRun(t *testing.T) {
	var jobs, granted []string
	for i := range 8 {
		jobs = append(jobs, fmt.Sprintf(`a%d: schedule: "0 9 * * *"`, i), fmt.Sprintf(`b%d: fresh: "1h"`, i),
			fmt.Sprintf(`send%d: needs: ["a%d", "b%d"], effects: ["mail"]`, i, i, i-i%2))
		if i != 3 {
			granted = append(granted, fmt.Sprint("send", i))
		}
	}
	type result struct {
		Outcomes, Results map[string]string
		Effects           []string
	}
	play := func(shards int) (r result) {
		r.Outcomes, r.Results = map[string]string{}, map[string]string{}
		playScene(t, jobs, func(s scene) {
			s.grant(runner.Approval{}, granted...)
			s.Scripts["a5"] = sim.Exit(1)
			s.Advance(90 * time.Minute)
			errs := s.matrix(shards, func(i int) sim.Intercept { return lagging(i, func(error) {}) }, func(summary *runner.Summary) {
				if len(summary.Jobs) == len(jobs) && shards > 1 {
					s.t.Error("one shard had every job")
				}
				for _, e := range summary.Jobs {
					r.Outcomes[e.Name] += fmt.Sprint(e.Status, e.Reason)
				}
			})
			if len(errs) > 0 {
				s.t.Fatal(errs)
			}
			for name, state := range s.Open().Ledger.State().Jobs {
				if state.Result != nil {
					r.Results[name] = state.Result.ID
				}
			}
			s.Run() // It must find nothing left to do.
			for _, start := range s.Starts("") {
				r.Effects = append(r.Effects, start.Job+" "+start.Env["SLUICE_EFFECT_ID"])
			}
			slices.Sort(r.Effects)
		})
		return r
	}
	whole := play(1)
	if outcomes := slices.Compact(slices.Sorted(maps.Values(whole.Outcomes))); len(outcomes) != 4 {
		t.Fatalf("the unsharded run had the outcomes %v", outcomes)
	}
	for _, shards := range []int{2, 7} {
		if diff := cmp.Diff(whole, play(shards)); diff != "" {
			t.Errorf("%d shards:\n%s", shards, diff)
		}
	}
}

func TestParseShard(t *testing.T) {
	for _, bad := range []string{"", "2", "0/4", "5/4", "1/0", "a/b", "1/257", "1/2/3"} {
		if _, err := runner.ParseShard(bad); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
	if shard, err := runner.ParseShard("2/4"); err != nil || shard != (runner.Shard{I: 2, N: 4}) {
		t.Error(shard, err)
	}
}

// TestContention prints the table in docs/ledger.md: all of it with SLUICE_CONTENTION=1.
// Each shard has one job with an effect, which takes 10 to 50 seconds.
func TestContention(t *testing.T) {
	sizes := []int{1, 32}
	if os.Getenv("SLUICE_CONTENTION") != "" {
		sizes = []int{1, 4, 8, 16, 32, 64}
	}
	table := []string{"| Shards | Pushes landed | Pushes lost | Slowest shard's time outside its job | Shards that gave up |"}
	for _, n := range sizes {
		playScene(t, nil, func(s scene) {
			names := oneJobPerShard(n)
			files := sim.Files{"jobs/all/job.cue": "package jobs\n"}
			for i, name := range names {
				files["jobs/all/job.cue"] += fmt.Sprintf("jobs: %s: {run: [\"job\"], fresh: \"1d\", effects: [\"mail\"]}\n", name)
				s.Scripts[name] = func(ctx context.Context, start *sim.Start) sandbox.Result {
					return takes(time.Duration(10+i*17%41)*time.Second)(ctx, start)
				}
			}
			s.Push(files)
			s.grant(runner.Approval{}, names...)
			var mu sync.Mutex
			var landed, lost, recorded int
			var slowest time.Duration
			began := s.Now()
			errs := s.matrix(n, func(i int) sim.Intercept {
				return lagging(i, func(err error) {
					mu.Lock()
					defer mu.Unlock()
					if lost++; err == nil {
						landed, lost = landed+1, lost-1
					}
				})
			}, func(summary *runner.Summary) {
				e := summary.Jobs[0]
				slowest = max(slowest, s.Now().Sub(began)-e.EndedAt.Sub(e.StartedAt))
			})
			for _, state := range s.Open().Ledger.State().Jobs {
				if state.Last != nil && state.Last.Status == receipts.Completed {
					recorded++
				}
			}
			table = append(table, fmt.Sprintf("| %d | %d | %d | %s | %d |", n, landed, lost, slowest.Round(time.Second), len(errs)))
			if recorded != n || len(errs) > 0 {
				s.t.Errorf("%d shards recorded %d jobs: %v", n, recorded, errs)
			}
		})
	}
	t.Log("\n" + strings.Join(table, "\n"))
}

// oneJobPerShard finds a name for each of n shards.
func oneJobPerShard(n int) []string {
	names := make([]string, n)
	for i := 0; slices.Contains(names, ""); i++ {
		name := fmt.Sprint("job", i)
		names[crc32.ChecksumIEEE([]byte(name))%uint32(n)] = name
	}
	return names
}
