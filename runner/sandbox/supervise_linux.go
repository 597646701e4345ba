package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-ci/sluice/internal/text"
)

const (
	measureEvery = 50 * time.Millisecond
	// exitKilled follows the shells: 128 and the signal's number.
	exitKilled = 128 + int(unix.SIGKILL)
)

// supervise returns once the program and all that it started are gone.
func (j *job) supervise(ctx context.Context, spec Spec) (exitCode int, fault string) {
	var stopped error
	var watching sync.WaitGroup
	ended := make(chan struct{})
	watching.Go(func() {
		if stopped = j.watch(ctx, ended, spec.Limits); stopped != nil {
			j.kill()
		}
	})
	n, _, err := receive(j.channel, noticeEnded)
	close(ended)
	watching.Wait()
	if err != nil {
		j.kill()
	}

	status := unix.WaitStatus(n.value)
	switch {
	case n.kind == noticeNotExecuted:
		return exitNotExecuted, notExecuted(spec, n)
	case err != nil && stopped != nil:
		return exitKilled, stopped.Error()
	case err != nil:
		return exitKilled, "was stopped: " + err.Error()
	case status.Signaled():
		exitCode = 128 + int(status.Signal())
		fault = fmt.Sprintf("died of %s (%s)", unix.SignalName(status.Signal()), status.Signal())
	default:
		exitCode = status.ExitStatus()
	}
	// A program that was refused a process or space may have ended between two measurements.
	if err := exceeded(spec.Limits, int(n.left)+1, j.fileBytes()); err != nil {
		fault = err.Error()
	}
	return exitCode, fault
}

// kill ends the first process. The kernel reports that only when the others are gone.
func (j *job) kill() {
	_ = unix.PidfdSendSignal(j.process, unix.SIGKILL, nil, 0) // it may have ended already
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(j.process), Events: unix.POLLIN}}, -1); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// watch returns why the job must be stopped, or nil once it has ended. Measuring
// needs no cgroup, and unlike a limit on address space it lets Node and Go
// reserve what they never use.
func (j *job) watch(ctx context.Context, ended <-chan struct{}, limits Limits) error {
	tick := time.NewTicker(measureEvery)
	defer tick.Stop()
	for {
		select {
		case <-ended:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick.C:
			if err := j.measure(limits); err != nil {
				return err
			}
		}
	}
}

func (j *job) measure(limits Limits) error {
	proc := os.DirFS(fdPath(j.proc))
	entries, err := fs.ReadDir(proc, ".")
	if err != nil {
		return fmt.Errorf("was stopped, since its memory cannot be measured: %w", err)
	}
	resident := map[string]int64{}
	var tasks, memory int64
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid > 1 {
			status, _ := fs.ReadFile(proc, entry.Name()+"/status")
			tasks += sum(status, "Threads")
			resident[entry.Name()] = sum(status, "RssAnon", "RssShmem", "VmSwap") << 10
			memory += resident[entry.Name()]
		}
	}
	files := j.fileBytes()
	if memory+files >= limits.Memory {
		// That counted the pages that forks share once for each. This is exact, and slower.
		for pid, counted := range resident {
			if rollup, err := fs.ReadFile(proc, pid+"/smaps_rollup"); !errors.Is(err, fs.ErrPermission) {
				memory += sum(rollup, "Pss_Anon", "Pss_Shmem", "SwapPss")<<10 - counted
			}
		}
	}
	return exceeded(limits, int(tasks), memory+files)
}

func exceeded(limits Limits, tasks int, memory int64) error {
	switch {
	case tasks > limits.Processes:
		return fmt.Errorf("passed its limit of %d processes and threads", limits.Processes)
	case memory >= limits.Memory:
		return fmt.Errorf("passed its memory limit of %s, in which its files count too", size(limits.Memory))
	}
	return nil
}

func (j *job) fileBytes() int64 {
	var stat unix.Statfs_t
	_ = unix.Fstatfs(j.files, &stat) // the file system's size bounds it anyway
	return int64(stat.Blocks-stat.Bfree) * stat.Bsize
}

// sum adds up the named fields of a file in /proc.
func sum(data []byte, names ...string) (total int64) {
	for line := range strings.Lines(string(data)) {
		if name, value, _ := strings.Cut(line, ":"); slices.Contains(names, name) {
			n, _ := strconv.ParseInt(strings.Trim(value, " \tkB\n"), 10, 64)
			total += n
		}
	}
	return total
}

func notExecuted(spec Spec, n notice) string {
	program, errno := spec.Argv[0], unix.Errno(n.value)
	_, beside := spec.Work[path.Join(spec.Dir, program)]
	_, fromRoot := spec.Work[path.Clean(program)]
	cause := errno.Error()
	switch {
	case n.text[0] != 0:
		cause = n.err().Error()
	case errno == unix.ENOENT && !beside && strings.Contains(program, " "):
		cause = `run is not passed through a shell; make each word an item of its own, as in ["sh", "job.sh"]`
	case errno == unix.ENOENT && !beside && fromRoot:
		cause = "a job starts in its own directory, not at the repository's root; give the path from there"
	case errno == unix.ENOENT && beside && !strings.Contains(program, "/"):
		cause = "a bare name is looked up on PATH; put ./ before it, or its interpreter first in run"
	case errno == unix.ENOENT && !strings.Contains(program, "/"):
		cause = "it is not on the sandbox's PATH; install it, or add its directory to PATH and to the policy's toolPaths"
	case errno == unix.ENOENT:
		cause = "it is missing, or the interpreter on its #! line is (as when that line ends in CRLF)"
	case errno == unix.EACCES:
		cause = "it is not executable; chmod +x it, or put its interpreter first in run"
	case errno == unix.ENOEXEC:
		cause = "it does not begin with a #! line"
	case errno == unix.E2BIG:
		cause = "an argument or variable is larger than the system allows"
	}
	return fmt.Sprintf("could not execute %q: %s", text.Clip(program, 200), cause)
}
