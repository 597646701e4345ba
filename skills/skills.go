// Package skills holds the agent skills that answer handoffs. The template for
// writing one lies outside what is embedded, so that nothing can install it.
package skills

import (
	"embed"
	"io/fs"
)

//go:embed installed
var files embed.FS

// Installable returns the skills, each as <name>/SKILL.md.
func Installable() fs.FS {
	sub, _ := fs.Sub(files, "installed") // It fails only on a malformed path.
	return sub
}
