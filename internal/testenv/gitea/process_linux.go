package gitea

import "syscall"

// dieWithParent covers a test binary that panics or times out before Stop.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
