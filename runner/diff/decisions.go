package diff

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
)

// maxMisfits is how many of a grant's jobs are refused one by one.
const maxMisfits = 10

// A Decision is a grant, an accept or a resolve that the change adds.
type Decision struct {
	ID        string      `json:"id"`
	Path      string      `json:"path"`
	Kind      policy.Kind `json:"kind"`
	Signer    string      `json:"signer"`
	ExpiresAt time.Time   `json:"expires_at"`
	Jobs      []string    `json:"jobs"`
	// Sound says that it would count once properly merged. Only then is the rest set.
	Sound     bool     `json:"sound"`
	Approvals []string `json:"approvals,omitempty"`

	// allows is what a grant does, and answers what any other decision does.
	allows  *grouping
	answers []render.Section
	// details, since and patches are what a reviewer reads next.
	details, patches []render.Section
	since            *grouping
}

// readDecisions returns those that stand today, those that the change adds,
// and the identities of those that it deletes.
func (c *comparison) readDecisions() (standing, added []*runner.Decision, deleted map[string]bool, err error) {
	base, baseFaults, err := decisionsIn(c.base.FS)
	if err != nil {
		return nil, nil, nil, err
	}
	head, faults, err := decisionsIn(c.Work)
	if err != nil {
		return nil, nil, nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(faults)) {
		if faults[path] != baseFaults[path] {
			c.refuse(path, 1, faults[path], "delete it, and sign a new one with `sluice approve`")
		}
	}
	if standing = c.world.Decisions(); c.world.Tree == nil {
		standing = base
	}
	known, signatures := map[string]*runner.Decision{}, map[string][]byte{}
	deleted = map[string]bool{}
	for _, d := range base {
		known[d.ID], signatures[d.ID+d.Paths[0]], deleted[d.ID] = d, d.Signature, true
	}
	for _, d := range standing {
		known[d.ID] = d
	}
	for _, d := range head {
		delete(deleted, d.ID)
		old := known[d.ID]
		signature, stays := signatures[d.ID+d.Paths[0]]
		counts := old != nil && c.gateFor(old.Signed).Screen(old.Signed) == nil
		switch same := old != nil && (bytes.Equal(old.Signature, d.Signature) || stays && bytes.Equal(signature, d.Signature)); {
		case old == nil:
			added, known[d.ID] = append(added, d), d
		case counts && !same:
			c.refuse(d.Paths[0], 1, "the signature beside this live "+string(d.Kind)+" is changed or removed",
				"restore "+d.Paths[0]+policy.SignatureSuffix+"; to end a grant, delete both files or run `sluice revoke`")
		case counts && !slices.Contains(added, old):
			if err := c.recheckDrafts(d); err != nil {
				return nil, nil, nil, err
			}
		case !same && c.gateFor(d.Signed).Screen(d.Signed) == nil:
			added = append(added, d) // It is signed only now.
		}
	}
	return standing, added, deleted, nil
}

// decisionsIn returns a decision for each file, and by path why any other is none.
func decisionsIn(tree fs.FS) (all []*runner.Decision, faults map[string]string, err error) {
	paths, err := runner.DecisionFiles(tree)
	faults = map[string]string{}
	for _, path := range paths {
		s, err := runner.ReadDecision(tree, path)
		if errors.Is(err, git.ErrMissing) {
			return nil, nil, err
		} else if err != nil {
			faults[path] = err.Error()
		} else {
			all = append(all, &runner.Decision{Signed: s, Paths: []string{path}})
		}
	}
	return all, faults, err
}

// examine reports on a new decision, and says whether it could count.
func (c *comparison) examine(ctx context.Context, d *runner.Decision, standing []*runner.Decision) (bool, error) {
	shown := &Decision{ID: d.ID, Path: d.Paths[0], Kind: d.Kind, Signer: d.Signer, ExpiresAt: d.ExpiresAt}
	for _, scope := range d.Jobs {
		shown.Jobs = append(shown.Jobs, scope.Name)
	}
	c.Decisions = append(c.Decisions, shown)
	problems := len(c.Problems)
	if err := c.admit(d.Signed); err != nil {
		c.refuseDecision(d, 1, err.Error())
		return false, nil //nolint:nilerr // It is the decision's problem, not a failure to compare.
	}
	c.checkScopes(d)
	drafts := c.drafts(d)
	if shown.Sound = len(c.Problems) == problems; !shown.Sound {
		return false, nil
	}
	if note := "With no forge to ask, it was not checked that a decision names this repository and its ledger, and no grant counts in the plan."; c.world.Forge == nil && !slices.Contains(c.Notes, note) {
		c.Notes = append(c.Notes, note)
	}
	shown.Approvals = c.approvals(ctx, d)
	c.explain(d.Signed, shown)
	shown.since, shown.patches = c.sinceLastGrant(ctx, d.Signed, standing)
	results, err := c.results(ctx, d.Signed)
	shown.details = slices.Concat(shown.details, drafts, results)
	return true, err
}

