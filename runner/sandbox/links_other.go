//go:build !unix

package sandbox

import "io/fs"

// Only the demo's own jobs run on these systems, whose file information has no link count.
func hardLinked(fs.FileInfo) bool { return false }
