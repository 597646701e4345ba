package runner

import (
	"context"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
)

// cycleKey returns the slot that the initiative cycle gives a template, or why none.
func (p *planner) cycleKey(*cue.Job) (key, why string) {
	return "", "a template, which only a cycle starts"
}

func (r *run) cycle(context.Context) {}

func (w *World) initiativeSection() render.Section { return render.Section{} }
