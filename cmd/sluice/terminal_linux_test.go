package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// terminal returns both ends of a new one.
func terminal(t *testing.T, columns uint16) (screen, tty *os.File) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	t.Cleanup(func() { screen.Close() })
	fd := int(screen.Fd())
	must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	must(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	n, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must(err)
	tty, err = os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	return screen, tty
}

// onTerminal returns what a command prints on a terminal of that many columns.
func onTerminal(t *testing.T, columns uint16, variables map[string]string, args ...string) string {
	t.Helper()
	screen, tty := terminal(t, columns)
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../examples/weekly-digest")); err != nil {
		t.Fatal(err)
	}
	status := make(chan int, 1)
	go func() {
		defer tty.Close()
		status <- execute(t.Context(), &env{dir: dir, getenv: func(name string) string { return variables[name] }, stdin: tty, stdout: tty, stderr: tty}, args)
	}()
	printed, _ := io.ReadAll(screen) // It ends in an error once the other side is closed.
	if got := <-status; got != 0 {
		t.Fatalf("exit status %d:\n%s", got, printed)
	}
	return string(printed)
}

func TestATerminalGetsColourAndTablesThatFit(t *testing.T) {
	if got := onTerminal(t, 120, nil, "plan", "send-digest"); !strings.Contains(got, "\x1b[2mWHY") {
		t.Errorf("a wide terminal got %q", got)
	}
	for _, variables := range []map[string]string{{"NO_COLOR": "1"}, {"TERM": "dumb"}} {
		got := onTerminal(t, 50, variables, "plan", "send-digest")
		if strings.Contains(got, "\x1b") || !strings.Contains(got, "why: ") {
			t.Errorf("with %v, a narrow terminal got %q", variables, got)
		}
		for line := range strings.SplitSeq(got, "\r\n") {
			if len(line) > 50 {
				t.Errorf("too wide: %q", line)
			}
		}
	}
}

func TestInterruptingAPassphraseTurnsEchoBackOn(t *testing.T) {
	_, tty := terminal(t, 80)
	defer tty.Close()
	fd := int(tty.Fd())
	echoes := func() bool {
		state, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		return err == nil && state.Lflag&unix.ECHO != 0
	}
	interrupted := make(chan struct{})
	go func() {
		for echoes() {
			time.Sleep(time.Millisecond)
		}
		close(interrupted)
	}()
	if _, err := (&env{stdin: tty, stderr: io.Discard, interrupted: interrupted}).passphrase("Passphrase: "); err == nil || !echoes() {
		t.Errorf("it ended in %v, with echo %v", err, echoes())
	}
}
