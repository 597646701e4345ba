package cue

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// A worker hands tasks to a child process, which it starts when it needs one
// and again after a task has ended it.
type worker struct {
	cmd    *exec.Cmd
	in     *gob.Encoder
	out    *gob.Decoder
	stderr firstBytes
	hasLib bool
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), 1024-len(*b))]...)
	return len(p), nil
}

// A stoppedError says why the child ended during a task.
type stoppedError string

func (e stoppedError) Error() string { return string(e) }

func (w *worker) start() error {
	if !mainCalled.Load() {
		return errors.New("cue.Main was not called first in main or TestMain")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, childArg)
	cmd.Env = []string{} // No secret reaches it, and no CUE_* variable changes it.
	*w = worker{}
	cmd.Stderr = &w.stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	w.cmd, w.in, w.out = cmd, gob.NewEncoder(stdin), gob.NewDecoder(stdout)
	return nil
}

// stop ends the child, and returns its exit code.
func (w *worker) stop() int {
	cmd := w.cmd
	if cmd == nil {
		return 0
	}
	w.cmd = nil
	_ = cmd.Process.Kill() // It may have ended already.
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode()
}

// do returns the replies in order. With a stoppedError, the task after the last
// reply is the one that ended the child.
func (w *worker) do(ctx context.Context, lib *library, tasks []task) ([]reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if w.cmd == nil {
		if err := w.start(); err != nil {
			return nil, fmt.Errorf("starting the CUE evaluator: %w", err)
		}
	}
	process := w.cmd.Process
	kill := func() { _ = process.Kill() }
	defer context.AfterFunc(ctx, kill)()
	// The child keeps its own time; this is for one that cannot.
	limit := timeLimit(ctx)
	backstop := time.AfterFunc(limit+evalTime, kill)
	defer backstop.Stop()

	req := request{Tasks: tasks, Time: limit}
	if lib != nil && !w.hasLib {
		req.Lib, w.hasLib = lib, true
	}
	replies := make([]reply, 0, len(tasks))
	err := w.in.Encode(req)
	for err == nil && len(replies) < len(tasks) {
		var r reply
		if err = w.out.Decode(&r); err == nil {
			replies = append(replies, r)
			backstop.Reset(limit + evalTime)
		}
	}
	if err == nil && ctx.Err() == nil {
		return replies, nil
	}
	switch code := w.stop(); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case code == exitTime:
		return replies, stoppedError("took longer than the limit of " + FormatDuration(limit) + " to evaluate")
	case code == exitMemory || strings.Contains(string(w.stderr), "out of memory") || strings.Contains(string(w.stderr), "stack exceeds"):
		return replies, stoppedError(fmt.Sprintf("needed more than the limit of %d MiB of memory to evaluate", evalMemory>>20))
	}
	return replies, stoppedError("made the CUE evaluator stop")
}

// timeLimitKey lets a test shorten the limit.
type timeLimitKey struct{}

func timeLimit(ctx context.Context) time.Duration {
	if limit, ok := ctx.Value(timeLimitKey{}).(time.Duration); ok {
		return min(limit, evalTime)
	}
	return evalTime
}

// outcomes evaluates the sources. lib is called only if one may import from it.
func (w *worker) outcomes(ctx context.Context, sources []*source, lib func() (*library, error)) ([]*outcome, error) {
	outcomes := make([]*outcome, len(sources))
	var tasks []task
	var places []int
	for i, s := range sources {
		if s.size() <= maxParsedHere {
			outcomes[i], _ = s.settle()
		}
		if outcomes[i] == nil {
			tasks, places = append(tasks, task{Source: s}), append(places, i)
		}
	}
	for len(tasks) > 0 {
		l, err := lib()
		if err != nil {
			return nil, err
		}
		replies, err := w.do(ctx, l, tasks)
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
