package loopforge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/git/server"
)

const (
	defaultBranch = "main"
	heads         = "refs/heads/"
)

// A Repo is a repository whose default branch is main. Its methods act as the
// person whose login they are given.
type Repo struct {
	ID   int64
	Name string // "owner/name"

	forge    *Forge
	git      *git.Memory
	settings Settings
	created  time.Time
	owner    *user
	activity []update // oldest first
	issues   []*issue // by number, pull requests too
	labels   []*label
	trust    trust
}

// Settings are a repository's switches.
type Settings struct {
	Private bool
	// NoActionsPulls forbids bots to open or approve pull requests.
	NoActionsPulls bool
	NoIssues       bool
	// Readers are logins without push access, whose labels are dropped.
	Readers []string
	// Admins are the logins that may read and change rulesets, Environments and secrets.
	Admins []string
	// FreePlan has neither rulesets nor Environments.
	FreePlan bool
	// Classic protects the default branch in the older way, with administrators exempt.
	Classic bool
	// Inactive has disabled every workflow, as after 60 quiet days.
	Inactive bool
	// Lag hides a change from the activity, and a merge from its commits' pull requests, for that long.
	Lag time.Duration
	// MoveApprovals makes approvals name the new head after a force-push, as reported of GitHub.
	MoveApprovals bool
}

// An update is one entry of the activity.
type update struct {
	id                          int64
	kind, branch, before, after string
	by                          *user
	at                          time.Time
}

// AddRepo makes an empty repository named "owner/name".
func (f *Forge) AddRepo(name string, private bool) *Repo {
	f.mu.Lock()
	defer f.mu.Unlock()
	owner, _, _ := strings.Cut(name, "/")
	r := &Repo{ID: f.newID(), Name: name, forge: f, git: git.NewMemory(defaultBranch), settings: Settings{Private: private}, created: f.now()}
	r.owner = cmp.Or(f.users[owner], &user{login: owner, id: f.newID()})
	f.repos[strings.ToLower(name)] = r
	return r
}

// CloneURL is the repository's git address on a started forge.
func (r *Repo) CloneURL() string { return r.forge.URL + "/" + r.Name + ".git" }

// Git is the repository's content. What changes through it leaves no record.
func (r *Repo) Git() *git.Memory { return r.git }

// Configure changes the settings.
func (r *Repo) Configure(change func(*Settings)) {
	r.forge.mu.Lock()
	defer r.forge.mu.Unlock()
	change(&r.settings)
}

// as runs an action under the forge's lock.
func (r *Repo) as(login string, action func(*user) error) error {
	r.forge.mu.Lock()
	defer r.forge.mu.Unlock()
	u := r.forge.users[login]
	if u == nil {
		return fmt.Errorf("the forge has no user %q", login)
	}
	return action(u)
}

func (u *user) email() string { return u.login + "@example.com" }

// Commit pushes one commit to a branch. A new branch starts from main.
func (r *Repo) Commit(by, branch, message string, changes map[string]git.Change) (hash string, err error) {
	err = r.as(by, func(u *user) error {
		hash, err = r.git.Store().Write(git.NewCommit{
			Parent:  cmp.Or(r.git.Branch(branch), r.git.Branch(defaultBranch)),
			Changes: changes, Message: message, Author: u.login, Email: u.email(), Time: r.forge.now(),
		})
		if err != nil {
			return err
		}
		return r.push(u, branch, hash)
	})
	return hash, err
}

// Push moves a branch to a commit of the repository's store, by force if need
// be, or deletes it if hash is "".
func (r *Repo) Push(by, branch, hash string) error {
	return r.as(by, func(u *user) error { return r.push(u, branch, hash) })
}

func (r *Repo) push(by *user, branch, hash string) error {
	old, kind := r.git.Branch(branch), "push"
	switch {
	case old == hash:
		return nil
	case hash == "" && branch == defaultBranch:
		return errors.New("refusing to delete the current branch")
	case hash == "":
		kind = "branch_deletion"
	case old == "":
		kind = "branch_creation"
	default:
		if forward, err := server.Descends(r.git.Store(), hash, old); err != nil {
			return err
		} else if !forward {
			kind = "force_push"
		}
	}
	return r.move(by, kind, branch, hash)
}

// move is the one way that a branch changes.
func (r *Repo) move(by *user, kind, branch, hash string) error {
	u := update{r.forge.newID(), kind, branch, r.git.Branch(branch), hash, by, r.forge.now()}
	r.git.SetBranch(branch, hash)
	r.activity = append(r.activity, u)
	for _, i := range r.issues {
		if i.pull != nil && i.open() {
			if err := r.follow(i, u); err != nil {
				return err
			}
		}
	}
	return nil
}

// settled reports whether answers that lag know of what happened then.
func (r *Repo) settled(at time.Time) bool {
	return r.settings.Lag == 0 || r.forge.now().Sub(at) >= r.settings.Lag
}

func (r *Repo) gitServer(by *user) server.Repo {
	return server.Repo{Store: r.git.Store(), Head: heads + defaultBranch, Refs: r.refs, Update: func(ref, old, new string) error {
		r.forge.mu.Lock()
		defer r.forge.mu.Unlock()
		branch, ok := strings.CutPrefix(ref, heads)
		if !ok {
			return errors.New("denied: only branches can be pushed")
		}
		if now := r.git.Branch(branch); now != old {
			return fmt.Errorf("cannot lock ref '%s': is at %s but expected %s", ref, orZeros(now), orZeros(old))
		}
		return r.push(by, branch, new)
	}}
}

func (r *Repo) refs() map[string]string {
	r.forge.mu.Lock()
	defer r.forge.mu.Unlock()
	all, _ := r.git.Refs(context.Background()) // fails only with its context
	refs := map[string]string{}
	for name, hash := range all.Branches {
		refs[heads+name] = hash
	}
	for _, i := range r.issues {
		if i.pull != nil {
			refs[fmt.Sprintf("refs/pull/%d/head", i.number)] = i.pull.head
		}
	}
	return refs
}

func orZeros(hash string) string { return cmp.Or(hash, strings.Repeat("0", 40)) }
