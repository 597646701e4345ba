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
	h.toolsInTmp, err = os.ReadDir("/tmp")
	if err := errors.Join(err, unix.Dup3(null, 0, 0), unix.Sethostname([]byte(hostname))); err != nil {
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
	w := &worker{helper: h}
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
		if err := w.handle(body, fds[1], fds[2]); err != nil {
			answer(fds[1], err)
		}
		body.Close()
		closeAll(fds[1:]...)
	}
}

// A worker is one thread of the helper.
type worker struct {
	*helper
	running []started
	idle    []*network
}

type started struct {
	first   *process
	network *network // nil if it is not to be used again
}

func (w *worker) handle(body *os.File, channel, fd int) error {
	var r request
	if err := json.NewDecoder(io.NewSectionReader(body, 0, math.MaxInt64)).Decode(&r); err != nil {
		return err
	}
	if r.Job != nil {
		return w.start(r.Job, channel, fd)
	}
	if err := unix.Setns(fd, unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("entering the job's network: %w", err)
	}
	socket, err := unix.Socket(r.Socket[0], r.Socket[1], r.Socket[2])
	if err == nil {
		answer(channel, nil, socket)
		unix.Close(socket)
	}
	return err
}

func (w *worker) start(job *launch, channel, log int) error {
	w.running = slices.DeleteFunc(w.running, w.reclaim)
	n, err := w.enterNetwork(job.Granted)
	if err != nil {
		return err
	}
	first, err := newScript(job, w.toolsInTmp, channel, log).start()
	if err != nil || job.Granted {
		n.close()
		n = nil
	}
	if err == nil {
		w.running = append(w.running, started{first, n})
	}
	return err
}

// enterNetwork moves the thread into a network that no job is in.
func (w *worker) enterNetwork(fresh bool) (*network, error) {
	if fresh || len(w.idle) == 0 {
		return newNetwork()
	}
	n := w.idle[0]
	if err := unix.Setns(n.namespace, unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("entering a network namespace: %w", err)
	}
	w.idle = w.idle[1:]
	return n, nil
}

// reclaim reports whether a job has ended, and if so takes back what it had.
func (w *worker) reclaim(job started) bool {
	switch {
	case !job.first.release():
		return false
	case job.network == nil:
	case job.network.untouched():
		w.idle = append(w.idle, job.network)
	default:
		job.network.close()
	}
	return true
}
