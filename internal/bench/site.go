//go:build unix

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/loopforge"
)

// A site is a project on a loopback forge, with one approver.
type site struct {
	*bench
	forge *loopforge.Forge
	repo  *loopforge.Repo
	dir   string
	// runner and approver are the variables that each runs with.
	runner, approver []string
	approverKey      string
	// delay is added to every request.
	delay              atomic.Int64
	apiCalls, gitCalls atomic.Int64
	// serveGit, if set, answers git's requests in the forge's place.
	serveGit atomic.Pointer[cgi.Handler]
}

func (b *bench) host(p project) *site {
	s := &site{bench: b, forge: loopforge.New(), dir: must(os.MkdirTemp(b.dir, "site-"))}
	s.repo = s.forge.AddRepo("bench/repo", true)
	check(s.forge.Start())
	s.forge.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Duration(s.delay.Load()))
			if !isGit(r) {
				s.apiCalls.Add(1)
			} else if s.gitCalls.Add(1); s.serveGit.Load() != nil {
				// CGI takes no chunked body.
				body := must(io.ReadAll(r.Body))
				r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
				s.serveGit.Load().ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	runnerKey, runnerPublic, err := keys.GenerateRunner()
	check(err)
	approverKey, approverPublic, err := keys.GenerateRunner()
	check(err)
	s.approverKey = filepath.Join(s.dir, "key")
	check(os.WriteFile(s.approverKey, []byte(approverKey), 0o600))
	s.runner = []string{"SLUICE_RUNNER_KEY=" + runnerKey, "SLUICE_TOKEN=" + s.forge.AddUser("ci", 1, true)}
	s.approver = []string{"SLUICE_TOKEN=" + s.forge.AddUser("ada", 2, false)}

	changes := map[string]git.Change{"policy/people.cue": {Data: fmt.Appendf(nil, "package policy\n\nrunnerKeys: [{key: %q}]\napprovers: ada: {id: 2, keys: [%q]}\n",
		strings.TrimSpace(runnerPublic), strings.TrimSpace(approverPublic))}}
	for name, content := range p.files {
		changes[name] = git.Change{Data: []byte(content)}
	}
	must(s.repo.Commit("ada", "main", "Add the jobs", changes))
	return s
}

// clone checks the default branch out with stock git: one commit, as Actions does.
func (s *site) clone() string {
	dir := must(os.MkdirTemp(s.dir, "clone-"))
	url := strings.Replace(s.repo.CloneURL(), "://", "://ada:"+strings.TrimPrefix(s.approver[0], "SLUICE_TOKEN=")+"@", 1)
	process{dir: dir, argv: []string{"git", "clone", "-q", "--depth=1", url, "."}}.run()
	process{dir: dir, argv: []string{"git", "remote", "set-url", "origin", s.repo.CloneURL()}}.run()
	return dir
}

func (s *site) command(dir string, env []string, want string, args ...string) process {
	return process{dir: dir, env: env, argv: append([]string{s.sluice}, args...), want: want}
}

// idle is a run that finds nothing due, and so must commit nothing.
func (s *site) idle(dir string) process {
	return s.command(dir, s.runner, "nothing was committed", "run")
}

// requests counts what one run of p asks of the forge.
func (s *site) requests(p process) string {
	s.apiCalls.Store(0)
	s.gitCalls.Store(0)
	p.run()
	return fmt.Sprintf("%d (%d)", s.apiCalls.Load()+s.gitCalls.Load(), s.apiCalls.Load())
}
