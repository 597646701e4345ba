// Package postgres starts a throwaway PostgreSQL server for a test.
package postgres

import (
	"bytes"
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/testenv"
)

// The server's one user, and a database that is empty at the start.
const (
	User     = "postgres"
	Database = "postgres"
)

// A Server listens on loopback, and asks for the password.
type Server struct {
	Address  string // 127.0.0.1:Port
	Port     string
	Password string
	psql     string
}

// Start runs a server until the test ends, or skips the test.
func Start(t testing.TB) *Server {
	t.Helper()
	bin := binaries(t)
	// Not t.TempDir, whose parent is closed to the user that the server may run as.
	dir, err := os.MkdirTemp("", "postgres-")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })

	s := &Server{Password: rand.Text(), psql: testenv.Need(t, "psql")}
	data, passwordFile := filepath.Join(dir, "data"), filepath.Join(dir, "password")
	check(t, os.WriteFile(passwordFile, []byte(s.Password), 0o600))
	initdb := exec.Command(filepath.Join(bin, "initdb"), "--no-sync", "--no-locale", "-E", "UTF8", "-U", User, "-A", "scram-sha-256", "--pwfile", passwordFile, data)
	initdb.Dir = dir
	check(t, leaveRoot(initdb, dir, passwordFile))
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}

	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	s.Address = free.Addr().String()
	_, s.Port, _ = net.SplitHostPort(s.Address)
	free.Close()
	var log bytes.Buffer
	server := exec.Command(filepath.Join(bin, "postgres"), "-D", data, "-h", "127.0.0.1", "-p", s.Port, "-k", "", "-F")
	server.Dir, server.Stderr, server.SysProcAttr = dir, &log, initdb.SysProcAttr
	check(t, server.Start())
	stop := func() {
		_ = server.Process.Signal(os.Interrupt)
		_ = server.Wait()
	}
	t.Cleanup(stop)
	for deadline := time.Now().Add(time.Minute); s.command("select 1").Run() != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			stop()
			t.Fatalf("PostgreSQL did not start:\n%s", &log)
		}
	}
	return s
}

// Query runs SQL and returns its rows, one a line, with "|" between columns.
func (s *Server) Query(t testing.TB, sql string) string {
	t.Helper()
	out, err := s.command(sql).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", sql, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s *Server) command(sql string) *exec.Cmd {
	cmd := exec.Command(s.psql, "-XAtqw", "-h", "127.0.0.1", "-p", s.Port, "-U", User, "-d", Database, "-c", sql)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "PGPASSWORD=" + s.Password}
	return cmd
}

// binaries finds the server's programs, which Debian keeps off PATH.
func binaries(t testing.TB) string {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return filepath.Dir(testenv.Need(t, "initdb"))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
