// Package plain runs a program with no confinement at all. It is for the demo's
// own embedded jobs, where the sandbox cannot start; nothing else may import it.
package plain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/sluice-ci/sluice/runner/sandbox"
)

// An Executor runs programs as ordinary processes in throwaway directories.
type Executor struct{}

// Run is the sandbox's Run, except that the program can reach whatever its user
// can, under no limit of memory or processes. Its connections go unseen, so every
// allowed destination counts as reached. The name "sluice" means the running binary.
func (Executor) Run(ctx context.Context, spec sandbox.Spec) (sandbox.Result, error) {
	self, err := os.Executable()
	if err != nil {
		return sandbox.Result{}, err
	}
	dir, err := os.MkdirTemp("", "sluice-job-")
	if err != nil {
		return sandbox.Result{}, err
	}
	defer os.RemoveAll(dir)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return sandbox.Result{}, err
	}
	defer root.Close()
	w, err := sandbox.NewWorkspace(spec, dir)
	if err != nil {
		return sandbox.Result{}, err
	}
	if err := errors.Join(w.Stage(root), context.Cause(ctx)); err != nil {
		return sandbox.Result{}, err
	}

	ctx, cancel := w.WithTimeout(ctx)
	defer cancel()
	program := spec.Argv[0]
	if program == "sluice" {
		program = self
	}
	cmd := exec.CommandContext(ctx, program, spec.Argv[1:]...)
	cmd.Dir = w.Dir()
	cmd.Env = w.Environ(filepath.Dir(self) + string(os.PathListSeparator) + os.Getenv("PATH"))
	cmd.Stdout, cmd.Stderr = w.Log(), w.Log()
	cmd.WaitDelay = time.Second
	err = cmd.Run()

	var fault string
	switch state := cmd.ProcessState; {
	case err != nil && ctx.Err() != nil:
		fault = context.Cause(ctx).Error()
	case state == nil:
		fault = fmt.Sprintf("could not be executed: %v", err)
	case !state.Exited():
		fault = "died of a " + state.String()
	}
	result := w.Finish(root, cmd.ProcessState.ExitCode(), fault)
	if cmd.ProcessState != nil {
		for _, to := range spec.Allow {
			result.Reached = append(result.Reached, sandbox.Traffic{Address: to.Address})
		}
	}
	return result, nil
}
