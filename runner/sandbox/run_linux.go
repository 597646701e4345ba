package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// A job is a confined first process, which starts its program when told to.
type job struct {
	channel *net.UnixConn
	log     *os.File
	files   int // its workspace
	proc    int // its /proc
	process int // a pidfd
}

// Run runs a program to its end. An error means that it never started. Cancelling
// ctx kills it, and the cause becomes the result's Fault. Run is safe for concurrent use.
func (s *Sandbox) Run(ctx context.Context, spec Spec) (Result, error) {
	w, err := NewWorkspace(spec, workspaceDir)
	if err != nil {
		return Result{}, err
	}
	rules, err := parseRules(spec.Allow, len(spec.Secrets) > 0)
	if err != nil {
		return Result{}, err
	}
	j, err := s.prepare(w)
	if err != nil {
		return Result{}, fmt.Errorf("preparing the sandbox: %w", err)
	}
	defer j.close()
	root, err := os.OpenRoot(fdPath(j.files))
	if err != nil {
		return Result{}, err
	}
	defer root.Close()
	if err := s.asJobUser(func() error { return w.stageFiles(root) }); err != nil {
		if errors.Is(err, unix.ENOSPC) {
			err = fmt.Errorf("the job's files do not fit in its memory limit of %s", size(w.spec.Limits.Memory))
		}
		return Result{}, err
	}

	limited, cancel := w.WithTimeout(ctx)
	defer cancel()
	var g *gateway
	if len(rules) > 0 || spec.Observe {
		if g, err = s.openGateway(limited, j, rules, w.secrets); err != nil {
			return Result{}, fmt.Errorf("preparing the job's network: %w", err)
		}
		defer g.close()
	}
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	if _, err := j.channel.Write([]byte{0}); err != nil {
		return Result{}, fmt.Errorf("%w: %w", errHelperGone, err)
	}

	var logging sync.WaitGroup
	// Hiding WriteTo keeps io.CopyBuffer from making a larger buffer of its own.
	logging.Go(func() { _, _ = io.CopyBuffer(w.Log(), struct{ io.Reader }{j.log}, make([]byte, 8<<10)) })
	exitCode, fault := j.supervise(limited, w.spec)
	if fault == "" && g != nil && limited.Err() != nil {
		fault = context.Cause(limited).Error() // Its connections were cut, and it ended before the kill.
	}
	logging.Wait()
	result := w.Finish(root, exitCode, fault)
	if g != nil {
		result.Reached, result.Refused = g.finish()
	}
	return result, nil
}

func (s *Sandbox) prepare(w *Workspace) (*job, error) {
	env := w.Environ(s.path)
	l := &launch{
		Argv:       asBytes(w.spec.Argv),
		Env:        asBytes(env),
		Candidates: asBytes(candidates(w.spec.Argv[0], env)),
		Dir:        []byte(w.Dir()),
		Limits:     w.spec.Limits,
		Granted:    len(w.spec.Allow)+len(w.spec.Secrets) > 0 || w.spec.Observe,
	}
	// A program that opens /dev/stdout must own the pipe.
	var pipe [2]int
	if err := s.asJobUser(func() error { return unix.Pipe2(pipe[:], unix.O_CLOEXEC) }); err != nil {
		return nil, err
	}
	defer unix.Close(pipe[1])
	if err := unix.SetNonblock(pipe[0], true); err != nil {
		unix.Close(pipe[0])
		return nil, err
	}
	log := os.NewFile(uintptr(pipe[0]), "log")
	channel, fds, err := s.ask(request{Job: l}, pipe[1])
	if err != nil {
		log.Close()
		return nil, err
	}
	return &job{channel, log, fds[0], fds[1], fds[2]}, nil
}

// candidates lists the files that a program's name may mean.
func candidates(name string, env []string) []string {
	if strings.Contains(name, "/") {
		return []string{name}
	}
	var files []string
	for _, variable := range env {
		if dirs, ok := strings.CutPrefix(variable, "PATH="); ok {
			for dir := range strings.SplitSeq(dirs, ":") {
				files = append(files, path.Join(dir, name))
			}
		}
	}
	return files
}

func asBytes(values []string) [][]byte {
	list := make([][]byte, len(values))
	for i, value := range values {
		list[i] = []byte(value)
	}
	return list
}

// asJobUser calls create on a thread whose new files belong to the job.
func (s *Sandbox) asJobUser(create func() error) error {
	if !s.asNobody {
		return create()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Neither call reports failure; creating a file in the workspace then does.
	gid, _ := unix.SetfsgidRetGid(nobody)
	uid, _ := unix.SetfsuidRetUid(nobody)
	defer func() { _, _ = unix.Setfsuid(uid), unix.Setfsgid(gid) }()
	return create()
}

// close lets go of the job. A first process that still waits for the word then exits.
func (j *job) close() {
	j.channel.Close()
	j.log.Close()
	closeAll(j.files, j.proc, j.process)
}
