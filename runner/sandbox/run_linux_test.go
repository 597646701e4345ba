package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/testenv"
)

func TestProtocol(t *testing.T) {
	result := shell(t, start(t, Options{}), `
		./run.sh; cat ../../lib/data $SLUICE_IN/needs/a/b $SLUICE_OUT/kept >/dev/stderr; echo "$A"; cat
		env | cut -d= -f1 | grep -vx 'PWD\|SHLVL\|_' | sort | xargs
		mkdir $SLUICE_OUT/d; printf new >$SLUICE_OUT/d/new; printf more >>../../lib/data; printf '{}' >$SLUICE_RESULT; printf end; exit 75`,
		Spec{
			Dir:     "jobs/a",
			Work:    Files{"jobs/a/run.sh": {Data: []byte("#!/bin/sh\necho ran"), Executable: true}, "lib/data": {Data: []byte("1")}},
			In:      Files{"needs/a/b": {Data: []byte("2")}},
			Out:     Files{"kept": {Data: []byte("3"), Executable: true}},
			Env:     map[string]string{"A": "é"},
			Collect: func(path string) bool { return strings.HasPrefix(path, "lib/") },
		})
	equal(t, result, Result{
		ExitCode: 75,
		Report:   &File{Data: []byte("{}")},
		Out:      Files{"kept": {Data: []byte("3"), Executable: true}, "d/new": {Data: []byte("new")}},
		Work:     Files{"lib/data": {Data: []byte("1more")}},
		OutDir:   "/sluice/out",
		LogTail:  "ran\n123é\nA HOME LANG PATH SLUICE_IN SLUICE_OUT SLUICE_RESULT TMPDIR\nend\n",
	})
}

func TestFaults(t *testing.T) {
	s := start(t, Options{})
	work := Files{"data": {}, "bare": {Data: []byte("true"), Executable: true}, "crlf": {Data: []byte("#!/bin/sh\r\n"), Executable: true}}
	for program, want := range map[string]string{"absent": "not on the sandbox's PATH", "./data": "chmod +x", "./bare": "#! line", "./crlf": "CRLF"} {
		result, err := s.Run(context.Background(), Spec{Argv: []string{program}, Work: work})
		must(t, err)
		contains(t, result.Fault, program, want)
	}
	for program, want := range map[string]string{"sh job.sh": "not passed through a shell", "job.sh": "put ./ before it", "jobs/a/job.sh": "its own directory"} {
		result, err := s.Run(context.Background(), Spec{Argv: []string{program}, Dir: "jobs/a", Work: Files{"jobs/a/job.sh": {Executable: true}}})
		must(t, err)
		contains(t, result.Fault, program, want)
	}
	small := Limits{Memory: 32 << 20, Processes: 8}
	for script, want := range map[string]string{
		`kill -TERM $$; sleep 100`:                             "died of SIGTERM",
		`kill -KILL 0`:                                         "died of SIGKILL",
		`dd if=/dev/zero bs=64M count=1 | sleep 100`:           "memory limit of 32 MiB",
		`head -c 64M /dev/zero >/tmp/big`:                      "memory limit of 32 MiB",
		`for i in {1..20}; do sleep 100 & done; wait`:          "limit of 8 processes",
		`exec sh -c 'for i in $(seq 20); do sleep 100 & done'`: "limit of 8 processes",
		`rmdir $SLUICE_OUT; ln -s in $SLUICE_OUT`:              "removed or replaced SLUICE_OUT",
		`mkdir -p $SLUICE_OUT/$(printf 'd/%.0s' {1..70})`:      "nest more than 64",
	} {
		contains(t, shell(t, s, script, Spec{Limits: small}).Fault, want)
	}
	succeeds(t, s, `for i in {1..6}; do sleep 0.2 & done; head -c 16M /dev/zero >/tmp/big; kill -KILL 1; wait`, Spec{Limits: small})
	succeeds(t, s, `grep -c 'Sig\(Ign\|Blk\):.0*$' /proc/self/status | grep 2`, Spec{})
}

