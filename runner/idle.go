package runner

import (
	"context"
	"slices"

	"github.com/sluice-ci/sluice/cue"
)

// readActivity finds when a person last acted, if any job cares.
func (w *World) readActivity(context.Context) error {
	if w.Tip == "" || !slices.ContainsFunc(w.Code.Jobs, func(j *cue.Job) bool { return j.PauseWhenIdle > 0 }) {
		return nil
	}
	tip, err := w.Git.Commit(w.Tip)
	w.lastActed = tip.Time
	return err
}
