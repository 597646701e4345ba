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
	"slices"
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

// The helper lives for one run, in the root that all jobs share, and starts each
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
	// If the host runs out of memory, jobs go before the runner does.
	if err := os.WriteFile("/proc/self/oom_score_adj", []byte("500"), 0); err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	// A job's first process has the helper's memory. Its capabilities keep the program out, and so does this.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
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
	var running []*process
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
		var r request
		body, channel := os.NewFile(uintptr(fds[0]), "request"), fds[1]
		err = json.NewDecoder(io.NewSectionReader(body, 0, math.MaxInt64)).Decode(&r)
		if err == nil && r.Job == nil {
			err = h.sendSocket(r, channel, fds[2])
		} else if err == nil {
			var first *process
			if first, err = newScript(r.Job, h.toolsInTmp, channel, fds[2]).start(); err == nil {
				running = append(running, first)
			}
		}
		if err != nil {
			answer(channel, err)
		}
		body.Close()
		closeAll(fds[1:]...)
		running = slices.DeleteFunc(running, (*process).release)
	}
}

func (h *helper) sendSocket(r request, channel, pidfd int) error {
	if err := unix.Setns(pidfd, unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("entering the job's network: %w", err)
	}
	socket, err := unix.Socket(r.Socket[0], r.Socket[1], r.Socket[2])
	if err == nil {
		answer(channel, nil, socket)
		unix.Close(socket)
	}
	return errors.Join(err, unix.Setns(h.network, unix.CLONE_NEWNET))
}
