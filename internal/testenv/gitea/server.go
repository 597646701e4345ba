// Package gitea runs a real Gitea on loopback for tests, one for each test binary:
//
//	func TestMain(m *testing.M) {
//		defer gitea.Stop()
//		m.Run()
//	}
package gitea

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/testenv"
)

// A Server is a running Gitea. Tests share it, and may run in parallel.
type Server struct {
	URL    string
	APIURL string

	dir      string
	process  *exec.Cmd
	exited   chan struct{}
	password string // every account's

	mu    sync.Mutex
	users map[string]User
	repos int
}

// PageSize is the most entries that the server puts on a page. It is below
// Gitea's default, as an administrator may set it, which also makes long lists cheap.
const PageSize = 10

const admin = "site-admin"

var shared struct {
	once   sync.Once
	server *Server
	err    error
}

// Start returns the test binary's server, starting it on first use. It skips the
// test where Gitea is not installed.
func Start(t testing.TB) *Server {
	t.Helper()
	if runtime.GOOS == "windows" {
		testenv.Skip(t, "the tests do not run Gitea on Windows")
	}
	program := testenv.Need(t, "gitea")
	testenv.Need(t, "git")
	shared.once.Do(func() {
		shared.server = &Server{password: rand.Text(), users: map[string]User{}}
		shared.err = shared.server.start(program)
	})
	if shared.err != nil {
		t.Fatalf("start Gitea: %v", shared.err)
	}
	return shared.server
}

// Stop ends the server, if one was started, and removes its files.
func Stop() {
	s := shared.server
	if s == nil {
		return
	}
	if s.exited != nil {
		kill(s.process)
		<-s.exited
	}
	_ = os.RemoveAll(s.dir)
}

func (s *Server) start(program string) (err error) {
	if s.dir, err = os.MkdirTemp("", "sluice-gitea-"); err != nil {
		return err
	}
	if program, err = handOver(s.dir, program); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	port := listener.Addr().(*net.TCPAddr).Port
	defer listener.Close() // held until the last moment, so that nothing else takes the port
	s.URL = fmt.Sprintf("http://127.0.0.1:%d", port)
	s.APIURL = s.URL + "/api/v1"

	config := filepath.Join(s.dir, "app.ini")
	if err := writeForServer(config, fmt.Sprintf(settings, s.dir, port, rand.Text(), PageSize)); err != nil {
		return err
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, append([]string{"--config", config, "--work-path", s.dir}, args...)...)
		cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir, "PATH=" + os.Getenv("PATH"), "GOGC=400"}
		confine(cmd)
		return cmd
	}
	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--admin", "--username", admin, "--password", s.password, "--email", admin + "@example.com", "--must-change-password=false"},
	} {
		if out, err := command(args...).CombinedOutput(); err != nil {
			return fmt.Errorf("gitea %s: %w\n%s", args[0], err, out)
		}
	}

	log, err := os.Create(filepath.Join(s.dir, "web.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	s.process = command("web")
	s.process.Stdout, s.process.Stderr = log, log
	listener.Close()
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// On Linux the server dies with the thread that started it, so keep that thread.
		runtime.LockOSThread()
		defer close(exited)
		err := s.process.Start()
		if started <- err; err == nil {
			_ = s.process.Wait()
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	s.exited = exited
	if err := s.awaitReady(); err != nil {
		out, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%w\n%s", err, strings.TrimSpace(string(out)))
	}
	return nil
}

func (s *Server) awaitReady() error {
	client := http.Client{Timeout: 5 * time.Second}
	for timeout := time.After(2 * time.Minute); ; {
		if resp, err := client.Get(s.APIURL + "/version"); err == nil {
			resp.Body.Close()
			if resp.StatusCode == http.StatusOK {
				return nil
			}
		}
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-timeout:
			return errors.New("it did not answer in two minutes")
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// settings keep the server off the network, and spare it work that tests do not need.
const settings = `WORK_PATH = %[1]s
RUN_MODE = prod

[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[2]d
ROOT_URL = http://127.0.0.1:%[2]d/
LOCAL_ROOT_URL = http://127.0.0.1:%[2]d/
OFFLINE_MODE = true
DISABLE_SSH = true

[database]
DB_TYPE = sqlite3
PATH = %[1]s/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000

[security]
INSTALL_LOCK = true
INTERNAL_TOKEN = %[3]s
PASSWORD_HASH_ALGO = pbkdf2_v1
DISABLE_WEBHOOKS = true

[api]
MAX_RESPONSE_ITEMS = %[4]d
DEFAULT_PAGING_NUM = %[4]d

[git.config]
core.fsync = none

[repository.signing]
SIGNING_KEY = none

[queue]
TYPE = channel

[indexer]
ISSUE_INDEXER_TYPE = db

[i18n]
LANGS = en-US
NAMES = English

[oauth2]
ENABLED = false

[actions]
ENABLED = true

[packages]
ENABLED = false

[cron.update_checker]
ENABLED = false

[log]
LEVEL = Warn
`
