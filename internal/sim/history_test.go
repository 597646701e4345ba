package sim_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/audit"
)

const defaultHistories = 250

// TestHistories plays seeded histories of people, runs and faults, and holds
// what reached the world to the promises. SLUICE_HISTORIES sets how many;
// -run TestHistories/17$ with at least 18 repeats one.
func TestHistories(t *testing.T) {
	n := defaultHistories
	if s := os.Getenv("SLUICE_HISTORIES"); s != "" {
		var err error
		if n, err = strconv.Atoi(s); err != nil {
			t.Fatal(err)
		}
	}
	var mu sync.Mutex
	total, played := map[string]int{}, 0
	t.Cleanup(func() {
		t.Logf("%d histories: %v", played, total)
		for _, what := range mustHappen() {
			if played >= defaultHistories && total[what] == 0 {
				t.Errorf("no history had a case of %q", what)
			}
		}
	})
	for seed := range n {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			h := play(t, uint64(seed), false)
			if len(h.broken) > 0 {
				t.Errorf("%s\n\nThe history:\n%s", strings.Join(h.broken, "\n"), strings.Join(h.story, "\n"))
			}
			mu.Lock()
			defer mu.Unlock()
			played++
			for what, count := range h.counts {
				total[what] += count
			}
		})
	}
}

// mustHappen keeps the histories from passing because nothing happened in them.
func mustHappen() []string {
	return []string{"kill", "interrupt", "lost reply", "late push", "refused push", "unreachable", "stall", "lost race", "re-run", "shards",
		"halt", "revoke", "remove", "deny", "change", "edit", "accept", "resolve sent", "resolve not-sent", "graduated send", "held cap",
		"held halted", "held running", "held denied", "stopped at expiry", "second send for a slot",
		"send ping", "send page", "send pay", "send sync", "send send", "send post", "send relay"}
}

func TestTheOracleNoticesAClaimThatLocksNothing(t *testing.T) {
	for seed := range uint64(defaultHistories) {
		if slices.ContainsFunc(play(t, seed, true).broken, func(s string) bool { return strings.Contains(s, twice) }) {
			return
		}
	}
	t.Fatal("claims were acknowledged and dropped, and no effect was seen to start twice")
}

// A history is one seeded story.
type history struct {
	*sim.Repo
	t    *testing.T
	seed uint64
	// rand is for the driver alone; processes roll their own dice.
	rand *rand.Rand
	// jobs are the gated jobs of its cast.
	jobs []string
	// calm says that faults have stopped; dropClaims acknowledges claims without applying them.
	calm, dropClaims bool
	running          sync.WaitGroup
	workflows        []runner.Options

	mu        sync.Mutex
	processes map[*sim.Process]*process
	facts
	serial int
	counts map[string]int
	story  []string
	broken []string
}

func play(t *testing.T, seed uint64, dropClaims bool) *history {
	h := &history{seed: seed, rand: rand.New(rand.NewPCG(seed, 1)), dropClaims: dropClaims, calm: true,
		processes: map[*sim.Process]*process{}, counts: map[string]int{}}
	const graduationEvery = 25
	graduates := seed%graduationEvery == 0
	sim.Bubble(t, h.cast(graduates), func(t *testing.T, r *sim.Repo) {
		h.t, h.Repo = t, r
		h.script()
		h.runAlone()
		if graduates {
			h.earnGraduation(9 + h.rand.IntN(3))
		}
		h.approveAll()
		h.calm = false
		for range 5 + h.rand.IntN(9) {
			h.act()
			h.Advance(pick(h.rand, time.Second, 5*time.Second, time.Minute, 4*time.Minute, 25*time.Minute, time.Hour, 61*time.Minute))
		}
		h.running.Wait()
		h.calm = true
		h.heal()
		h.judge()
		h.audit()
	})
	return h
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (h *history) act() {
	switch roll := h.rand.IntN(100); {
	case roll < 25:
		h.launch(h.workflow())
	case roll < 40:
		h.launch(h.workflow())
		h.launch(h.workflow())
	case roll < 45:
		h.note("shards", "")
		o := h.workflow()
		for i := range 2 {
			o.Shard = runner.Shard{I: i + 1, N: 2}
			h.launch(o)
		}
	case roll < 52 && len(h.workflows) > 0:
		h.note("re-run", "")
		h.launch(pick(h.rand, h.workflows...))
	default:
		h.person()
		// A push to the default branch starts a run.
		if h.rand.IntN(2) == 0 {
			h.launch(h.workflow())
		}
	}
}

// workflow makes a new workflow run, which may name the jobs that run only when named.
func (h *history) workflow() runner.Options {
	h.serial++
	o := runner.Options{WorkflowRun: "w" + strconv.Itoa(h.serial)}
	if slices.Contains(h.jobs, "page") && h.rand.IntN(2) == 0 {
		o.Names = pick(h.rand, []string{"page"}, []string{"page", "call"})
	}
	h.workflows = append(h.workflows, o)
	return o
}

// runAlone makes one run with nothing beside it.
func (h *history) runAlone(names ...string) {
	h.serial++
	h.launch(runner.Options{WorkflowRun: "w" + strconv.Itoa(h.serial), Names: names})
	h.running.Wait()
	h.Advance(time.Second)
}

// heal has people answer all that waits once the faults have stopped. Then every
// job must run, and a further run must find nothing to send.
func (h *history) heal() {
	h.note("", "faults stop")
	h.Advance(25*time.Hour - time.Duration(h.Now().Minute())*time.Minute)
	h.healed = h.Now()
	h.runAlone()
	for _, job := range append([]string{""}, h.jobs...) {
		h.resolve(job)
	}
	if h.has("post") {
		h.accept()
	}
	h.approveAll()
	h.runAlone()
	if h.has("page") {
		h.runAlone("page", "call")
	}
	// A fresh job that failed in its last slot is due again within the hour.
	if h.has("post") && h.accept() || h.has("send") && !h.sentSince("send", h.healed) && h.approve("send", false) {
		h.runAlone()
	}
	for _, job := range h.jobs {
		if !h.sentSince(job, h.healed) {
			h.breach("%s did not run once the faults had stopped", job)
		}
	}
}

func (h *history) has(job string) bool { return slices.Contains(h.jobs, job) }

// audit has `sluice verify` read the ledger. No honest history may fail it.
func (h *history) audit() {
	request := audit.Request{Store: h.Git.Store(), Branch: h.Git.Branch(sim.Main), Ledger: h.Git.Branch(receipts.Branch)}
	if _, err := audit.Verify(h.t.Context(), request); err != nil {
		h.breach("%v", err)
	}
}

// ledger returns every receipt.
func (h *history) ledger() (all []receipts.Receipt) {
	err := h.Open().Ledger.History(context.Background(), time.Time{}, func(r receipts.Receipt) bool {
		all = append(all, r)
		return true
	})
	if err != nil {
		h.breach("the ledger cannot be read: %v", err)
	}
	return all
}

// note counts what happened, and adds it to the story.
func (h *history) note(what, format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if what != "" {
		h.counts[what]++
	}
	h.story = append(h.story, fmt.Sprintf("%s %s %s", h.Now().Format("02 15:04:05.000"), what, fmt.Sprintf(format, args...)))
}

func (h *history) breach(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.broken = append(h.broken, fmt.Sprintf(format, args...))
}
