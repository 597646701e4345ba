package forgetest

import (
	"testing"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/forge/github"
	"github.com/sluice-ci/sluice/internal/loopforge"
	"github.com/sluice-ci/sluice/policy"
)

// GitHub makes a world on a stand-in of its own.
func GitHub(t *testing.T) (*World, *loopforge.Forge, *loopforge.Repo) {
	w := &World{Kind: forge.GitHub, PageSize: 100, Name: "acme/jobs", Tokens: map[string]string{}, IDs: map[string]int64{}, t: t}
	server := loopforge.New()
	w.check(server.Start())
	t.Cleanup(server.Close)
	for i, login := range []string{Ada, Bo, Cy, Reader} {
		w.IDs[login] = int64(1000 + i)
		w.Tokens[login] = server.AddUser(login, w.IDs[login], false)
	}
	repo := server.AddRepo(w.Name, true)
	repo.Configure(func(s *loopforge.Settings) { s.Readers = []string{Reader} })
	w.people, w.GitURL = onGitHub{w, repo}, repo.CloneURL()
	w.connect = func(token string) (forge.Client, error) { return github.New(server.URL+"/api/v3", w.Name, token) }
	w.begin()
	return w, server, repo
}

type onGitHub struct {
	w    *World
	repo *loopforge.Repo
}

func (g onGitHub) Review(pull int, by string, verdict policy.Verdict) {
	states := map[policy.Verdict]loopforge.Verdict{policy.Approved: loopforge.Approved, policy.Objected: loopforge.ChangesRequested}
	g.w.check(g.repo.Review(pull, by, states[verdict]))
}

func (g onGitHub) Remark(pull int, by string, times int) {
	for range times {
		g.w.check(g.repo.Review(pull, by, loopforge.Commented))
	}
}

func (g onGitHub) Dismiss(pull int, by string) { g.w.check(g.repo.Dismiss(pull, by)) }

func (g onGitHub) Merge(pull int, by, style string) {
	_, err := g.repo.Merge(pull, by, loopforge.Style(style))
	g.w.check(err)
}

func (onGitHub) Styles() []string { return []string{"merge", "squash", "rebase", "queue"} }

func (g onGitHub) TurnIssuesOff() {
	g.repo.Configure(func(s *loopforge.Settings) { s.NoIssues = true })
}
