package sim

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/policy"
)

const (
	repoName = "acme/ops"
	webURL   = "https://forge.example.com/" + repoName
)

// A Forge keeps a repository's issues, pull requests and record of updates, as GitHub does.
type Forge struct {
	// Info is what it says of the repository.
	Info forge.Repo

	repo *Repo

	mu      sync.Mutex
	serial  int
	issues  []*issue
	pulls   []*forge.Pull
	threads map[int][]forge.Comment
	posts   []forge.Post
	// updates is the default branch's record, oldest first.
	updates  []forge.Update
	rewrites map[string][]forge.Update
}

func newForge(r *Repo) *Forge {
	return &Forge{repo: r, threads: map[int][]forge.Comment{}, rewrites: map[string][]forge.Update{},
		Info: forge.Repo{ID: 42, Name: repoName, URL: webURL, DefaultBranch: Main, Private: true, HasIssues: true}}
}

// As returns a person's client, whose calls never fail.
func (f *Forge) As(who policy.Person) forge.Client {
	return &client{Forge: f, self: who, call: func(_ context.Context, _ Call, do func() error) error { return do() }}
}

// Force moves a branch by force, or deletes it if commit is "", and records that.
// Repo.Git.SetBranch does the same and leaves no record, as on Gitea.
func (f *Forge) Force(branch, commit string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rewrites[branch] = append(f.rewrites[branch], f.move(branch, commit))
}

func (f *Forge) move(branch, commit string) forge.Update {
	before := f.repo.Git.Branch(branch)
	f.repo.Git.SetBranch(branch, commit)
	return forge.Update{ID: int64(len(f.updates) + len(f.rewrites[branch]) + 1), Before: before, After: commit, At: f.now(), By: Bo}
}

func (f *Forge) advance(commit string, merge bool) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	update := f.move(Main, commit)
	update.Merge = merge
	f.updates = append(f.updates, update)
	return commit
}

func (f *Forge) now() time.Time { return f.repo.Now().Truncate(time.Second) }

// A client is one account's view of a Forge.
type client struct {
	*Forge
	self policy.Person
	call Intercept
}

// ask makes a call under the forge's lock.
func ask[T any](ctx context.Context, c *client, call Call, do func() (T, error)) (T, error) {
	return get(ctx, c.call, call, func() (T, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		return do()
	})
}

// tell is ask for a call without an answer.
func (c *client) tell(ctx context.Context, op string, do func() error) error {
	_, err := ask(ctx, c, Call{Op: op}, func() (struct{}, error) { return struct{}{}, do() })
	return err
}

func (c *client) Repo(ctx context.Context) (forge.Repo, error) {
	return ask(ctx, c, Call{Op: "Repo"}, func() (forge.Repo, error) {
		info := c.Info
		info.Clock = c.now()
		return info, nil
	})
}

func (c *client) Self(ctx context.Context) (policy.Person, error) {
	return ask(ctx, c, Call{Op: "Self"}, func() (policy.Person, error) { return c.self, nil })
}

func (c *client) Updates(ctx context.Context, branch string, enough func(forge.Update) bool) ([]forge.Update, error) {
	updates, err := ask(ctx, c, Call{Op: "Updates"}, func() ([]forge.Update, error) { return slices.Clone(c.updates), nil })
	if err != nil || branch != Main {
		return nil, err
	}
	slices.Reverse(updates)
	if i := slices.IndexFunc(updates, enough); i >= 0 {
		updates = updates[:i+1]
	}
	return updates, nil
}

func (c *client) Rewrites(ctx context.Context, branch string) ([]forge.Update, error) {
	return ask(ctx, c, Call{Op: "Rewrites"}, func() ([]forge.Update, error) { return slices.Clone(c.rewrites[branch]), nil })
}
