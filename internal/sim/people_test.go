package sim_test

import (
	"bytes"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/stop"
)

const editMark = ", edited"

// person has someone do one thing, and tells the oracle.
func (h *history) person() {
	job := pick(h.rand, h.jobs...)
	switch roll := h.rand.IntN(100); {
	case roll < 35:
		h.approve(job, true)
		if h.has("post") {
			h.accept()
		}
	case roll < 58:
		for _, job := range append([]string{""}, h.jobs...) {
			h.resolve(job)
		}
	case roll < 65:
		h.halt(pick(h.rand, job, ""))
	case roll < 73:
		h.deny(pick(h.rand, job, writerOf(job)))
	case roll < 83:
		h.withdraw(job)
	case roll < 86:
		h.closeStops()
	case roll < 89 && h.has("send"):
		h.graduate()
	default:
		h.change(pick(h.rand, job, writerOf(job)))
	}
}

func (h *history) approveAll() {
	world := h.Open()
	for _, job := range h.jobs {
		if job != "send" || !h.healed.IsZero() || h.rand.IntN(2) == 0 {
			h.approveIn(world, job, h.healed.IsZero())
		}
	}
}

func (h *history) approve(job string, vary bool) bool { return h.approveIn(h.Open(), job, vary) }

// approveIn merges a grant, unless `sluice approve` would refuse.
func (h *history) approveIn(world *runner.World, job string, vary bool) bool {
	a := runner.Approval{Jobs: []string{job}}
	if vary {
		a.TTL = pick(h.rand, 0, 0, 0, 5*time.Minute, 65*time.Minute)
		if job != "send" && job != "pay" && job != "sync" {
			a.Uses = pick(h.rand, 0, 0, 1, 2)
		}
		if job == "send" && h.rand.IntN(4) == 0 {
			a.Edit = func(draft runner.Shown) ([]byte, error) { return []byte(string(draft.Data) + editMark), nil }
		}
	}
	request, err := world.Approve(h.t.Context(), a)
	if err != nil {
		h.note("", "approve %s is refused: %.60s", job, err)
		return false
	}
	if a.Edit != nil {
		h.note("edit", "")
	}
	h.grant(request)
	return true
}

func (h *history) grant(request *runner.Request) {
	d, scope := &request.Decision, request.Decision.Jobs[0]
	g := &grant{id: h.Decide(request), job: scope.Name, merged: h.Now(), expires: d.ExpiresAt, uses: d.Uses, graduated: scope.Graduated,
		version: h.versionAt(scope.Name, h.Now()), writerVersion: h.versionAt(writerOf(scope.Name), h.Now())}
	if len(request.Shown) > 0 && !g.graduated {
		g.text = string(request.Shown[0].Data)
	}
	h.grants = append(h.grants, g)
	h.note("grant", "%.12s for %s until %s, uses %d, graduated %t, of %q", g.id, g.job, policy.Stamp(g.expires), g.uses, g.graduated, g.text)
	h.Advance(time.Second)
}

func (h *history) earnGraduation(sends int) {
	for range sends {
		h.approve("send", false)
		h.runAlone()
		h.Advance(31 * time.Minute)
		h.runAlone()
	}
	h.graduate()
}

// graduate signs a graduated grant whether or not it is earned: the runner must count for itself.
func (h *history) graduate() {
	world := h.Open()
	request, err := world.Approve(h.t.Context(), runner.Approval{Jobs: []string{"send"}})
	if err != nil {
		return
	}
	d, scope := &request.Decision, &request.Decision.Jobs[0]
	d.Uses, request.Shown = 0, nil
	scope.Graduated, scope.Draft, scope.Content, scope.Upstream = true, "", nil, world.Code.Upstream(world.Code.Job("send"))
	h.grant(request)
}

func (h *history) accept() bool {
	request, err := h.Open().Accept(h.t.Context(), "report", sim.Unseal)
	if err != nil {
		return false
	}
	h.Decide(request)
	h.accepted = append(h.accepted, written{text: string(request.Shown[0].Data), at: h.Now()})
	h.note("accept", "%q", request.Shown[0].Data)
	return true
}

