package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/initiative"
)

// maxCounted is the size of the largest file whose lines are counted.
const maxCounted = 16 << 20

var errSealed = errors.New("the output is private, so only a run can read it")

// An observer reads signals. What it learns that saves work later goes into in.
type observer struct {
	*World
	in *receipts.Initiative
	// unseal is nil outside a run.
	unseal Unseal
}

func (o observer) read(ctx context.Context, job *cue.Job) receipts.Reading {
	value, private, err := o.value(ctx, job.Trigger.Signal)
	if t := o.in.Template(job.Name); errors.Is(err, errSealed) && t.Digest == o.Code.Digest(job.Name) && t.Reading.Private {
		return t.Reading
	}
	reading := initiative.Rate(job, o.Code.Policy.Initiative, value, private)
	if err != nil {
		reading = initiative.Unknown(job, text.Clip(text.Line(err.Error()), 300))
	}
	reading.At = o.Clock.Now().Truncate(time.Second)
	return reading
}

func (o observer) value(ctx context.Context, s cue.Signal) (value float64, private bool, err error) {
	job := o.Ledger.State().Job(sourceOf(s))
	switch {
	case s.SinceChange != "":
		at, err := o.lastChange(ctx, s.SinceChange)
		return o.daysSince(at), false, err
	case s.Issues != "":
		n, err := o.countIssues(ctx, s.Issues)
		return float64(n), false, err
	case s.Lines != "":
		n, err := o.countLines(s)
		return float64(n), false, err
	case job.Last == nil:
		return 0, false, errors.New("the job has not run yet")
	case s.Failing != "" && job.Last.Status.Bad():
		return 1, false, nil
	case s.Failing != "":
		return 0, false, nil
	case job.Result == nil:
		return 0, false, errors.New("the job has not succeeded yet")
	case s.SinceSuccess != "":
		return o.daysSince(job.Result.At), false, nil
	}
	stored, left := job.Result.Outputs[s.Output[len(sourceOf(s))+1:]]
	if !left {
		return 0, false, errors.New("the job's last result lacks that output")
	} else if stored.Private && o.unseal == nil {
		return 0, false, errSealed
	}
	data, err := o.ReadOutput(ctx, stored, o.unseal)
	if err == nil {
		value, err = initiative.Field(data, s.Field)
	}
	return value, stored.Private, err
}

func (o observer) daysSince(at time.Time) float64 { return max(o.Clock.Now().Sub(at).Hours()/24, 0) }

func (o observer) countLines(s cue.Signal) (int, error) {
	switch info, err := fs.Stat(o.Code.FS, s.Lines); {
	case errors.Is(err, fs.ErrNotExist):
		return 0, errors.New("there is no such file")
	case err != nil:
		return 0, err
	case info.Size() > maxCounted:
		return 0, fmt.Errorf("the file is over the limit of %d MiB", maxCounted>>20)
	}
	data, err := fs.ReadFile(o.Code.FS, s.Lines)
	if err != nil {
		return 0, err
	}
	return initiative.Lines(data, s.Section, s.Match)
}

// countIssues believes an empty listing only once an issue from the last one has left it.
func (o observer) countIssues(ctx context.Context, label string) (int, error) {
	if !o.hasIssues() {
		return 0, errors.New("there is no forge with issues to ask")
	}
	open, err := o.Forge.OpenIssues(ctx, label)
	if err != nil {
		return 0, err
	}
	if len(open) > 0 {
		put(&o.in.Labelled, label, open[0].Number)
		return len(open), nil
	}
	if number := o.in.Labelled[label]; number != 0 {
		if seen, err := o.Forge.Issue(ctx, number); err != nil && !errors.Is(err, forge.ErrNotFound) {
			return 0, err
		} else if seen.Open && seen.HasLabel(label) {
			return 0, fmt.Errorf("the forge lists none, though issue #%d is one", number)
		}
		delete(o.in.Labelled, label)
	}
	return 0, nil
}

func (w *World) hasIssues() bool { return w.Forge != nil && w.Repo.HasIssues }

// lastChange returns when the default branch got what it now holds at path. It
// walks back no further than the commit for which it last answered.
func (o observer) lastChange(ctx context.Context, path string) (at time.Time, err error) {
	if o.Tip == "" {
		return at, errors.New("there is no remote whose history would tell")
	}
	known, present := o.in.Changed[path], ""
	err = o.Git.Walk(ctx, o.Tip, func(c git.Commit) (bool, error) {
		tree, err := o.Git.Tree(c.Hash)
		if err != nil {
			return false, err
		}
		held, err := tree.Hash(path)
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return false, err
		case err != nil && present == "":
			return false, errors.New("the default branch has no such path")
		case present != "" && held != present:
			return false, nil
		case c.Hash == known.AsOf:
			at = known.At
			return false, nil
		}
		present, at = held, c.Time.UTC()
		return true, nil
	})
	if err == nil {
		put(&o.in.Changed, path, receipts.PathChange{AsOf: o.Tip, At: at})
	}
	return at, err
}