func TestAnErrorMeansThatNothingStarted(t *testing.T) {
	s, listener := start(t, Options{}), serve(t, greet)
	run := func(ctx context.Context, change func(*Spec)) error {
		spec := Spec{Argv: []string{"bash", "-c", "cat </dev/tcp/127.0.0.1/" + listener.port}, Allow: []Destination{{Address: listener.address}}}
		change(&spec)
		_, err := s.Run(ctx, spec)
		return err
	}
	for want, change := range map[string]func(*Spec){
		"the secret TOKEN is empty": func(s *Spec) { s.Secrets = map[string]string{"TOKEN": ""} },
		"holds no secret":           func(s *Spec) { s.Secrets, s.Allow[0].Address = map[string]string{"TOKEN": "t"}, "*:443" },
		"must be a loopback":        func(s *Spec) { s.Allow[0].StandIn = "elsewhere.test:1" },
		"not a host:port":           func(s *Spec) { s.Allow[0].Address = "portless.test" },
		"not a plain relative path": func(s *Spec) { s.Work = Files{"../out/x": {}} },
		"outside the job's files":   func(s *Spec) { s.Dir = ".." },
		"NUL byte":                  func(s *Spec) { s.Env = map[string]string{"A": "\x00"} },
		"do not fit":                func(s *Spec) { s.Limits.Memory, s.In = 4096, Files{"big": {Data: make([]byte, 8192)}} },
	} {
		if err := run(t.Context(), change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, errors.Is(run(cancelled, func(*Spec) {}), context.Canceled), true)
	equal(t, listener.heard.Load(), 0)
	must(t, run(t.Context(), func(*Spec) {}))
	s.Close()
	equal(t, errors.Is(run(t.Context(), func(*Spec) {}), errHelperGone), true)
	equal(t, listener.heard.Load(), 1)
}

// straggler returns a script that leaves a detached child, and a way to ask the host whether that runs.
func straggler() (script string, running func() bool) {
	name := rand.Text()
	return `setsid bash -c 'trap "" TERM; exec -a ` + name + ` sleep 100' & until grep -qa ^` + name + ` /proc/[0-9]*/cmdline; do sleep 0.01; done; `, func() bool {
		files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, file := range files {
			if data, _ := os.ReadFile(file); bytes.HasPrefix(data, []byte(name)) {
				return true
			}
		}
		return false
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func TestNothingOutlivesAJob(t *testing.T) {
	for want, end := range map[string]func(*Sandbox, context.CancelCauseFunc){
		"its grant expired":                      func(_ *Sandbox, cancel context.CancelCauseFunc) { cancel(errors.New("its grant expired")) },
		"was stopped: the sandbox was shut down": func(s *Sandbox, _ context.CancelCauseFunc) { s.Close() },
	} {
		s := start(t, Options{})
		script, running := straggler()
		ctx, cancel := context.WithCancelCause(t.Context())
		result, err := s.Run(ctx, Spec{Argv: []string{"bash", "-c", script + "echo; sleep 100"}, Log: writerFunc(func([]byte) {
			equal(t, running(), true)
			end(s, cancel)
		})})
		cancel(nil)
		must(t, err)
		equal(t, result.Fault, want)
		equal(t, running(), false)
	}
	script, running := straggler()
	succeeds(t, start(t, Options{}), script, Spec{})
	equal(t, running(), false)
}

func TestATimeoutStopsTheChildAndCommandsStayText(t *testing.T) {
	script, running := straggler()
	var log strings.Builder
	result := shell(t, start(t, Options{}), `echo ::error::a; printf 'b ##[error]c\r::warning::d\033]0;e\n'; `+script+"sleep 100", Spec{Timeout: time.Second, Log: &log})
	equal(t, result.Fault, "timed out after 1s")
	equal(t, running(), false)
	equal(t, log.String(), ": :error::a\nb ## [error]c ::warning::d\uFFFD]0;e\n")
}

func TestKillingTheRunnerKillsItsJobs(t *testing.T) {
	start(t, Options{})
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	must(t, err)
	script, running := straggler()
	runner := exec.Command("/proc/self/exe", "probe", "runner", script+"echo; sleep 100")
	log, err := runner.StdoutPipe()
	must(t, err)
	must(t, runner.Start())
	_, err = bufio.NewReader(log).ReadString('\n')
	equal(t, running(), true)
	must(t, errors.Join(err, runner.Process.Kill()))
	_ = runner.Wait()
	for deadline := time.Now().Add(time.Minute); running(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the job outlived the runner")
		}
	}
	after, err := os.ReadFile("/proc/self/mountinfo")
	must(t, err)
	equal(t, string(after), string(mounts))
}

func TestOutputsAreReadSafely(t *testing.T) {
	result := succeeds(t, start(t, Options{}), `cd $SLUICE_OUT; ln -s ../in link; ln -s ../in/x $SLUICE_RESULT; mkfifo pipe; touch ../home/x; ln ../home/x hard
		truncate -s 1T sparse; head -c 600 /dev/zero | tee a >b`, Spec{In: Files{"x": {}}, Limits: Limits{Output: 1024}})
	equal(t, result.Report, &File{Refused: "it is a symbolic link"})
	equal(t, result.Out, Files{
		"link":   {Link: "../in"},
		"pipe":   {Refused: "it is not a regular file"},
		"hard":   {Refused: "it is a hard link"},
		"sparse": {Refused: "it is larger than the limit of 1 KiB"},
		"a":      {Data: make([]byte, 600)},
		"b":      {Refused: "the files together are larger than the limit of 1 KiB"},
	})
}

func TestAMultiLineSecretIsMaskedAndItsOutputRefused(t *testing.T) {
	secrets := map[string]string{"KEY": "first-line\nsecond-line"}
	var log strings.Builder
	result := succeeds(t, start(t, Options{}), `echo "$KEY"; echo "summary: $KEY" >$SLUICE_RESULT; echo "$KEY" | tail -1 >proposed; cd $SLUICE_OUT
		echo "$KEY" >raw; echo "x$KEY" | base64 -w 8 >encoded; touch a-first-line; ln -s second-line link; echo fine >clean`,
		Spec{Secrets: secrets, Log: &log, Collect: func(string) bool { return true }})
	equal(t, log.String(), "***\n***\n")
	equal(t, Mask(secrets, string(result.Report.Data)), "summary: ***\n")
	refused := File{Refused: "it holds a secret"}
	equal(t, result.Work, Files{"proposed": refused})
	equal(t, result.Out, Files{"raw": refused, "encoded": refused, "link": refused, "a-***": {Refused: "its name holds a secret"}, "clean": {Data: []byte("fine\n")}})
}

func TestALongLogIsCutAndTheJobGoesOn(t *testing.T) {
	var log strings.Builder
	result := succeeds(t, start(t, Options{}), `seq 200000; echo "last $S"`, Spec{Log: &log, Limits: Limits{Log: 6}, Secrets: map[string]string{"S": "hunter2"}})
	equal(t, log.String(), "1\n2\n3\n[the log passed its limit of 6 bytes and is cut here; the job goes on]\n")
	contains(t, result.LogTail, "200000\nlast ***\n")
}

func TestConcurrentJobsLeakNoDescriptors(t *testing.T) {
	s, listener := start(t, Options{}), serve(t, greet)
	open := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(entries)
	}
	before := open()
	var jobs sync.WaitGroup
	for i := range 100 {
		jobs.Go(func() {
			spec := Spec{Argv: []string{"sh", "-c", "cat n"}, Work: Files{"n": {Data: []byte(strconv.Itoa(i))}}}
			if i%2 == 0 {
				spec.Allow = []Destination{{Address: listener.address}}
			}
			result, err := s.Run(t.Context(), spec)
			equal(t, err, nil)
			equal(t, result.LogTail, strconv.Itoa(i)+"\n")
		})
	}
	jobs.Wait()
	if after := open(); after > before {
		t.Errorf("%d descriptors are open, and %d were", after, before)
	}
}

func TestWithoutUserNamespacesNothingStarts(t *testing.T) {
	start(t, Options{})
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(testenv.Need(t, "unshare"), "-Ur", "sh", "-c", `echo 0 >/proc/sys/user/max_user_namespaces && exec "$0" probe runner "echo ran"`, self)
	out, _ := cmd.CombinedOutput()
	contains(t, string(out), ErrUnavailable.Error(), "sysctl -w user.max_user_namespaces=")
	equal(t, strings.Contains(string(out), "ran\n"), false)
}

func TestTheRemedyFitsTheHost(t *testing.T) {
	for file, want := range map[string]string{
		"/proc/sys/kernel/apparmor_restrict_unprivileged_userns": "sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0",
		"/.dockerenv": "this is a container",
		"":            "Linux 5.14",
	} {
		err := unavailable(io.EOF, func(name string) ([]byte, error) {
			if name != file {
				return nil, fs.ErrNotExist
			}
			return []byte("1\n"), nil
		})
		equal(t, errors.Is(err, ErrUnavailable), true)
		contains(t, err.Error(), want)
	}
}
