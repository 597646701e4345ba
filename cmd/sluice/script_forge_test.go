package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/loopforge"
	"github.com/sluice-ci/sluice/internal/testenv/gitea"
)

var _ = register(map[string]command{
	"forge": startForge, "as": as, "ci": ci, "push": push, "sync": syncRepo, "review": review, "merge": merge, "api": api, "ledger": ledger,
})

// accounts are the approvers ada, bo and cy, eve who may push but not approve, and the runner.
var accounts = []string{"ada", "bo", "cy", "eve", "runner"}

// A hub is a script's forge and its one repository.
type hub struct {
	apiURL, name, gitURL string
	users                map[string]gitea.User
	// One pair is set.
	loop      *loopforge.Forge
	loopRepo  *loopforge.Repo
	server    *gitea.Server
	giteaRepo *gitea.Repo
}

var hubs sync.Map

func hubOf(ts *testscript.TestScript) *hub {
	h, ok := hubs.Load(ts)
	if !ok {
		ts.Fatalf("no forge yet")
	}
	return h.(*hub)
}

// forge [-empty] [-quorum=N] hosts $WORK/repo, enters it and acts as ada. Unless
// -empty, it adds policy/people.cue (ada, bo and cy), replaces ${NAME} in the
// repository's CUE files, and pushes. Each account NAME has ${NAME_ID},
// ${NAME_KEY}, ${NAME_TOKEN}, and its private key in $WORK/home/name/.ssh/id_ed25519.
func startForge(ts *testscript.TestScript, _ bool, args []string) {
	need(ts, false, []string{"git"})
	h := &hub{users: map[string]gitea.User{}}
	hubs.Store(ts, h)
	if t := testOf(ts); ts.Getenv("SLUICE_FORGE") == "gitea" {
		h.server = gitea.Start(t)
		for _, login := range accounts {
			h.users[login] = h.server.User(t, login)
		}
		h.giteaRepo = h.server.Repo(t, h.users["ada"], h.users["bo"], h.users["cy"], h.users["eve"], h.users["runner"])
		h.apiURL, h.name, h.gitURL = h.server.APIURL, h.giteaRepo.Name, h.giteaRepo.GitURL
	} else {
		h.loop = loopforge.New()
		for i, login := range accounts {
			h.users[login] = gitea.User{ID: int64(1001 + i), Login: login, Token: h.loop.AddUser(login, int64(1001+i), login == "runner")}
		}
		h.loopRepo = h.loop.AddRepo("acme/ops", true)
		ts.Check(h.loop.Start())
		ts.Defer(h.loop.Close)
		h.apiURL, h.name, h.gitURL = h.loop.URL+"/api/v3", h.loopRepo.Name, h.loopRepo.CloneURL()
	}
	ts.Setenv("GIT_URL", h.gitURL)
	ts.Setenv("API_URL", h.apiURL)
	ts.Setenv("REPO", h.name)
	for _, login := range accounts {
		addAccount(ts, h.users[login])
	}
	repo := filepath.Join(ts.Getenv("WORK"), "repo")
	ts.Check(os.MkdirAll(repo, 0o755))
	ts.Check(ts.Chdir(repo))
	as(ts, false, []string{"ada"})
	runGit(ts, "init", "-q", "-b", "main")
	runGit(ts, "remote", "add", "origin", h.gitURL)
	people := "package policy\n\nrunnerKeys: [{key: \"${RUNNER_KEY}\"}]\n"
	for _, login := range accounts[:3] {
		people += fmt.Sprintf("approvers: %s: {id: ${%s_ID}, keys: [\"${%[2]s_KEY}\"]}\n", login, strings.ToUpper(login))
	}
	for _, arg := range args {
		if arg == "-empty" {
			return
		}
		people += "quorum: " + strings.TrimPrefix(arg, "-quorum=") + "\n"
	}
	writeFile(ts, filepath.Join(repo, "policy", "people.cue"), people)
	push(ts, false, nil)
}

func addAccount(ts *testscript.TestScript, u gitea.User) {
	private, public, err := keys.GenerateRunner()
	ts.Check(err)
	home, upper := filepath.Join(ts.Getenv("WORK"), "home", u.Login), strings.ToUpper(u.Login)
	writeFile(ts, filepath.Join(home, ".ssh", "id_ed25519"), private)
	writeFile(ts, filepath.Join(home, ".ssh", "id_ed25519.pub"), public+"\n")
	writeFile(ts, filepath.Join(home, ".gitconfig"), fmt.Sprintf("[user]\nname = %s\nemail = %[1]s@example.com\n[credential]\nhelper = \"!f() { echo username=%[1]s; echo password=%s; }; f\"\n", u.Login, u.Token))
	ts.Setenv(upper+"_ID", strconv.FormatInt(u.ID, 10))
	ts.Setenv(upper+"_KEY", strings.TrimSpace(public))
	ts.Setenv(upper+"_TOKEN", u.Token)
}

func writeFile(ts *testscript.TestScript, path, content string) {
	ts.Check(os.MkdirAll(filepath.Dir(path), 0o755))
	ts.Check(os.WriteFile(path, []byte(content), 0o600))
}

func runGit(ts *testscript.TestScript, args ...string) string {
	ts.Check(ts.Exec("git", args...))
	return ts.ReadFile("stdout")
}

