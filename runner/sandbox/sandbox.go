package sandbox

import "errors"

// ErrUnavailable means that this machine cannot confine a program, so none runs.
// The error that wraps it gives the remedy.
var ErrUnavailable = errors.New("the sandbox cannot start")

// Options says what of the host every program sees, beyond the system's programs.
type Options struct {
	// Path is the runner's PATH. Its directories and their toolchains are visible.
	Path string
	// ToolPaths are further files and directories to show, read-only.
	ToolPaths []string
	// Hidden directories are never visible, even on Path or within a system
	// directory, except for a toolchain or one of ToolPaths that lies inside them.
	Hidden []string
}
