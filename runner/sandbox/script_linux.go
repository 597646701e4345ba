package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// workspaceDir is where a program sees its workspace.
	workspaceDir = "/sluice"
	// jobID is the user and group that a program sees itself as.
	jobID = 1000
	// The first free descriptor in a job's first process.
	freeFD = channelFD + 1

	cwdFD     = unix.AT_FDCWD & (1<<32 - 1)
	procFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
)

// A script is the system calls that confine one program, worked out in advance
// because a process cloned from a Go program can do nothing but make them.
type script struct {
	// The job's first process makes calls[:staged]. The program's own process makes
	// the rest, once the runner has staged the files.
	calls  []call
	staged int
	exec   []call // tried in turn
	pinned []unsafe.Pointer
}

type call struct {
	trap uintptr
	args [6]uintptr
	what string
	// tolerated is an error that does no harm.
	tolerated unix.Errno
}

func newScript(job *launch, toolsInTmp []fs.DirEntry, channel, log int) *script {
	s := &script{calls: make([]call, 0, 128)}
	s.do("keeping the channel", unix.SYS_DUP3, uintptr(channel), channelFD, unix.O_CLOEXEC)
	s.do("redirecting output", unix.SYS_DUP3, uintptr(log), 1)
	s.do("redirecting errors", unix.SYS_DUP3, uintptr(log), 2)
	s.do("closing other descriptors", unix.SYS_CLOSE_RANGE, freeFD, 1<<32-1)
	s.do("starting a session", unix.SYS_SETSID)
	s.do("restoring SIGCHLD", unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), pin(s, new([4]uint64)), 0, sigsetSize)

	s.mount("proc", "/proc", "proc", procFlags, "hidepid=ptraceable")
	s.write("/proc/self/uid_map", fmt.Sprintf("%d 0 1", jobID))
	s.write("/proc/self/setgroups", "deny")
	s.write("/proc/self/gid_map", fmt.Sprintf("%d 0 1", jobID))
	// A new user namespace would give the program capabilities again.
	s.write("/proc/sys/user/max_user_namespaces", "0")
	s.mount(os.DevNull, "/proc/keys", "", unix.MS_BIND, "").tolerated = unix.ENOENT
	s.mountWorkspace(job.Limits, toolsInTmp)
	for capability := range uintptr(unix.CAP_LAST_CAP + 4) {
		s.do("dropping capabilities", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability).tolerated = unix.EINVAL
	}
	s.handOver()
	s.staged = len(s.calls)

	in := path.Join(workspaceDir, inDir)
	s.mount(in, in, "", unix.MS_BIND, "")
	s.mount("", in, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "")
	// One process is ours, and one more lets the runner see that the limit was passed.
	s.limit(unix.RLIMIT_NPROC, uint64(job.Limits.Processes)+2)
	// At 1, unlike at 0, the kernel also pipes no core dump to the host's crash reporter.
	s.limit(unix.RLIMIT_CORE, 1)
	s.do("entering its directory", unix.SYS_CHDIR, s.text(string(job.Dir)))
	s.do("unblocking signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, pin(s, new(uint64)), 0, sigsetSize)
	argv, env := s.list(job.Argv), s.list(job.Env)
	for _, candidate := range job.Candidates {
		s.exec = append(s.exec, newCall("", unix.SYS_EXECVE, s.text(string(candidate)), argv, env))
	}
	return s
}

func (s *script) mountWorkspace(limits Limits, toolsInTmp []fs.DirEntry) {
	s.mount("tmpfs", workspaceDir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=755,size=%d,nr_inodes=%d", limits.Memory, 4*mostEntries))
	for _, dir := range []string{workDir, inDir, outDir, homeDir, tempDir, sharedDir} {
		s.mkdir(path.Join(workspaceDir, dir))
	}
	tmp := path.Join(workspaceDir, tempDir)
	for _, tool := range toolsInTmp {
		from, to := path.Join("/tmp", tool.Name()), path.Join(tmp, tool.Name())
		if target, err := os.Readlink(from); err == nil {
			s.do("linking "+to, unix.SYS_SYMLINKAT, s.text(target), cwdFD, s.text(to))
			continue
		}
		if tool.IsDir() {
			s.mkdir(to)
		} else {
			s.do("creating "+to, unix.SYS_MKNODAT, cwdFD, s.text(to), unix.S_IFREG|0o644)
		}
		s.mount(from, to, "", unix.MS_BIND|unix.MS_REC, "")
	}
	s.mount(tmp, "/tmp", "", unix.MS_BIND|unix.MS_REC, "")
}

// handOver sends the runner the workspace, /proc and the first process itself.
func (s *script) handOver() {
	const what = "handing the job to the runner"
	s.do(what, unix.SYS_OPENAT, cwdFD, s.text(workspaceDir), unix.O_DIRECTORY)
	s.do(what, unix.SYS_OPENAT, cwdFD, s.text("/proc"), unix.O_DIRECTORY)
	s.do(what, unix.SYS_PIDFD_OPEN, 1)
	body, rights := (&notice{kind: noticeReady}).bytes(), unix.UnixRights(freeFD, freeFD+1, freeFD+2)
	message := &unix.Msghdr{Iov: &unix.Iovec{Base: &body[0]}, Iovlen: 1, Control: &rights[0]}
	message.Iov.SetLen(len(body))
	message.SetControllen(len(rights))
	s.do(what, unix.SYS_SENDMSG, channelFD, pin(s, message), unix.MSG_NOSIGNAL)
	s.do(what, unix.SYS_CLOSE_RANGE, freeFD, 1<<32-1)
}

func newCall(what string, trap uintptr, args ...uintptr) call {
	c := call{trap: trap, what: what}
	copy(c.args[:], args)
	return c
}

func (s *script) do(what string, trap uintptr, args ...uintptr) *call {
	s.calls = append(s.calls, newCall(what, trap, args...))
	return &s.calls[len(s.calls)-1]
}

func (s *script) mount(source, target, kind string, flags uintptr, options string) *call {
	return s.do("mounting "+target, unix.SYS_MOUNT, s.text(source), s.text(target), s.text(kind), flags, s.text(options))
}

func (s *script) mkdir(dir string) {
	s.do("creating "+dir, unix.SYS_MKDIRAT, cwdFD, s.text(dir), 0o755)
}

func (s *script) write(file, content string) {
	what := "writing " + file
	s.do(what, unix.SYS_OPENAT, cwdFD, s.text(file), unix.O_WRONLY)
	s.do(what, unix.SYS_WRITE, freeFD, s.text(content), uintptr(len(content)))
	s.do(what, unix.SYS_CLOSE, freeFD)
}

func (s *script) limit(resource, value uint64) {
	c := s.do("setting limits", unix.SYS_PRLIMIT64, 0, uintptr(resource), pin(s, &unix.Rlimit{Cur: value, Max: value}))
	c.tolerated = unix.EPERM // the host's limit is lower still
}

// pin returns the address of a value that lives, on the heap, as long as the script.
func pin[T any](s *script, value *T) uintptr {
	s.pinned = append(s.pinned, unsafe.Pointer(value))
	return uintptr(unsafe.Pointer(value))
}

func (s *script) text(value string) uintptr { return pin(s, &append([]byte(value), 0)[0]) }

func (s *script) list(values [][]byte) uintptr {
	list := make([]uintptr, len(values)+1)
	for i, value := range values {
		list[i] = s.text(string(value))
	}
	return pin(s, &list[0])
}