// as NAME switches to that account's token, home and keys. The runner has SLUICE_RUNNER_KEY too.
func as(ts *testscript.TestScript, _ bool, args []string) {
	home, key := filepath.Join(ts.Getenv("WORK"), "home", args[0]), ""
	if args[0] == "runner" {
		key = ts.ReadFile(filepath.Join(home, ".ssh", "id_ed25519"))
	}
	ts.Setenv("USER", args[0])
	ts.Setenv("HOME", home)
	ts.Setenv("SLUICE_TOKEN", hubOf(ts).users[args[0]].Token)
	ts.Setenv("SLUICE_RUNNER_KEY", key)
}

// ci [-exit=N] ARG... is `sluice run --json ARG...` as the runner.
func ci(ts *testscript.TestScript, _ bool, args []string) {
	need(ts, false, []string{"sandbox"})
	status := "0"
	if len(args) > 0 && strings.HasPrefix(args[0], "-exit=") {
		status, args = strings.TrimPrefix(args[0], "-exit="), args[1:]
	}
	defer as(ts, false, []string{ts.Getenv("USER")})
	as(ts, false, []string{"runner"})
	exits(ts, false, append([]string{status, "sluice", "run", "--json"}, args...))
}

// push [BRANCH] commits the work tree, with ${NAME} replaced in its CUE files,
// and pushes it. With a branch it opens a pull request, and goes back to main.
func push(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(filepath.WalkDir(ts.MkAbs("."), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".cue" && strings.Contains(ts.ReadFile(path), "${") {
			writeFile(ts, path, os.Expand(ts.ReadFile(path), ts.Getenv))
		}
		return err
	}))
	if len(args) > 0 {
		runGit(ts, "checkout", "-q", "-b", args[0])
	}
	runGit(ts, "add", "-A")
	runGit(ts, "commit", "-q", "--allow-empty", "-m", "Change "+rand.Text()[:6])
	if ts.Exec("git", "push", "-q", "origin", "HEAD") != nil {
		runGit(ts, "pull", "-q", "--rebase", "origin", "main")
		runGit(ts, "push", "-q", "origin", "HEAD")
	}
	if len(args) > 0 {
		runGit(ts, "checkout", "-q", "main")
		openPull(ts, args[0])
	}
}

func openPull(ts *testscript.TestScript, branch string) {
	h := hubOf(ts)
	if user := h.users[ts.Getenv("USER")]; h.giteaRepo != nil {
		h.giteaRepo.Call(testOf(ts), user, "POST", "/pulls", gitea.Fields{"head": branch, "base": "main", "title": branch}, nil)
	} else {
		_, err := h.loopRepo.OpenPull(user.Login, branch, branch)
		ts.Check(err)
	}
}

// sync brings the checkout and its remote branches up to date.
func syncRepo(ts *testscript.TestScript, _ bool, _ []string) {
	runGit(ts, "fetch", "-q", "--prune", "origin")
	runGit(ts, "merge", "-q", "--ff-only", "origin/main")
}

// lastPull returns the newest open pull request, and its branch.
func lastPull(ts *testscript.TestScript) (number int, branch string) {
	var pulls []struct {
		Number int
		Head   struct{ Ref string }
	}
	ts.Check(json.Unmarshal([]byte(call(ts, "GET", "/pulls?state=open", "")), &pulls))
	for _, p := range pulls {
		if p.Number > number {
			number, branch = p.Number, p.Head.Ref
		}
	}
	if number == 0 {
		ts.Fatalf("no pull request is open")
	}
	return number, branch
}

// [!] review NAME approves the newest open pull request; with ! it objects.
func review(ts *testscript.TestScript, object bool, args []string) {
	h := hubOf(ts)
	number, _ := lastPull(ts)
	onGitea, onLoop := gitea.Approve, loopforge.Approved
	if object {
		onGitea, onLoop = gitea.RequestChanges, loopforge.ChangesRequested
	}
	if h.giteaRepo != nil {
		h.giteaRepo.Review(testOf(ts), h.users[args[0]], number, onGitea)
	} else {
		ts.Check(h.loopRepo.Review(number, args[0], onLoop))
	}
}

// merge NAME [merge|squash|rebase] merges the newest open pull request.
func merge(ts *testscript.TestScript, _ bool, args []string) {
	h, style := hubOf(ts), append(args, "merge")[1]
	number, _ := lastPull(ts)
	if h.giteaRepo != nil {
		h.giteaRepo.Merge(testOf(ts), h.users[args[0]], number, style)
		return
	}
	_, err := h.loopRepo.Merge(number, args[0], loopforge.Style(style))
	ts.Check(err)
}

// api METHOD PATH [JSON] calls a path below the repository's, and prints the reply.
func api(ts *testscript.TestScript, _ bool, args []string) {
	fmt.Fprint(ts.Stdout(), call(ts, args[0], args[1], strings.Join(args[2:], "")))
}

func call(ts *testscript.TestScript, method, path, body string) string {
	h := hubOf(ts)
	request, err := http.NewRequest(method, h.apiURL+"/repos/"+h.name+path, strings.NewReader(body))
	ts.Check(err)
	request.Header.Set("Authorization", "token "+ts.Getenv("SLUICE_TOKEN"))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	ts.Check(err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if ts.Check(err); response.StatusCode >= 300 {
		ts.Fatalf("%s %s: %s: %s", method, path, response.Status, reply)
	}
	return string(reply)
}

// ledger PATH prints a file at the ledger's tip; without a path, all of its history.
func ledger(ts *testscript.TestScript, _ bool, args []string) {
	runGit(ts, "fetch", "-q", "origin")
	if len(args) == 0 {
		runGit(ts, "log", "-p", "--text", "origin/sluice/receipts")
		return
	}
	runGit(ts, "show", "origin/sluice/receipts:"+args[0])
}
