package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	helperName = "sluice-sandbox"
	// channelFD leads to the runner, in the helper and in a job's first process.
	channelFD = 3
)

var mainCalled atomic.Bool

// Main takes over the process if Start made it, and otherwise returns. It must
// come first in main, and in TestMain.
func Main() {
	mainCalled.Store(true)
	if len(os.Args) != 1 || os.Args[0] != helperName || os.Getpid() != 1 {
		return
	}
	h, err := newHelper()
	answer(channelFD, err)
	if err != nil {
		os.Exit(1)
	}
	for range min(runtime.NumCPU(), 4) - 1 {
		go h.serve()
	}
	h.serve()
}

// The helper lives for one run, in the root that all jobs share, and forks each
// job from there. Starting this binary anew would cost ten times as much.
type helper struct {
	network    int           // its own network namespace
	toolsInTmp []fs.DirEntry // which each job's private /tmp must show too
}

func newHelper() (*helper, error) {
	var v view
	if err := json.NewDecoder(os.Stdin).Decode(&v); err != nil {
		return nil, err
	}
	unix.Umask(0o022)
	if err := enterRoot(v); err != nil {
		return nil, err
	}
	// Jobs get this as their standard input.
	null, err := unix.Open(os.DevNull, unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	h := &helper{}
	var tmpErr error
	h.toolsInTmp, tmpErr = os.ReadDir("/tmp")
	h.network, err = unix.Open("/proc/self/ns/net", unix.O_RDONLY, 0)
	if err := errors.Join(err, tmpErr, unix.Dup3(null, 0, 0), unix.Sethostname([]byte(hostname))); err != nil {
		return nil, err
	}
	// A handler is reset for jobs, whereas a signal that our parent ignored would stay ignored.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT)
	// The kernel then reaps each job's first process.
	signal.Ignore(unix.SIGCHLD)
	return h, restrictSyscalls()
}

// serve answers requests until the runner is gone, however it went.
func (h *helper) serve() {
	runtime.LockOSThread()
	oob := make([]byte, unix.CmsgSpace(3*4))
	for {
		n, oobSize, _, _, err := unix.Recvmsg(channelFD, make([]byte, 1), oob, 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			os.Exit(0)
		}
		fds := parseRights(oob[:oobSize])
		if len(fds) != 3 {
			closeAll(fds...)
			continue
		}
		body := os.NewFile(uintptr(fds[0]), "request")
		if err := h.handle(body, fds[1], fds[2]); err != nil {
			answer(fds[1], err)
		}
		body.Close()
		closeAll(fds[1:]...)
	}
}

func (h *helper) handle(body *os.File, channel, fd int) error {
	var r request
	if err := json.NewDecoder(io.NewSectionReader(body, 0, math.MaxInt64)).Decode(&r); err != nil {
		return err
	}
	if r.Job != nil {
		return newScript(r.Job, h.toolsInTmp, channel, fd).start()
	}
	if err := unix.Setns(fd, unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("entering the job's network: %w", err)
	}
	socket, err := unix.Socket(r.Socket[0], r.Socket[1], r.Socket[2])
	if err == nil {
		answer(channel, nil, socket)
		unix.Close(socket)
	}
	return errors.Join(err, unix.Setns(h.network, unix.CLONE_NEWNET))
}
