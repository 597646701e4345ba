package sandbox

import (
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	sigsetSize = 8
	// exitNotExecuted is what shells report for a program that they cannot find.
	exitNotExecuted = 127
)

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, pidfd, _, _, exitSignal, stack, stackSize, _ uint64
}

// A process is a job's first process or its program's, before it runs. It has one
// thread and no Go runtime, so enter and all that it calls may not allocate, grow
// the stack, store a pointer or take a signal.
type process struct {
	args    cloneArgs
	enter   func(*process) // called indirectly, since the linker allows nosplit code no recursion
	script  *script
	program *process // nil in the program's own
	pidfd   int32
	notice  notice
	stack   [2048]byte
}

func newProcess(s *script, flags uint64, program *process) *process {
	const argumentRoom = 64
	p := &process{enter: enter, script: s, program: program}
	p.args = cloneArgs{
		flags:      flags | unix.CLONE_VM,
		pidfd:      uint64(pin(s, &p.pidfd)),
		exitSignal: uint64(unix.SIGCHLD),
		stack:      uint64(pin(s, &p.stack)),
		stackSize:  uint64(len(p.stack) - argumentRoom),
	}
	return p
}

// start puts the job's first process into the calling thread's network, and other
// namespaces of its own. The caller must keep the result until it has ended.
func (s *script) start() (*process, error) {
	const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	first := newProcess(s, namespaces|unix.CLONE_CLEAR_SIGHAND|unix.CLONE_PIDFD, newProcess(s, unix.CLONE_VFORK, nil))
	var all, old unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &old); err != nil {
		return nil, err
	}
	pid := clone(first)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil) // it has just worked
	if pid < 0 {
		return nil, fmt.Errorf("creating the job's namespaces: %w", unix.Errno(-pid))
	}
	return first, nil
}

// release reports whether the whole job has ended, and if so lets go of it.
func (p *process) release() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: p.pidfd, Events: unix.POLLIN}}, 0)
	if n == 1 {
		unix.Close(int(p.pidfd))
	}
	return n == 1
}

//go:nosplit
//go:norace
func enter(p *process) {
	if p.program != nil {
		runInit(p)
	}
	perform(p.script.calls[p.script.staged:], &p.notice, noticeNotExecuted)
	cause := unix.ENOENT
	for i := range p.script.exec {
		if errno := p.script.exec[i].make(); errno != unix.ENOENT && errno != unix.ENOTDIR {
			cause = errno
		}
	}
	notify(&p.notice, noticeNotExecuted, int32(cause))
}

// runInit confines the first process, waits for the runner's word, starts the
// program and stays as its init. It never returns.
//
//go:nosplit
//go:norace
//go:nocheckptr
func runInit(p *process) {
	n := &p.notice
	perform(p.script.calls[:p.script.staged], n, noticeFailed)
	got, _, errno := syscall.RawSyscall6(unix.SYS_READ, channelFD, uintptr(unsafe.Pointer(&n.left)), 1, 0, 0, 0)
	if errno != 0 || got != 1 {
		exit()
	}
	pid := clone(p.program)
	if pid < 0 {
		notify(n, noticeNotExecuted, int32(-pid))
	}

	_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE_RANGE, 1, 2, 0, 0, 0, 0)
	for reaped := uintptr(0); reaped != uintptr(pid); {
		if reaped, _, errno = syscall.RawSyscall6(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&n.value)), unix.WALL, 0, 0, 0); errno != 0 {
			exit()
		}
	}
	// Ending the rest here spares the runner the wait for the namespaces to be torn down.
	for n.left = 0; ; n.left++ {
		_, _, _ = syscall.RawSyscall6(unix.SYS_KILL, ^uintptr(0), uintptr(unix.SIGKILL), 0, 0, 0, 0)
		if _, _, errno = syscall.RawSyscall6(unix.SYS_WAIT4, ^uintptr(0), 0, unix.WALL, 0, 0, 0); errno != 0 {
			notify(n, noticeEnded, n.value)
		}
	}
}

//go:nosplit
//go:norace
func (c *call) make() syscall.Errno {
	_, _, errno := syscall.RawSyscall6(c.trap, c.args[0], c.args[1], c.args[2], c.args[3], c.args[4], c.args[5])
	return errno
}

// perform makes the calls, or reports the first that fails and exits.
//
//go:nosplit
//go:norace
func perform(calls []call, n *notice, failure int32) {
	for i := range calls {
		c := &calls[i]
		if errno := c.make(); errno != 0 && errno != c.tolerated {
			for j := 0; j < len(c.what) && j < len(n.text); j++ {
				n.text[j] = c.what[j]
			}
			notify(n, failure, int32(errno))
		}
	}
}

// notify sends the process's last notice and exits.
//
//go:nosplit
//go:norace
//go:nocheckptr
func notify(n *notice, kind, value int32) {
	n.kind, n.value = kind, value
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, channelFD, uintptr(unsafe.Pointer(n)), unsafe.Sizeof(*n), 0, 0, 0)
	exit()
}

//go:nosplit
//go:norace
func exit() {
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, exitNotExecuted, 0, 0, 0, 0, 0)
	}
}
