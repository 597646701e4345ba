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

// A process is the parent's end of a child, which it starts when it has a task
// and again after a task has ended it.
type process struct {
	cmd    *exec.Cmd
	in     *gob.Encoder
	out    *gob.Decoder
	stderr firstBytes
	lib    *library // the one that the child holds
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

func (p *process) start() error {
	if !mainCalled.Load() {
		return errors.New("cue.Main was not called first in main or TestMain")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, childArg)
	cmd.Env = []string{} // No secret reaches it, and no CUE_* variable changes it.
	*p = process{}
	cmd.Stderr = &p.stderr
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
	p.cmd, p.in, p.out = cmd, gob.NewEncoder(stdin), gob.NewDecoder(stdout)
	return nil
}

// stop ends the child, and returns its exit code.
func (p *process) stop() int {
	cmd := p.cmd
	if cmd == nil {
		return 0
	}
	p.cmd = nil
	_ = cmd.Process.Kill() // It may have ended already.
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode()
}

// do returns the replies in order. With a stoppedError, the task after the last
// reply is the one that ended the child.
func (p *process) do(ctx context.Context, lib *library, tasks []task) ([]reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if p.cmd == nil {
		if err := p.start(); err != nil {
			return nil, fmt.Errorf("starting the CUE evaluator: %w", err)
		}
	}
	child := p.cmd.Process
	kill := func() { _ = child.Kill() }
	defer context.AfterFunc(ctx, kill)()
	// The child keeps its own time; this is for one that cannot.
	limit := timeLimit(ctx)
	backstop := time.AfterFunc(limit+evalTime, kill)
	defer backstop.Stop()

	req := request{Tasks: tasks, Time: limit}
	if lib != p.lib {
		req.Lib, p.lib = lib, lib
	}
	replies := make([]reply, 0, len(tasks))
	err := p.in.Encode(req)
	for err == nil && len(replies) < len(tasks) {
		var r reply
		if err = p.out.Decode(&r); err == nil {
			replies = append(replies, r)
			backstop.Reset(limit + evalTime)
		}
	}
	if err == nil && ctx.Err() == nil {
		return replies, nil
	}
	switch code := p.stop(); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case code == exitTime:
		return replies, stoppedError("took longer than the limit of " + FormatDuration(limit) + " to evaluate")
	case code == exitMemory || strings.Contains(string(p.stderr), "out of memory") || strings.Contains(string(p.stderr), "stack exceeds"):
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
