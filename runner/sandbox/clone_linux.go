//go:build !amd64 || purego

package sandbox

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// clone starts enter(p) in a new process, and returns its id or a negated errno.
// Go code cannot change stacks, so this one copies the helper's memory instead of sharing it.
//
//go:nosplit
//go:norace
//go:nocheckptr
func clone(p *process) int {
	p.args.flags &^= unix.CLONE_VM
	p.args.stack, p.args.stackSize = 0, 0
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE3, uintptr(unsafe.Pointer(&p.args)), unsafe.Sizeof(p.args), 0, 0, 0, 0)
	if errno != 0 {
		return -int(errno)
	}
	if pid == 0 {
		p.enter(p)
	}
	return int(pid)
}
