//go:build !purego

package sandbox

// clone starts enter(p) in a new process, and returns its id or a negated errno.
// The process shares the helper's memory, as posix_spawn's does: copying the page
// tables twice would take as long as all the rest of a job's start.
func clone(p *process) int
