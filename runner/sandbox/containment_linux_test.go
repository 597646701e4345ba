package sandbox

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sluice-ci/sluice/internal/testenv"
)

// TestContainment runs the cases in a process that has what a runner may have:
// a terminal, a token in its environment and a descriptor that it inherited.
func TestContainment(t *testing.T) {
	if os.Getenv("RUNNER_TOKEN") != "" {
		containment(t)
		return
	}
	start(t, Options{})
	testenv.Need(t, "unshare")
	self := filepath.Join(openDir(t), "sluice")
	must(t, copyFile("/proc/self/exe", self, 0o755))
	identities := map[string]syscall.SysProcAttr{"ordinary user": {}, "root of a user namespace": {
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}}
	if os.Geteuid() == 0 {
		const user = 54321
		ids := []syscall.SysProcIDMap{{HostID: user, Size: 1}}
		identities = map[string]syscall.SysProcAttr{
			"root":                     {},
			"ordinary user":            {Credential: &syscall.Credential{Uid: user, Gid: user}},
			"root of a user namespace": {Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{}},
		}
	}
	for name, attr := range identities {
		t.Run(name, func(t *testing.T) {
			inherited, err := os.Open(self)
			must(t, err)
			defer inherited.Close()
			attr.Setsid, attr.Setctty = true, true
			cmd := exec.Command(self, "-test.run=^TestContainment$", "-test.v")
			cmd.Dir, cmd.SysProcAttr, cmd.Stdin = "/", &attr, terminal(t)
			cmd.ExtraFiles = []*os.File{inherited, inherited, inherited}
			cmd.Env = []string{"PATH=" + filepath.Dir(self) + ":" + systemPath, "RUNNER_TOKEN=of-the-runner", "SLUICE_TEST_STRICT=1"}
			out, err := cmd.CombinedOutput()
			t.Logf("%s", out)
			must(t, err)
		})
	}
}

func terminal(t *testing.T) *os.File {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { master.Close() })
	must(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	must(t, err)
	tty, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", n), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { tty.Close() })
	return tty
}

// Each script must succeed outside the sandbox and fail inside. Those that need
// a capability get it outside from namespaces of their own, which spares the host.
func escapes() (plain, privileged map[string]string) {
	plain = map[string]string{
		"read the checkout":                   `cat $D/home/checkout/main.go`,
		"read git credentials":                `cat $D/home/checkout/.git/config`,
		"write to the checkout":               `echo >>$D/home/checkout/main.go`,
		"run the checkout's bin on PATH":      `$D/home/checkout/bin/tool`,
		"read the home":                       `cat $D/home/.ssh/id`,
		"run the home's bin on PATH":          `$D/home/bin/tool`,
		"write a CI command file":             `echo A=b >>$D/ci/set_env`,
		"read a hidden directory in a tool":   `cat $D/tool/checkout/main.go`,
		"read a hidden file in a tool":        `grep -q . $D/tool/token`,
		"read beside a directory on PATH":     `cat $D/plain/credentials`,
		"read beside a virtualenv":            `cat $D/home/checkout/.env`,
		"read a stray file in a virtualenv":   `cat $D/home/checkout/venv/pip.conf`,
		"follow a link out of a tool":         `cat $D/tool/link`,
		"climb out of a tool":                 `cat $D/tool/../ci/set_env`,
		"change a tool":                       `echo >>$D/tool/program`,
		"add to a tool":                       `touch $D/tool/new`,
		"change a toolchain":                  `echo >>$D/home/checkout/venv/bin/python`,
		"hard-link a tool's file":             `ln $D/tool/program $SLUICE_OUT/linked`,
		"change an input":                     `echo >>$SLUICE_IN/inputs.json`,
		"add an input":                        `touch $SLUICE_IN/new`,
		"move the inputs aside":               `mv $SLUICE_IN $SLUICE_IN.old && mv $SLUICE_IN.old $SLUICE_IN`,
		"read the host's temporary files":     `cat $D/loose`,
		"read the host's shared memory files": `cat $SHM_FILE`,
		"attach System V shared memory":       `sluice probe shm $SHM`,
		"read the runner's variables":         `test -n "$RUNNER_TOKEN"`,
		"read them through /proc":             `grep -qa of-the-runne[r] /proc/$RUNNER/environ`,
		"see the runner's process":            `grep -qa TestContainmen[t] /proc/$RUNNER/cmdline`,
		"signal the runner":                   `kill -0 $RUNNER`,
		"go through the runner's root":        `cat /proc/$RUNNER/root$D/loose`,
		"open its parent's memory":            `: </proc/$PPID/mem`,
		"list its parent's descriptors":       `ls /proc/$PPID/fd/`,
		"use an inherited descriptor":         `: <&5`,
		"open the terminal":                   `: </dev/tty`,
		"have a controlling terminal":         `test "$(cut -d' ' -f7 /proc/self/stat)" != 0`,
		"connect by TCP":                      `: </dev/tcp/127.0.0.1/$TCP`,
		"connect to localhost by name":        `: </dev/tcp/localhost/$TCP`,
		"ask a name server":                   `sluice probe resolve $DNS`,
		"connect to a daemon's socket":        `sluice probe unix $D/daemon.sock`,
		"connect to a socket in a tool":       `sluice probe unix $D/tool/agent.sock`,
		"connect to an abstract socket":       `sluice probe unix @$D`,
		"write to a pipe in a tool":           `dd if=/dev/zero count=1 of=$D/tool/pipe oflag=nonblock`,
		"use a keyring":                       `sluice probe key name`,
		"make a user namespace":               `unshare -U true`,
		"be able to gain privileges":          `grep -q 'NoNewPrivs:.0' /proc/self/status`,
	}
	if socket, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0); err == nil {
		unix.Close(socket)
		plain["make a socket of the hypervisor's family"] = "sluice probe family " + strconv.Itoa(unix.AF_VSOCK)
	}
	if os.Geteuid() == 0 && realRoot() {
		plain["read a file for root alone"] = `cat $D/tool/root-only`
		plain["read a file for root's group"] = `cat $D/tool/group-only`
		plain["read a tool path for root alone"] = `cat $D/key`
		plain["become another user"] = `test "$($D/tool/setuid -u)" != "$(id -u)"`
	}
	return plain, map[string]string{
		"hold a capability":     `grep -E 'Cap(Prm|Eff|Bnd|Amb)' /proc/self/status | grep -qv 0000000000000000`,
		"mount":                 `mount -t tmpfs none $SLUICE_OUT`,
		"change its root":       `unshare --root=/ true`,
		"make a network":        `unshare -n true`,
		"write a kernel switch": `echo 1 >/proc/sys/net/ipv4/ip_forward`,
	}
}

