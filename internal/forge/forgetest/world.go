// Package forgetest lets one test run against a real Gitea and against the
// stand-in for GitHub. A test binary that uses it must end with gitea.Stop.
package forgetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/testenv"
	"github.com/sluice-ci/sluice/policy"
)

// The accounts. Ada owns the repository, Bo and Cy may write, and Reader may not.
const (
	Ada    = "ada"
	Bo     = "bo"
	Cy     = "cy"
	Reader = "reader"
)

// A World is a new private repository with one commit on main, and Ada's clone of it.
type World struct {
	people
	Kind   string // forge.GitHub or forge.Gitea
	Name   string
	GitURL string
	// PageSize is the most entries that the forge puts on a page.
	PageSize int
	Tokens   map[string]string // by login
	IDs      map[string]int64

	t       *testing.T
	connect func(token string) (forge.Client, error)
	clone   string
	clock   time.Time
}

// people does what Sluice itself never does.
type people interface {
	// Review approves or objects.
	Review(pull int, by string, verdict policy.Verdict)
	// Remark adds reviews that decide nothing.
	Remark(pull int, by string, times int)
	// Dismiss dismisses that person's last review.
	Dismiss(pull int, by string)
	// Merge takes one of Styles.
	Merge(pull int, by, style string)
	Styles() []string
	TurnIssuesOff()
}

// Each runs a test on each kind of forge.
func Each(t *testing.T, test func(t *testing.T, w *World)) {
	t.Parallel()
	t.Run(forge.GitHub, func(t *testing.T) {
		t.Parallel()
		w, _, _ := GitHub(t)
		test(t, w)
	})
	t.Run(forge.Gitea, func(t *testing.T) {
		t.Parallel()
		w, _ := Gitea(t)
		test(t, w)
	})
}

func (w *World) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *World) begin() {
	w.clone, w.clock = w.t.TempDir(), time.Now().Add(-2*time.Minute)
	w.Git("init", "-q", "-b", "main")
	w.Git("remote", "add", "origin", strings.Replace(w.GitURL, "://", "://"+Ada+":"+w.Tokens[Ada]+"@", 1))
	w.Commit("README.md", "Jobs\n")
	w.Push("main")
}

// Client returns a client with that account's token.
func (w *World) Client(login string) forge.Client {
	w.t.Helper()
	c, err := w.connect(w.Tokens[login])
	w.check(err)
	return c
}

// Person is how the forge should describe that account.
func (w *World) Person(login string) policy.Person {
	return policy.Person{ID: w.IDs[login], Login: login}
}

// Git runs git in the clone. Each commit is dated a second after the last,
// unless Backdate says otherwise.
func (w *World) Git(args ...string) string {
	w.t.Helper()
	w.clock = w.clock.Add(time.Second)
	cmd := exec.Command(testenv.Need(w.t, "git"), args...)
	cmd.Dir = w.clone
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + w.clone, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}
	for _, role := range []string{"GIT_AUTHOR_", "GIT_COMMITTER_"} {
		cmd.Env = append(cmd.Env, role+"NAME="+Ada, role+"EMAIL=ada@example.com", role+"DATE="+w.clock.Format(time.RFC3339))
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Backdate sets the clone's clock back.
func (w *World) Backdate(d time.Duration) { w.clock = w.clock.Add(-d) }

// Commit commits a file, or removes it if content is empty, and returns the hash.
func (w *World) Commit(path, content string) string {
	w.t.Helper()
	file := filepath.Join(w.clone, path)
	if content == "" {
		w.check(os.Remove(file))
	} else {
		w.check(os.MkdirAll(filepath.Dir(file), 0o700))
		w.check(os.WriteFile(file, []byte(content), 0o600))
	}
	w.Git("add", "-A")
	w.Git("commit", "-q", "-m", "Change "+path)
	return w.Git("rev-parse", "HEAD")
}

// Push puts the clone's HEAD on a branch, by force if need be.
func (w *World) Push(branch string) {
	w.t.Helper()
	w.Git("push", "-q", "-f", "origin", "HEAD:refs/heads/"+branch)
}

// Open pushes HEAD to a branch, and opens Ada's pull request from it to main.
func (w *World) Open(branch string) int {
	w.t.Helper()
	w.Push(branch)
	p, err := w.Client(Ada).CreatePull(w.t.Context(), branch, "main", "Merge "+branch, "")
	w.check(err)
	return p.Number
}

// Main checks out the forge's main, and returns its hash.
func (w *World) Main() string {
	w.t.Helper()
	w.Git("fetch", "-q", "origin", "main")
	w.Git("checkout", "-q", "--detach", "FETCH_HEAD")
	return w.Git("rev-parse", "HEAD")
}
