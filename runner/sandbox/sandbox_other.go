//go:build !linux

package sandbox

import (
	"context"
	"fmt"
	"runtime"
)

// A Sandbox runs programs. This system has none.
type Sandbox struct{}

// Main does nothing on this system.
func Main() {}

// Start always fails on this system.
func Start(Options) (*Sandbox, error) {
	instead := "a Linux virtual machine"
	switch runtime.GOOS {
	case "darwin":
		instead += " (such as Lima)"
	case "windows":
		instead = "WSL 2"
	}
	return nil, fmt.Errorf("%w: it needs Linux, and this is %s\nhint: run this command in %s, or in CI; commands that execute no job work here",
		ErrUnavailable, runtime.GOOS, instead)
}

// Run always fails on this system.
func (*Sandbox) Run(context.Context, Spec) (Result, error) { return Result{}, ErrUnavailable }

// Close does nothing on this system.
func (*Sandbox) Close() {}
