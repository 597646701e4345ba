package forgetest

import (
	"fmt"
	"testing"

	"github.com/sluice-ci/sluice/internal/forge"
	client "github.com/sluice-ci/sluice/internal/forge/gitea"
	"github.com/sluice-ci/sluice/internal/testenv/gitea"
	"github.com/sluice-ci/sluice/policy"
)

// Gitea makes a world on the test binary's Gitea.
func Gitea(t *testing.T) (*World, *gitea.Repo) {
	server := gitea.Start(t)
	w := &World{Kind: forge.Gitea, PageSize: gitea.PageSize, Tokens: map[string]string{}, IDs: map[string]int64{}, t: t}
	users := map[string]gitea.User{}
	for _, login := range []string{Ada, Bo, Cy, Reader} {
		u := server.User(t, login)
		users[login], w.IDs[login], w.Tokens[login] = u, u.ID, u.Token
	}
	repo := server.Repo(t, users[Ada], users[Bo], users[Cy])
	repo.Invite(t, users[Reader], "read")
	w.people, w.Name, w.GitURL = onGitea{t, repo, users, map[string]int64{}}, repo.Name, repo.GitURL
	w.connect = func(token string) (forge.Client, error) { return client.New(server.APIURL, w.Name, token) }
	w.begin()
	return w, repo
}

type onGitea struct {
	t          *testing.T
	repo       *gitea.Repo
	users      map[string]gitea.User
	lastReview map[string]int64
}

func (g onGitea) Review(pull int, by string, verdict policy.Verdict) {
	states := map[policy.Verdict]string{policy.Approved: gitea.Approve, policy.Objected: gitea.RequestChanges}
	g.lastReview[by] = g.repo.Review(g.t, g.users[by], pull, states[verdict])
}

func (g onGitea) Remark(pull int, by string, times int) {
	remark := gitea.Fields{"event": gitea.Comment, "body": "Noted.", "commit_id": g.repo.Settle(g.t, pull)}
	for range times {
		g.repo.Call(g.t, g.users[by], "POST", fmt.Sprintf("/pulls/%d/reviews", pull), remark, nil)
	}
}

func (g onGitea) Dismiss(pull int, by string) { g.repo.Dismiss(g.t, pull, g.lastReview[by]) }

func (g onGitea) Merge(pull int, by, style string) { g.repo.Merge(g.t, g.users[by], pull, style) }

func (onGitea) Styles() []string {
	return []string{gitea.Merge, gitea.Squash, gitea.Rebase, gitea.RebaseMerge, gitea.FastForward}
}

func (g onGitea) TurnIssuesOff() { g.repo.Set(g.t, gitea.Fields{"has_issues": false}) }
