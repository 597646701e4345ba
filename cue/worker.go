package cue

import (
	"context"
	"errors"

	"cuelang.org/go/cue/ast"
)

// A worker evaluates directories in the cheapest way that is safe for each: as
// plain data, in this process, or in its child.
type worker struct {
	lib   *library
	scale scale
	here  evaluator
	child process
}

// outcomes evaluates the sources. lib is called only if one may import from it.
func (w *worker) outcomes(ctx context.Context, sources []*source, lib func() (*library, error)) ([]*outcome, error) {
	outcomes := make([]*outcome, len(sources))
	var tasks []task
	var places []int
	for i, s := range sources {
		var files []*ast.File
		if s.size() <= maxParsedHere {
			if outcomes[i], files = s.settle(); outcomes[i] != nil {
				continue
			}
		}
		l, err := lib()
		if err != nil {
			return nil, err
		}
		if l != w.lib {
			w.lib, w.here, w.scale = l, evaluator{lib: l}, scale{l, map[string]weight{}}
		}
		if outcomes[i] = w.evaluateLight(s, files); outcomes[i] == nil {
			tasks, places = append(tasks, task{Source: s}), append(places, i)
		}
	}
	for len(tasks) > 0 {
		replies, err := w.child.do(ctx, w.lib, tasks)
		if stopped, ok := errors.AsType[stoppedError](err); ok {
			replies = append(replies, reply{Outcome: tasks[len(replies)].Source.failure(string(stopped))})
		} else if err != nil {
			return nil, err
		}
		for i, r := range replies {
			outcomes[places[i]] = r.Outcome
		}
		tasks, places = tasks[len(replies):], places[len(replies):]
	}
	return outcomes, nil
}