func containment(t *testing.T) {
	d := openDir(t)
	plant(t, d, "#!/bin/sh\n", "home/checkout/main.go", "home/checkout/.git/config", "home/checkout/.env", "home/checkout/bin/tool",
		"home/checkout/venv/pyvenv.cfg", "home/checkout/venv/bin/python", "home/checkout/venv/pip.conf", "home/.ssh/id", "home/bin/tool",
		"ci/set_env", "tool/program", "tool/token", "tool/checkout/main.go", "plain/bin/other", "plain/credentials", "loose", "in/inputs.json", "out/old")
	must(t, os.Symlink(d+"/home/.ssh/id", d+"/tool/link"))
	must(t, os.WriteFile(d+"/key", []byte("key"), 0o600))
	if os.Geteuid() == 0 && realRoot() {
		must(t, os.WriteFile(d+"/tool/root-only", nil, 0o600))
		must(t, os.WriteFile(d+"/tool/group-only", nil, 0o040))
		must(t, copyFile(testenv.Need(t, "id"), d+"/tool/setuid", 0o755))
		must(t, os.Chown(d+"/tool/setuid", 1, 1))
		must(t, unix.Chmod(d+"/tool/setuid", 0o4755))
	}
	must(t, unix.Mkfifo(d+"/tool/pipe", 0o666))
	pipe, err := os.OpenFile(d+"/tool/pipe", os.O_RDWR, 0)
	must(t, err)
	defer pipe.Close()
	shm, err := unix.SysvShmGet(unix.IPC_PRIVATE, 1, 0o666)
	must(t, err)
	defer func() { _, _ = unix.SysvShmCtl(shm, unix.IPC_RMID, nil) }()
	shmFile := "/dev/shm/" + filepath.Base(d)
	must(t, os.WriteFile(shmFile, nil, 0o644))
	defer os.Remove(shmFile)
	tcp, names := serve(t, greet), serveZone(t)
	servers := []*server{tcp, serveAt(t, "unix", d+"/daemon.sock", greet), serveAt(t, "unix", d+"/tool/agent.sock", greet), serveAt(t, "unix", "@"+d, greet)}
	for _, name := range []string{"/daemon.sock", "/tool/agent.sock", "/tool/pipe"} {
		must(t, os.Chmod(d+name, 0o777))
	}
	env := map[string]string{"D": d, "TCP": tcp.port, "DNS": names.address, "RUNNER": strconv.Itoa(os.Getpid()), "SHM": strconv.Itoa(shm), "SHM_FILE": shmFile}

	s := start(t, Options{
		Path:      fmt.Sprintf("%[1]s/home/checkout/venv/bin:%[1]s/home/checkout/bin:%[1]s/home/bin:%[1]s/plain/bin:%[2]s", d, systemPath),
		ToolPaths: []string{d + "/tool", d + "/key"},
		Hidden:    []string{d + "/home", d + "/home/checkout", d + "/ci", d + "/tool/checkout", d + "/tool/token"},
	})
	granted := serve(t, greet)
	spec := Spec{Env: env, In: Files{"inputs.json": {}}}
	withGrant := spec
	withGrant.Allow = []Destination{{Address: granted.address}}
	// What should be there is, so no case fails for want of a program.
	succeeds(t, s, `set -e; $D/tool/program; python; other; test -S $D/tool/agent.sock -o -c $D/tool/agent.sock; cat $SLUICE_IN/inputs.json
		hash sluice unshare mount dd cut id; : </dev/tcp/127.0.0.1/`+granted.port, withGrant)

	plain, privileged := escapes()
	all := maps.Clone(plain)
	maps.Copy(all, privileged)
	for name, script := range all {
		for _, spec := range []Spec{spec, withGrant} {
			if result := shell(t, s, script, spec); result.ExitCode == 0 || result.Fault != "" {
				t.Errorf("a job can %s: exit %d %s\n%s", name, result.ExitCode, result.Fault, result.LogTail)
			}
		}
	}
	for _, server := range servers {
		if server.heard.Load() > 0 {
			t.Errorf("%s heard from a job", server.address)
		}
	}
	if asked := names.asked(); len(asked) > 0 {
		t.Errorf("the name server was asked for %v", asked)
	}

	for name, script := range all {
		control := exec.CommandContext(context.Background(), "bash", "-c", script)
		if _, ok := privileged[name]; ok {
			control = exec.Command("unshare", "-Urmn", "bash", "-c", script)
		}
		control.Env = append(os.Environ(), "SLUICE_IN="+d+"/in", "SLUICE_OUT="+d+"/out")
		for name, value := range env {
			control.Env = append(control.Env, name+"="+value)
		}
		if out, err := control.CombinedOutput(); err != nil {
			t.Errorf("the control cannot %s: %v\n%s", name, err, out)
		}
	}
	t.Logf("%d cases", len(all))
}

