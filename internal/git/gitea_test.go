package git

import (
	"testing"

	"github.com/sluice-ci/sluice/internal/testenv/gitea"
)

func TestAgainstGitea(t *testing.T) {
	server := gitea.Start(t)
	t.Cleanup(gitea.Stop)
	owner := server.User(t, "ada")
	connector := func(t *testing.T, token string) func() *Remote {
		repo := server.Repo(t, owner)
		return func() *Remote { return NewRemote(must(Dial(repo.GitURL, token)), NewStore()) }
	}
	t.Run("push", func(t *testing.T) { pushIsCompareAndSwap(t, connector(t, owner.Token)) })
	t.Run("walk", func(t *testing.T) { walkDeepensAndNeedFillsIn(t, connector(t, owner.Token)) })
	is(t, errOf(connector(t, "wrong")().Refs(t.Context())), ErrDenied)
}
