package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// nobody is whom jobs run as on the host when the runner is root. Root's files
// and the kernel's settings ask only for its user id, not for a capability.
const nobody = 65534

// A Sandbox runs programs, each confined on its own.
type Sandbox struct {
	helper   *exec.Cmd
	control  *net.UnixConn
	path     string
	asNobody bool
	resolver *net.Resolver // nil for the host's
	closed   sync.Once
}

// Start prepares what all programs of a run share, and proves that one can be confined.
func Start(options Options) (*Sandbox, error) {
	if !mainCalled.Load() {
		return nil, errors.New("sandbox.Main must be called first in main")
	}
	v, err := newView(options)
	if err != nil {
		return nil, err
	}
	s := &Sandbox{path: v.Path, asNobody: os.Geteuid() == 0}
	err = s.startHelper(v)
	if err != nil && s.asNobody && !realRoot() {
		// The root of a user namespace may have no second user, and needs none.
		s.asNobody = false
		err = s.startHelper(v)
	}
	if err != nil {
		return nil, unavailable(err, os.ReadFile)
	}
	if err := s.probe(); err != nil {
		s.Close()
		return nil, unavailable(err, os.ReadFile)
	}
	return s, nil
}

// Close kills every program that is still running.
func (s *Sandbox) Close() {
	s.closed.Do(func() {
		s.control.Close()
		stop(s.helper)
	})
}

func stop(helper *exec.Cmd) {
	_ = helper.Process.Kill()
	_ = helper.Wait()
}

func realRoot() bool {
	var stat unix.Stat_t
	return unix.Stat("/proc/sys", &stat) != nil || stat.Uid == 0
}

func (s *Sandbox) startHelper(v view) error {
	config, err := json.Marshal(v)
	if err != nil {
		return err
	}
	control, theirs, err := socketPair()
	if err != nil {
		return err
	}
	helper := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{helperName},
		Env:         []string{},
		Stdin:       bytes.NewReader(config),
		Stderr:      os.Stderr,
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: helperAttributes(s.asNobody),
	}
	err = helper.Start()
	theirs.Close()
	if err != nil {
		control.Close()
		return fmt.Errorf("creating namespaces: %w", reason(err))
	}
	if _, _, err := receive(control, noticeReady); err != nil {
		control.Close()
		stop(helper)
		return err
	}
	s.helper, s.control = helper, control
	return nil
}

func helperAttributes(asNobody bool) *syscall.SysProcAttr {
	// As the first process of a pid namespace, the helper takes every job with it when it ends.
	attr := &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP,
		Setsid:      true,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if asNobody {
		// The other users are mapped so that the helper can reach toolchains in their homes.
		ids := []syscall.SysProcIDMap{{HostID: nobody, Size: 1}, {ContainerID: 1, HostID: 0, Size: nobody}}
		attr.UidMappings, attr.GidMappings = ids, ids
		attr.GidMappingsEnableSetgroups = true
		attr.Credential = &syscall.Credential{}
	}
	return attr
}

// probe takes a program through every step but the last: there is none to execute.
func (s *Sandbox) probe() error {
	result, err := s.Run(context.Background(), Spec{Argv: []string{"/nonexistent"}})
	if err == nil && result.ExitCode != exitNotExecuted {
		return errors.New(result.Fault)
	}
	return err
}

// unavailable adds the remedy that fits the host's settings to cause.
func unavailable(cause error, readFile func(string) ([]byte, error)) error {
	is := func(setting, value string) bool {
		data, err := readFile("/proc/sys/" + setting)
		return err == nil && strings.TrimSpace(string(data)) == value
	}
	exists := func(path string) bool {
		_, err := readFile(path)
		return err == nil
	}
	var hints []string
	if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
		hints = append(hints, "AppArmor restricts user namespaces here, as on Ubuntu 24.04; run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0")
	}
	if is("kernel/unprivileged_userns_clone", "0") {
		hints = append(hints, "user namespaces are switched off; run: sudo sysctl -w kernel.unprivileged_userns_clone=1")
	}
	if is("user/max_user_namespaces", "0") {
		hints = append(hints, "user namespaces are switched off; run: sudo sysctl -w user.max_user_namespaces=15000")
	}
	const container = "run the job on the machine itself, or start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
	if exists("/.dockerenv") || exists("/run/.containerenv") {
		hints = append(hints, "this is a container; "+container)
	}
	if len(hints) == 0 {
		hints = append(hints, "it needs Linux 5.14 or later with user namespaces; in a container, "+container)
	}
	return fmt.Errorf("%w: %w\nhint: %s", ErrUnavailable, cause, strings.Join(hints, "\nhint: "))
}