func (c *comparison) refuseDecision(d *runner.Decision, line int, why string) {
	command := map[policy.Kind]string{policy.Grant: "approve", policy.Accept: "accept", policy.Resolve: "resolve"}[d.Kind]
	c.refuse(d.Paths[0], line, fmt.Sprintf("this %s could never be live: %s", d.Kind, why), "drop it, and sign a new one with `sluice "+command+"`")
}

// admit asks the gate about s as if every approver had approved it and it were
// merged now. That evidence stays with s, so that the plan counts on it.
func (c *comparison) admit(s *policy.Signed) error {
	if c.fault != "" {
		return errors.New(c.fault)
	}
	gate := c.gateFor(s)
	if err := gate.Screen(s); err != nil {
		return err
	}
	if _, err := s.SignedBy(c.before); err != nil {
		return fmt.Errorf("%s, with that key, is not an approver before this change, and must be one first", s.Signer)
	}
	merge := policy.Merge{MergedAt: gate.Now}
	for _, panel := range []policy.Panel{c.before, policy.PanelOf(c.head.Policy)} {
		for _, a := range panel.Approvers {
			merge.Reviews = append(merge.Reviews, policy.Review{By: policy.Person{ID: a.ID}, Verdict: policy.Approved, At: gate.Now, SameBytes: true})
		}
	}
	s.Evidence = &policy.Evidence{Merge: merge, Before: c.before}
	_, err := gate.Admit(s)
	return err
}

func (c *comparison) checkScopes(d *runner.Decision) {
	if d.Kind != policy.Grant {
		return
	}
	subject, misfits := c.world.Subjects(), 0
	for _, scope := range d.Jobs {
		err := errors.New("there is no valid job of that name")
		if job := valid(c.head, scope.Name); job != nil {
			err = c.fit(subject(job), d.Signed)
		}
		if err == nil {
			continue
		}
		if misfits++; misfits <= maxMisfits {
			upTo, _, _ := strings.Cut(string(d.Bytes), fmt.Sprintf(`"name": %q`, scope.Name))
			c.refuseDecision(d, strings.Count(strings.TrimSuffix(upTo, "\n"), "\n")+1, fmt.Sprintf("for job %s, %s", scope.Name, err))
		}
	}
	if misfits > maxMisfits {
		c.refuseDecision(d, 1, fmt.Sprintf("it does not fit %d more of its jobs", misfits-maxMisfits))
	}
}

// explain says what merging s allows. A grant's jobs are grouped by their reach,
// so that even one for every job is shown whole.
func (c *comparison) explain(s *policy.Signed, shown *Decision) {
	sections := c.world.Explain(s.Decision)
	if s.Kind != policy.Grant {
		for i := range sections {
			sections[i].Whole = true
		}
		shown.answers = sections
		return
	}
	allows := newGrouping(render.Section{Title: sections[0].Title, Columns: []string{"Jobs", "Effects", "Hosts", "Secrets", "Terms"}, Whole: true})
	for _, scope := range s.Jobs {
		job, terms := c.head.Job(scope.Name), render.Text("")
		if scope.Graduated {
			terms = render.Cell{Text: "graduates: nobody reviews its drafts", Tone: render.Bad}
		} else if scope.Draft != "" {
			terms = render.Text("only the pinned draft")
		}
		allows.add(job.Name, render.Text(runner.DescribeEffects(job)), render.Code(strings.Join(job.Hosts(), " ")), render.Code(strings.Join(job.Secrets(), " ")), terms)
	}
	shown.allows, shown.details = allows, append([]render.Section{{Title: "What it is bound to", Notes: sections[0].Notes}}, sections[1:]...)
}
