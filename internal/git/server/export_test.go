package server_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/git/server"
	"github.com/sluice-ci/sluice/internal/testenv"
)

func TestExportIsAnOrdinaryClone(t *testing.T) {
	program, m := testenv.Need(t, "git"), git.NewMemory("main")
	for _, branch := range []string{"main", "main", "sluice/ledger"} {
		hash, err := m.Store().Write(git.NewCommit{
			Parent: m.Branch(branch), Message: branch, Author: "a", Email: "a@example.com", Time: time.Unix(1e9, 0),
			Changes: map[string]git.Change{"a/run": {Data: []byte(m.Branch(branch)), Executable: true}, "a.txt": {Data: []byte(branch)}},
		})
		if err != nil {
			t.Fatal(err)
		}
		m.SetBranch(branch, hash)
	}
	dir := filepath.Join(t.TempDir(), "demo")
	if err := server.Export(dir, m); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][2]string{
		{"status --short --branch", "## main...origin/main"},
		{"fsck --strict", ""},
		{"--git-dir ../demo.git fsck --strict", ""},
		{"fetch", ""},
		{"rev-list --count HEAD", "2"},
		{"rev-parse origin/sluice/ledger", m.Branch("sluice/ledger")},
		{"push", "Everything up-to-date"},
	} {
		out, err := exec.Command(program, append([]string{"-C", dir}, strings.Fields(c[0])...)...).CombinedOutput()
		if got := strings.TrimSpace(string(out)); err != nil || got != c[1] {
			t.Errorf("git %s: %q, %v; want %q", c[0], got, err, c[1])
		}
	}
	if err := server.Export(dir, m); err == nil || !strings.Contains(err.Error(), "in the way") {
		t.Errorf("a second export: %v", err)
	}
}
