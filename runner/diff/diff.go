// Package diff says what merging a work tree would change: first in authority,
// then in the jobs and their plan. It executes no job and writes nothing.
package diff

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/workflow"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/code"
)

// nextTimes is how many upcoming runs are given for a job.
const nextTimes = 3

// An Input is the two sides, and where the grants and the ledger come from.
type Input struct {
	Source runner.Source
	Base   Base
	Work   fs.FS
	// Pull returns the change's pull request, or 0. It is called only for a decision.
	Pull func() (int, error)
}

// A Report is the difference.
type Report struct {
	At        time.Time   `json:"at"`
	Base      Base        `json:"base"`
	Authority []*Change   `json:"authority"`
	Decisions []*Decision `json:"decisions"`
	// Jobs holds those that the change concerns, with their plan after the merge.
	Jobs []*Job `json:"jobs"`
	// Notes say what could not be compared or checked.
	Notes []string `json:"notes"`
	// Problems fail the check, and Warnings do not.
	Problems cue.Problems `json:"problems"`
	Warnings cue.Problems `json:"warnings"`

	// head is nil where the work tree could not be evaluated.
	head *code.Set
}

// A comparison is the work of one Compare.
type comparison struct {
	Input
	*Report
	memo  cue.Memo
	base  *code.Set
	world *runner.World
	// fault says why the remote's grants and ledger cannot be trusted, if they cannot.
	fault string
	// before is who could approve before the change.
	before policy.Panel
	// changes finds a Change by its wording, so that jobs share it.
	changes map[string]*Change
}

// Compare makes the report. Mistakes in the work tree are in the report, not errors.
func Compare(ctx context.Context, in Input) (*Report, error) {
	c := &comparison{Input: in, Report: &Report{At: in.Source.Clock.Now().Truncate(time.Second), Base: in.Base}, changes: map[string]*Change{}}
	if err := c.open(ctx); err != nil {
		return nil, err
	}
	if err := c.compareGuards(); err != nil {
		return nil, err
	}
	if c.head == nil {
		return c.Report, nil
	}
	c.Problems, c.Warnings = slices.Clone(c.head.Problems), workflow.Drift(c.Work, c.head.Config)
	comparePolicies(c.base.Policy, c.head.Policy, c.note)
	edits, err := newEditor(c.base, c.head).all()
	if err != nil {
		return nil, err
	}
	c.compareJobs(edits)
	before, err := c.world.Plan(ctx, nil, 0)
	if err != nil {
		return nil, err
	}
	if err := c.merge(ctx); err != nil {
		return nil, err
	}
	after, err := c.world.Plan(ctx, nil, nextTimes)
	if err != nil {
		return nil, err
	}
	c.listJobs(edits, before, after)
	c.sortChanges()
	return c.Report, nil
}

// open evaluates both sides while the remote is read, and leaves the world at the base.
func (c *comparison) open(ctx context.Context) (err error) {
	src := c.Source
	src.Work = sync.OnceValues(func() (*code.Set, error) { return c.loadSides(ctx) })
	c.world, err = runner.Open(ctx, src)
	if _, loadErr := src.Work(); loadErr != nil {
		return loadErr
	}
	// The pull request that mends either must be able to pass.
	if fault, ok := errors.AsType[*receipts.Fault](err); ok {
		c.fault = fault.Cause
	} else if _, ok := errors.AsType[cue.Problems](err); ok {
		c.fault = "the policy on the default branch is broken"
	}
	if c.fault != "" {
		c.Notes = append(c.Notes, fmt.Sprintf("No job runs today: %s. This is planned as if the ledger were empty.", c.fault))
		src.Git, src.Forge = nil, nil
		c.world, err = runner.Open(ctx, src)
	}
	if err == nil {
		c.before = policy.PanelOf(c.world.Policy)
	}
	return err
}

// loadSides returns the base. One that cannot be evaluated has no jobs and no policy.
func (c *comparison) loadSides(ctx context.Context) (_ *code.Set, err error) {
	tree := c.Input.Base.tree
	// The base finds the head's directories in the memo, and is read while the head is digested.
	head := c.load(ctx, c.Work)
	base := c.load(ctx, tree)
	c.head, err = head()
	var baseErr error
	c.base, baseErr = base()
	if errors.Is(err, cue.ErrNoRepo) {
		c.Problems = cue.Problems{{Position: cue.Position{File: "policy"}, Cause: err.Error(), Next: "`sluice init` writes them"}}
	} else if err != nil && !errors.As(err, &c.Problems) {
		return nil, err
	}
	if _, broken := errors.AsType[cue.Problems](baseErr); broken {
		c.Notes = append(c.Notes, "The base's configuration is broken, so everything is shown as new.")
	} else if !errors.Is(baseErr, cue.ErrNoRepo) {
		return c.base, baseErr
	}
	c.base = &code.Set{Config: &cue.Config{Policy: &cue.Policy{}}, FS: tree}
	return c.base, nil
}

// load evaluates tree, and digests it in the background until the result is asked for.
func (c *comparison) load(ctx context.Context, tree fs.FS) func() (*code.Set, error) {
	config, err := c.memo.Load(ctx, tree)
	digest := sync.OnceValues(func() (*code.Set, error) {
		if err != nil {
			return nil, err
		}
		return code.Of(config, tree)
	})
	go func() { _, _ = digest() }()
	return digest
}

// refuse fails the check on a line of a file.
func (c *comparison) refuse(file string, line int, cause, next string) {
	if rest, named := strings.CutPrefix(cause, file+" "); named {
		cause = "the file " + rest
	}
	c.Problems = append(c.Problems, cue.Problem{Position: cue.Position{File: file, Line: line, Column: 1}, Cause: cause, Next: next})
}
