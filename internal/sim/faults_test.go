package sim_test

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/runner"
)

const (
	maxSkew = 30 * time.Second
	stall   = 3 * time.Minute
)

var errKilled = errors.New("the process was killed")

// A process is one run, with the faults that befall it. Each call takes a seeded
// time, which is what interleaves the runs.
type process struct {
	h              *history
	name, workflow string
	calm           bool
	// trouble is the chance of a fault in each call.
	trouble         float64
	killed, stalled atomic.Bool
	cancel          context.CancelFunc

	mu    sync.Mutex
	rolls map[string]int
}

// dice depends on the seed and on how often key was rolled, never on the order of goroutines.
func (p *process) dice(key string) *rand.Rand {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rolls[key]++
	hash := fnv.New64a()
	fmt.Fprint(hash, p.name, " ", key, " ", p.rolls[key])
	return rand.New(rand.NewPCG(p.h.seed, hash.Sum64()))
}

func (h *history) processOf(s *sim.Start) *process {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.processes[s.Process]
}

// launch starts a run, and does not wait for it.
func (h *history) launch(o runner.Options) {
	ctx, cancel := context.WithCancel(h.t.Context())
	run := h.Process(o.Names...)
	h.mu.Lock()
	p := &process{h: h, name: fmt.Sprintf("%s.%d", o.WorkflowRun, len(h.processes)), workflow: o.WorkflowRun, calm: h.calm, cancel: cancel, rolls: map[string]int{}}
	h.processes[run] = p
	h.mu.Unlock()
	run.WorkflowRun, run.Shard, run.Intercept = o.WorkflowRun, o.Shard, p.intercept
	blow := time.AfterFunc(0, func() {})
	if !p.calm {
		p.trouble, run.Skew = pick(h.rand, 0, 0, 0.03, 0.1), pick(h.rand, 0, 0, maxSkew, -maxSkew)
		if h.rand.IntN(5) == 0 {
			blow = time.AfterFunc(time.Duration(h.rand.Int64N(int64(pick(h.rand, 5*time.Second, 2*time.Minute)))), pick(h.rand, p.kill, p.interrupt))
		}
	}
	h.note("run", "%s starts, naming %v, with shard %v and skew %s", p.name, o.Names, o.Shard, run.Skew)
	h.running.Go(func() {
		defer cancel()
		defer blow.Stop()
		summary, err := run.Run(ctx)
		if p.killed.Load() {
			return
		}
		excused := errors.Is(err, git.ErrUnreachable) || errors.Is(err, git.ErrDenied) || errors.Is(err, forge.ErrUnreachable) || errors.Is(err, context.Canceled)
		if err != nil && (!excused || p.trouble == 0 && ctx.Err() == nil) {
			h.breach("run %s ended in: %v", p.name, err)
		}
		if h.note("", "%s ends: %v", p.name, err); summary != nil {
			for _, e := range summary.Jobs {
				if runner.Held(e.Reason) {
					h.note("held "+string(e.Reason), "%s: %s %s", e.Name, e.Status, e.Cause)
				} else if e.Slot != nil {
					h.note("", "%s at %s: %s %s", e.Name, e.Slot.Key, e.Status, e.Cause)
				}
			}
		}
	})
}

// kill cuts the process off from the world, which is all that the world sees of its death.
func (p *process) kill() {
	if !p.killed.Swap(true) {
		p.h.note("kill", "%s", p.name)
	}
	p.cancel()
}

func (p *process) interrupt() {
	p.h.note("interrupt", "%s", p.name)
	p.cancel()
}

func (p *process) intercept(ctx context.Context, call sim.Call, do func() error) error {
	key, push := call.Op+" "+call.Detail, call.Op == "push"
	if push {
		key = "push"
	}
	dice := p.dice(key)
	// The run waits for Repo on a mutex, which would stop a bubble's clock.
	travel := func() bool {
		return call.Op == "Repo" || call.Op == "exec" || sleep(ctx, 10*time.Millisecond+time.Duration(dice.Int64N(2e8)))
	}
	fault := ""
	switch {
	case dice.Float64() >= p.trouble && (!push || dice.Float64() >= 3*p.trouble):
	case push:
		fault = pick(dice, "kill before", "kill after", "interrupt", "unreachable", "lost reply", "lost reply", "late push", "late push", "refused push", "stall", "outage")
	case call.Op == "exec":
		fault = pick(dice, "kill before", "kill after", "interrupt")
	case call.Op == "Repo":
		fault = "unreachable"
	default:
		fault = pick(dice, "kill before", "kill after", "interrupt", "unreachable", "unreachable", "lost reply", "rate limit", "stall")
	}
	unreachable := forge.ErrUnreachable
	if push || call.Op == "refs" || call.Op == "fetch" {
		unreachable = git.ErrUnreachable
	}
	if fault != "" && fault != "interrupt" && !p.killed.Load() {
		p.h.note(fault, "%s in %s %.12q", p.name, call.Op, call.Detail)
	}

	switch travel(); {
	case p.killed.Load():
		return errKilled
	case ctx.Err() != nil:
		return ctx.Err()
	case fault == "kill before":
		p.kill()
		return errKilled
	case fault == "rate limit" || fault == "outage":
		sleep(ctx, 5*time.Second)
		return unreachable
	case fault == "unreachable":
		return unreachable
	case fault == "refused push":
		return pick(dice, git.ErrRejected, git.ErrDenied)
	case fault == "late push":
		delay := time.Duration(dice.Int64N(int64(pick(dice, time.Second, 10*time.Second, stall))))
		p.h.running.Go(func() { time.Sleep(delay); _ = do() })
		return unreachable
	case call.Claims() && p.h.dropClaims:
		return nil
	}
	err := do()
	if errors.Is(err, git.ErrRejected) {
		p.h.note("lost race", "%s", p.name)
	}
	switch fault {
	case "kill after":
		p.kill()
	case "interrupt":
		p.interrupt()
	case "lost reply":
		err = unreachable
	case "stall":
		if !p.stalled.Swap(true) {
			sleep(ctx, stall)
		}
	}
	if !travel() {
		return ctx.Err()
	}
	return err
}
