package setup

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/forge/github"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/loopforge"
	"github.com/sluice-ci/sluice/internal/workflow"
)

func TestOwnersOf(t *testing.T) {
	const path = "policy/team/people.cue"
	for pattern, want := range map[string]bool{
		"*": true, "*.cue": true, "/policy/": true, "policy": true, "team/": true, "/policy/**": true, "**/team": true, "/" + path: true,
		"/policy/*": false, "/team/": false, "people.cue/": false, "/Policy/": false, "# *": false, "/pol": false,
	} {
		if got := strings.Join(ownersOf("* @first\r\n"+pattern+" @last # why\r\n", path), " "); (got == "@last") != want {
			t.Errorf("%q: owned by %s", pattern, got)
		}
	}
}

func TestRefusedSettingLeavesNoKey(t *testing.T) {
	for _, refused := range []string{"/deployment-branch-policies", "/" + workflow.RunnerKey} {
		server := loopforge.New()
		token, repo := server.AddUser("ada", 1, false), server.AddRepo("acme/ops", true)
		repo.Configure(func(s *loopforge.Settings) { s.Admins = []string{"ada"} })
		server.Use(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method != http.MethodGet && strings.HasSuffix(r.URL.Path, refused) {
					http.Error(w, "{}", http.StatusForbidden)
					return
				}
				next.ServeHTTP(w, r)
			})
		})
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		defer server.Close()
		client, err := github.New(server.URL, repo.Name, token)
		if err != nil {
			t.Fatal(err)
		}
		site, err := Open(t.Context(), client, forge.GitHub, git.NewRemote(repo.Git(), git.NewStore()), "main")
		if err != nil {
			t.Fatal(err)
		}

		listed := false
		subject := Subject{Files: fstest.MapFS{}, Config: &cue.Config{Policy: &cue.Policy{}}, Site: site,
			ListKey: func(context.Context, string) (func() error, error) {
				listed = true
				return func() error { listed = false; return nil }, nil
			}}
		for _, fix := range Fixes(Inspect(t.Context(), subject)) {
			err = errors.Join(err, fix.Apply(t.Context()))
		}
		if stored := repo.Secret(workflow.Environment, workflow.RunnerKey) != ""; err == nil || listed || stored {
			t.Errorf("with %s refused: error %v, listed %t, stored %t", refused, err, listed, stored)
		}
	}
}
