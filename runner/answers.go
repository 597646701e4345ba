package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/receipts"
)

// AnswerDir holds the answers to a job's handoffs, each named for its request.
func AnswerDir(job string) string { return "answers/" + job }

// answered is a valid answer at the default branch's tip.
type answered struct {
	job, request, path string
	output             receipts.Output
}

// readAnswers finds the answer to each open handoff, and validates it again.
func (w *World) readAnswers(ctx context.Context) error {
	w.answers, w.refusedAnswers = nil, nil
	for _, job := range w.Code.Jobs {
		state := w.Ledger.State().Job(job.Name)
		if state.Handoff == nil || len(job.Problems) > 0 {
			continue
		}
		entries, err := fs.ReadDir(w.Tree, AnswerDir(job.Name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("reading %s: %w", AnswerDir(job.Name), err)
		}
		for _, e := range entries {
			name := path.Join(AnswerDir(job.Name), e.Name())
			switch request := strings.TrimSuffix(e.Name(), path.Ext(e.Name())); request {
			case state.Answered:
			case state.Handoff.ID:
				data, err := fs.ReadFile(w.Tree, name)
				if err == nil {
					err = job.Answer.Validate(ctx, name, data)
				}
				if err != nil {
					put(&w.refusedAnswers, job.Name, text.Clip(fmt.Sprintf("; %s is refused: %v", name, err), 400))
					break
				}
				w.answers = append(w.answers, answered{job.Name, request, name, w.Ledger.Keep(data, data, false)})
			default:
				if w.refusedAnswers[job.Name] == "" {
					put(&w.refusedAnswers, job.Name, fmt.Sprintf("; %s is stale: it answers another request", name))
				}
			}
		}
	}
	return nil
}

func (w *World) recordAnswers(tx *receipts.Tx) {
	now := w.Clock.Now()
	for _, a := range w.answers {
		answer(tx, a.job, a.request, a.output, receipts.Event{At: now, By: "a person", Detail: a.path})
	}
	for _, job := range w.Code.Jobs {
		adoptJudgement(tx, job, now)
	}
}

// adoptJudgement takes a judge's result as the answer to the request that it was given.
func adoptJudgement(tx *receipts.Tx, judge *cue.Job, now time.Time) {
	if judge.Judges == "" {
		return
	}
	if r := tx.Job(judge.Name).Result; r != nil {
		if output, ok := r.Outputs[cue.AnswerOutput]; ok {
			answer(tx, judge.Judges, r.Answers, output, receipts.Event{At: now, By: "job " + judge.Name})
		}
	}
}

// answer closes job's handoff, if it is still that request, and publishes the answer as its result.
func answer(tx *receipts.Tx, job, request string, output receipts.Output, event receipts.Event) {
	state := tx.Job(job)
	if state.Handoff == nil || state.Handoff.ID != request {
		return
	}
	state.Handoff, state.Answered = nil, request
	state.Result = newResult(job, "answer:"+request, map[string]receipts.Output{cue.AnswerOutput: output}, event.At)
	event.Kind, event.Job = "answer", job
	tx.Note(event)
}
