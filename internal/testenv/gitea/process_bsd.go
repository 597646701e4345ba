//go:build unix && !linux

package gitea

import "syscall"

// dieWithParent has no means here: only Stop ends the server.
func dieWithParent(*syscall.SysProcAttr) {}
