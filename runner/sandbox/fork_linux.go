package sandbox

import (
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// After the fork there is one thread and no runtime. The code below it may not
// allocate, grow its stack, store a pointer or take a signal.

const (
	sigsetSize = 8
	// exitNotExecuted is what shells report for a program that they cannot find.
	exitNotExecuted = 127
)

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, _, _, _, exitSignal, _, _, _ uint64
}

// start forks the job's first process into namespaces of its own. The calling
// goroutine must be locked to its thread.
func (s *script) start() error {
	var all, old unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &old); err != nil {
		return err
	}
	errno := s.fork(&cloneArgs{
		flags:      unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET | unix.CLONE_CLEAR_SIGHAND,
		exitSignal: uint64(unix.SIGCHLD),
	}, new(notice))
	runtime.KeepAlive(s)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil) // it has just worked
	if errno != 0 {
		return fmt.Errorf("creating the job's namespaces: %w", errno)
	}
	return nil
}

// fork returns only in the helper. Its child confines itself, waits for the
// runner's word, starts the program, and stays as its init process.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (s *script) fork(args *cloneArgs, n *notice) syscall.Errno {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE3, uintptr(unsafe.Pointer(args)), unsafe.Sizeof(*args), 0, 0, 0, 0)
	if errno != 0 || pid != 0 {
		return errno
	}
	perform(s.calls[:s.staged], n, noticeFailed)
	if got, _, _ := syscall.RawSyscall6(unix.SYS_READ, channelFD, uintptr(unsafe.Pointer(&n.left)), 1, 0, 0, 0); got != 1 {
		exit()
	}

	pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 {
		notify(n, noticeNotExecuted, int32(errno))
	}
	if pid == 0 {
		perform(s.calls[s.staged:], n, noticeNotExecuted)
		cause := unix.ENOENT
		for i := range s.exec {
			if errno := s.exec[i].make(); errno != unix.ENOENT && errno != unix.ENOTDIR {
				cause = errno
			}
		}
		notify(n, noticeNotExecuted, int32(cause))
	}

	_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE_RANGE, 1, 2, 0, 0, 0, 0)
	status := int32(unix.SIGKILL)
	for reaped := uintptr(0); reaped != pid; {
		if reaped, _, errno = syscall.RawSyscall6(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&status)), unix.WALL, 0, 0, 0); errno != 0 {
			exit()
		}
	}
	// Ending the rest here spares the runner the wait for the namespaces to be torn down.
	for n.left = 0; ; n.left++ {
		_, _, _ = syscall.RawSyscall6(unix.SYS_KILL, ^uintptr(0), uintptr(unix.SIGKILL), 0, 0, 0, 0)
		if _, _, errno = syscall.RawSyscall6(unix.SYS_WAIT4, ^uintptr(0), 0, unix.WALL, 0, 0, 0); errno != 0 {
			notify(n, noticeEnded, status)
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