// resolve ends whatever stops job. What it says of an unknown outcome may be untrue.
func (h *history) resolve(job string) {
	world, outcome := h.view(), policy.Outcome("")
	claim := world.Ledger.State().Job(job).Claim
	if claim != nil {
		outcome = pick(h.rand, policy.Sent, policy.NotSent)
	}
	if claim != nil && !h.healed.IsZero() {
		outcome = policy.NotSent
	}
	request, err := world.Resolve(job, outcome, "")
	if err != nil {
		return
	}
	h.Decide(request)
	h.note(strings.TrimSpace("resolve "+string(outcome)), "%q, lifting %v", job, request.Decision.Lifts)
	if claim != nil {
		workflow, _, _ := strings.Cut(claim.Run, "-")
		h.resolves = append(h.resolves, resolution{job: job, workflow: workflow, at: h.Now(), notSent: outcome == policy.NotSent})
	}
	for _, s := range h.stops {
		if slices.Contains(request.Decision.Lifts, s.issue) && s.lifted.IsZero() {
			s.lifted = h.Now()
		}
	}
}

// view is Open, read once for all that a person does at one instant.
func (h *history) view() *runner.World {
	if !h.viewed.Equal(h.Now()) {
		h.world, h.viewed = h.Open(), h.Now()
	}
	return h.world
}

func (h *history) halt(job string) {
	h.stops = append(h.stops, &stopped{job: job, issue: h.Stop(stop.Stop{Kind: stop.Halt, Job: job}), at: h.Now()})
	h.note("halt", "%q", job)
}

func (h *history) deny(job string) {
	if job != "report" && !h.has(job) {
		return
	}
	denial, err := h.Open().Denial(job)
	if err != nil || job == "report" && denial.Result == "" {
		return
	}
	issue := h.Stop(denial)
	h.note("deny", "%+v", denial)
	if job == "send" {
		h.denials = append(h.denials, denied{draft: denial.Draft, at: h.Now()})
	}
	if denial.Draft+denial.Result == "" {
		h.stops = append(h.stops, &stopped{job: job, issue: issue, at: h.Now()})
	}
}

// closeStops closes by hand the issues that the ledger knows of, which must lift nothing.
func (h *history) closeStops() {
	books, _ := fs.ReadFile(h.Ledger(), "state/books.json")
	for _, s := range h.stops {
		if bytes.Contains(books, []byte(`"issue": `+strconv.Itoa(s.issue)+",")) {
			h.note("close", "#%d: %v", s.issue, h.Forge.As(sim.Ada).SetIssueOpen(h.t.Context(), s.issue, false))
		}
	}
}

// withdraw revokes job's grants, or deletes their files and perhaps puts them back.
func (h *history) withdraw(job string) {
	tree, _ := h.Git.Store().Tree(h.Git.Branch(sim.Main))
	ids, gone, back := []string{}, sim.Files{}, sim.Files{}
	for _, g := range h.grants {
		if data, err := fs.ReadFile(tree, policy.Path(g.id)); g.job == job && g.dead.IsZero() && err == nil {
			g.dead, ids = h.Now(), append(ids, g.id)
			gone[policy.Path(g.id)], back[policy.Path(g.id)] = "", string(data)
		}
	}
	switch how := h.rand.IntN(3); {
	case len(ids) == 0:
	case how == 0:
		h.Stop(stop.Stop{Kind: stop.Revoke, Grants: ids})
		h.note("revoke", "the grants of %s", job)
	default:
		h.Push(gone)
		if h.note("remove", "the grants of %s", job); how == 2 {
			h.Push(back)
			h.note("", "and put them back")
		}
	}
}

// change alters a job's code. Half of the time a run sees that, and it is changed back.
func (h *history) change(job string) {
	if job == "" {
		return
	}
	before := h.versionAt(job, h.Now())
	set := func(version string) {
		h.Push(sim.Files{versionPath(job): version})
		h.changes = append(h.changes, change{job: job, version: version, at: h.Now()})
		h.note("change", "%s to version %s", job, version)
	}
	if set(strconv.Itoa(len(h.changes) + 2)); h.rand.IntN(2) == 0 {
		h.launch(h.workflow())
		h.Advance(pick(h.rand, 2*time.Second, 10*time.Minute))
		set(before)
	}
}
