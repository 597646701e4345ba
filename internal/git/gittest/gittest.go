// Package gittest runs stock git for tests, apart from the user's settings.
package gittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-ci/sluice/internal/testenv"
)

// A Dir is a directory in which git runs.
type Dir struct {
	T    testing.TB
	Path string
}

// New returns an empty temporary directory.
func New(t testing.TB) Dir { return Dir{t, t.TempDir()} }

// Command prepares a git command.
func (d Dir) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Need(d.T, "git"), append([]string{
		"-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main", "-c", "gc.auto=0",
	}, args...)...)
	cmd.Dir = d.Path
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0")
	return cmd
}

// Git runs a command that must succeed, and returns what it printed, trimmed.
func (d Dir) Git(args ...string) string {
	d.T.Helper()
	var stderr strings.Builder
	cmd := d.Command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		d.T.Fatalf("git %s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// Write writes files, given as a name and then its content.
func (d Dir) Write(files ...string) {
	d.T.Helper()
	for ; len(files) > 0; files = files[2:] {
		name := filepath.Join(d.Path, files[0])
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			d.T.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(files[1]), 0o644); err != nil {
			d.T.Fatal(err)
		}
	}
}

// Commit writes files, commits everything and returns the hash.
func (d Dir) Commit(files ...string) string {
	d.T.Helper()
	d.Write(files...)
	d.Git("add", "-A")
	d.Git("commit", "-q", "--allow-empty", "-m", "Change")
	return d.Git("rev-parse", "HEAD")
}

// Clone clones a repository into a new temporary directory.
func Clone(t testing.TB, url string, options ...string) Dir {
	t.Helper()
	d := New(t)
	d.Git(append([]string{"clone", "-q", url, "."}, options...)...)
	return d
}