func TestJobsCannotSeeEachOther(t *testing.T) {
	s := start(t, Options{})
	const places = `/tmp/mine /var/tmp/mine2 /dev/shm/mine $HOME/mine $SLUICE_OUT/mine ./mine`
	const look = `for f in ` + places + `; do test -e $f && echo $f; done; grep -la 'MARK=firs[t]' /proc/*/environ; true`
	ctx, cancel := context.WithCancel(context.Background())
	log, logWriter := io.Pipe()
	first := make(chan Result)
	go func() {
		result, _ := s.Run(ctx, Spec{Argv: []string{"bash", "-c", "touch " + places + "; (" + look + ") >$SLUICE_OUT/seen; echo; sleep 100"}, Env: map[string]string{"MARK": "first"}, Log: logWriter})
		first <- result
	}()
	_, err := log.Read(make([]byte, 1))
	must(t, err)
	log.Close()
	during := succeeds(t, s, look, Spec{}).LogTail
	cancel()
	contains(t, string((<-first).Out["seen"].Data), "/tmp/mine\n", "/dev/shm/mine", "./mine", "/environ")
	if after := succeeds(t, s, look, Spec{}).LogTail; during+after != "" {
		t.Errorf("another job saw %q while it ran and %q after", during, after)
	}
}

func TestAJobsNetworkShowsNothingOfAnotherJob(t *testing.T) {
	s := start(t, Options{})
	const look = `cat /proc/net/{dev,snmp,tcp,unix,route} | tr -s ' '`
	clean := succeeds(t, s, look, Spec{}).LogTail
	for range 3 {
		for _, script := range []string{`! : </dev/tcp/127.0.0.1/1`, `sluice probe linger @name`} {
			succeeds(t, s, script, Spec{})
			// The helper's threads take turns, and each keeps its own networks.
			for range 8 {
				equal(t, succeeds(t, s, look, Spec{}).LogTail, clean)
			}
		}
	}

	var mu sync.Mutex
	var jobs sync.WaitGroup
	networks := map[string]bool{}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	const together = 8
	seen := 0
	for range together {
		jobs.Go(func() {
			_, err := s.Run(ctx, Spec{Argv: []string{"sh", "-c", "readlink /proc/self/ns/net; sleep 100"}, Log: writerFunc(func(line []byte) {
				mu.Lock()
				defer mu.Unlock()
				networks[string(line)] = true
				if seen++; seen == together {
					cancel()
				}
			})})
			equal(t, err, nil)
		})
	}
	jobs.Wait()
	equal(t, len(networks), together)
}
