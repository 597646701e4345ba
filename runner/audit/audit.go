// Package audit replays a ledger offline. It keeps books of its own, and puts
// every effect that started before the gate again, with the policy, the code and
// the decisions that the default branch held at that moment.
package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

// A Request names the two histories, by their last commits.
type Request struct {
	Store          *git.Store
	Branch, Ledger string
	// Contains lists hashes, whole or abbreviated, that must be in the ledger.
	Contains []string
}

// A Report is what an audit found to be in order. With an error, it covers only
// what came before the fault.
type Report struct {
	// Source is the default branch's commit whose policy counted as today's.
	Source    string `json:"source"`
	First     string `json:"first_commit"`
	Last      string `json:"last_commit"`
	Commits   int    `json:"commits"`
	Runs      int    `json:"runs"`
	Decisions int    `json:"decisions"`
	// Detours lists the merges whose later parent, by the ledger's word, was the default branch's tip.
	Detours []string `json:"detours,omitempty"`
	// Jobs lists each start of a gated job, oldest first.
	Jobs []*Start `json:"jobs"`
}

// A Start is one start of a gated job, with who allowed it.
type Start struct {
	Name    string          `json:"name"`
	Digest  string          `json:"digest"`
	Status  receipts.Status `json:"status"`
	Reason  policy.Reason   `json:"reason"`
	Effects []string        `json:"effects"`
	Slot    string          `json:"slot"`
	// Resolved is what a person said of an indeterminate one.
	Resolved  policy.Outcome      `json:"resolved,omitempty"`
	Authority *receipts.Authority `json:"authority"`
	Run       string              `json:"run"`
	// Commit is the ledger's commit that holds its claim.
	Commit string `json:"commit"`

	// reported says that its own run has told how it ended.
	reported bool
}

// An auditor is the audit's own books, as of the commit that it has come to.
type auditor struct {
	ctx    context.Context
	branch *branch
	report *Report
	// newest is the furthest place on the default branch that a commit has named.
	newest int
	// previous is the time of the commit before.
	previous time.Time

	runs      map[string]progress
	decisions map[string]*decision // those admitted, until they expire
	admitted  map[string]bool
	dead      map[string]string
	jobs      map[string]*books
	starts    map[string]*Start      // by claim
	caps      map[string][]time.Time // by effect
	// ungated holds the digests of jobs that were found to need no grant.
	ungated map[[2]string]bool
}

// progress is how much of a run's receipt earlier commits held.
type progress struct{ ran, events int }

// A step is one commit under audit.
type step struct {
	*auditor
	*receipts.Link
	// at is its source's place on the default branch.
	at int
	// touched holds the jobs whose books it changed.
	touched map[string]bool
	// lifted and accepted hold what its resolves and accepts answered.
	lifted   []int
	accepted map[string]string
}

// Verify audits a whole ledger. A ledger that fails gives a *receipts.Fault; any
// other error means that the audit could not be made.
func Verify(ctx context.Context, req Request) (*Report, error) {
	report := &Report{Source: req.Branch, Jobs: []*Start{}}
	chain, sources, err := receipts.Chain(ctx, req.Store, req.Ledger)
	if err != nil {
		return report, err
	}
	branch, err := openBranch(ctx, req.Store, req.Branch, sources)
	if err != nil {
		return report, err
	}
	today, err := branch.policy(ctx, len(branch.commits)-1)
	if err != nil {
		return report, fmt.Errorf("on the default branch:\n%w", err)
	}
	report.First, report.Detours = chain[0], branch.detours
	a := &auditor{ctx: ctx, branch: branch, report: report, runs: map[string]progress{},
		decisions: map[string]*decision{}, admitted: map[string]bool{}, dead: map[string]string{}, jobs: map[string]*books{},
		starts: map[string]*Start{}, caps: map[string][]time.Time{}, ungated: map[[2]string]bool{}}
	if err := receipts.Audit(ctx, req.Store, chain, receipts.Trust{Today: today.RunnerKeys, At: a.runnerKeys}, a.visit); err != nil {
		return report, err
	}
	for _, want := range req.Contains {
		if !slices.ContainsFunc(chain, func(hash string) bool { return strings.HasPrefix(hash, want) }) {
			return report, &receipts.Fault{Cause: fmt.Sprintf("the ledger does not contain commit %s: it was rewound or replaced", want),
				Next: "run `git fetch` and verify again, in case this clone is out of date. If it still fails, docs/audit.md says what to do"}
		}
	}
	return report, nil
}

func (a *auditor) runnerKeys(source string) ([]cue.RunnerKey, error) {
	at, err := a.branch.find(source)
	if err != nil {
		return nil, err
	}
	rules, err := a.branch.pastPolicy(a.ctx, at)
	if err != nil {
		return nil, err
	}
	return rules.RunnerKeys, nil
}

// visit takes a commit's parts in the order in which a run applies them: what
// people decided, then how jobs ended, then new claims.
func (a *auditor) visit(link *receipts.Link) (err error) {
	s := &step{auditor: a, Link: link, touched: map[string]bool{}, accepted: map[string]string{}}
	if s.at, err = a.branch.find(link.State.Source); err != nil {
		return err
	}
	receipt, seen := link.Receipt, a.runs[link.Receipt.Run]
	held := progress{events: len(receipt.Events)}
	for _, e := range receipt.Jobs {
		if e.Slot != nil {
			held.ran++
		}
	}
	if held.ran < seen.ran || held.events < seen.events {
		return receipts.Bad("the receipt of run %s has lost part of what it held", receipt.Run)
	}
	events := receipt.Events[seen.events:]
	for _, check := range []func() error{
		s.checkSource,
		func() error { return s.replayEvents(events) },
		s.replayEntries,
		func() error { return s.checkBooks(events) },
	} {
		if err := check(); err != nil {
			return err
		}
	}
	s.forget()
	a.runs[receipt.Run] = held
	a.newest, a.previous = max(a.newest, s.at), link.Time
	a.report.Last, a.report.Commits, a.report.Runs, a.report.Decisions = link.Commit, a.report.Commits+1, len(a.runs), len(a.admitted)
	return nil
}

// checkSource lets a run that read a lagging replica record its results, but
// never under an older policy.
func (s *step) checkSource() error {
	if s.at >= s.newest {
		return nil
	}
	then, err := s.branch.pastPolicy(s.ctx, s.at)
	if err != nil {
		return err
	}
	if since, err := s.branch.pastPolicy(s.ctx, s.newest); err != nil || since == then {
		return err
	}
	return s.wentBack()
}

func (s *step) wentBack() error {
	return receipts.Bad("it goes back to commit %s of the default branch, when an earlier run had seen %s",
		policy.Short(s.State.Source), policy.Short(s.branch.commits[s.newest]))
}

// gate is the gate as the commit's run had it at now, which is no earlier than from.
func (s *step) gate(now, from time.Time) (policy.Gate, error) {
	if s.at < s.newest {
		return policy.Gate{}, s.wentBack()
	}
	if now.Before(from.Add(-receipts.Skew)) || now.After(s.Time.Add(receipts.Skew)) {
		return policy.Gate{}, receipts.Bad("it is dated %s, and says that the gate judged at %s", policy.Stamp(s.Time), policy.Stamp(now))
	}
	rules, err := s.branch.pastPolicy(s.ctx, s.at)
	return policy.Gate{Policy: rules, Repository: policy.Repository{ID: s.State.Repository}, Ledger: s.Earlier.Position(), Now: now, Dead: s.dead}, err
}
