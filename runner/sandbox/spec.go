// Package sandbox runs one program at a time per call, with no reach beyond the
// files, secrets and destinations that it is given.
package sandbox

import (
	"io"
	"time"
)

// A File is a file given to a program, or left by it.
type File struct {
	Data       []byte
	Executable bool
	// Link is the target of a symbolic link that the program left. It is never followed.
	Link string
	// Refused says why what the program left was not read: a device, a pipe, a
	// hard link, too large, or holding a secret.
	Refused string
}

// Files maps slash-separated relative paths to files.
type Files map[string]File

// A Spec is everything that a program gets.
type Spec struct {
	Argv []string
	// Work is its private copy of the repository's files, and Dir the directory
	// within it where the program starts.
	Work Files
	Dir  string
	// In fills SLUICE_IN, read-only. Out is what SLUICE_OUT holds at the start.
	In, Out Files
	// Env adds to PATH, HOME, TMPDIR, LANG, SLUICE_IN, SLUICE_OUT and SLUICE_RESULT.
	Env map[string]string
	// Secrets are variables too, and are masked in everything that comes back.
	Secrets map[string]string
	// Allow is all that it can reach.
	Allow []Destination
	// Observe lists refusals even where nothing is allowed, at the cost of a gateway.
	Observe bool
	Timeout time.Duration
	Limits  Limits
	// Log receives its output in whole lines: masked, and free of terminal
	// escapes and workflow commands. It may be nil.
	Log io.Writer
	// Collect selects the paths of Work to read back. It may be nil.
	Collect func(path string) bool
}

// A Destination is a host:port pattern from an effect.
type Destination struct {
	Address string
	// Internal lets an exactly named host resolve to a private address.
	Internal bool
	// StandIn is a loopback address that gets the connections instead.
	StandIn string
}

// Limits bounds one program. Sizes are in bytes.
type Limits struct {
	Memory    int64
	Processes int
	Output    int64
	Log       int64
}

// A Result is what a program did. Nothing that it started is still running.
type Result struct {
	ExitCode int
	// Fault says why it did not end on its own: it timed out, was stopped, passed
	// a limit, died of a signal or could not be executed.
	Fault string
	// Report is what it wrote to SLUICE_RESULT, not yet masked, or nil.
	Report *File
	// Out is what it left in SLUICE_OUT, and Work the collected part of its copy.
	Out, Work Files
	// OutDir is the value that SLUICE_OUT had.
	OutDir string
	// LogTail is the end of its masked log.
	LogTail string
	// Reached and Refused are sorted by address. Reached is empty only if no
	// connection to the outside was opened.
	Reached []Traffic
	Refused []Refusal
}

// Traffic sums the connections to one host:port.
type Traffic struct {
	Address     string
	Connections int
	Sent        int64
	Received    int64
}

// A Refusal is a destination that the program asked for in vain.
type Refusal struct {
	Address string
	Hint    string
}
