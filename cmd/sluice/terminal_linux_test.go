package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// onTerminal returns what a command prints on a terminal of that many columns.
func onTerminal(t *testing.T, columns uint16, variables map[string]string, args ...string) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	defer screen.Close()
	fd := int(screen.Fd())
	must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	must(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	n, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must(err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)

	dir := t.TempDir()
	must(os.CopyFS(dir, os.DirFS("../../examples/weekly-digest")))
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
