package loopforge

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice-ci/sluice/internal/git/server"
)

// A Style is a way to merge.
type Style string

// The ways to merge.
const (
	MergeCommit Style = "merge"
	Squash      Style = "squash"
	Rebase      Style = "rebase"
	// Queue makes a merge commit, which the activity credits to the queue's bot.
	Queue Style = "queue"
)

// A Verdict is the state of a review.
type Verdict string

// The states that a person can give a review.
const (
	Approved         Verdict = "APPROVED"
	ChangesRequested Verdict = "CHANGES_REQUESTED"
	Commented        Verdict = "COMMENTED"
	Pending          Verdict = "PENDING"
)

// A pull is the part of an issue that makes it a pull request.
type pull struct {
	branch, base     string // names
	head, baseCommit string
	reviews          []*review
	mergeCommit      string
	mergedBy         *user    // nil until merged
	introduced       []string // the commits that merging brought to the base
}

type review struct {
	id           int64
	by           *user
	state        Verdict
	commit, body string
	at           time.Time
}

// OpenPull opens a pull request from a branch to main, and returns its number.
func (r *Repo) OpenPull(by, branch, title string) (number int, err error) {
	err = r.as(by, func(u *user) error {
		i, err := r.openPull(u, branch, defaultBranch, title, "")
		if err == nil {
			number = i.number
		}
		return err
	})
	return number, err
}

// Review reviews a pull request's present head.
func (r *Repo) Review(number int, by string, verdict Verdict) error {
	return r.onPull(number, by, func(i *issue, u *user) error {
		_, err := r.review(i, u, verdict, "")
		return err
	})
}

// Dismiss dismisses a reviewer's last approval or objection.
func (r *Repo) Dismiss(number int, reviewer string) error {
	return r.onPull(number, reviewer, func(i *issue, u *user) error {
		for at := len(i.pull.reviews) - 1; at >= 0; at-- {
			if v := i.pull.reviews[at]; v.by == u && (v.state == Approved || v.state == ChangesRequested) {
				v.state = "DISMISSED"
				return nil
			}
		}
		return fmt.Errorf("%s has no review to dismiss", reviewer)
	})
}

// Merge merges a pull request, and returns the new tip of its base.
func (r *Repo) Merge(number int, by string, style Style) (hash string, err error) {
	err = r.onPull(number, by, func(i *issue, u *user) error {
		err := r.merge(i, u, style)
		hash = i.pull.mergeCommit
		return err
	})
	return hash, err
}

func (r *Repo) onPull(number int, by string, action func(*issue, *user) error) error {
	return r.as(by, func(u *user) error {
		i := r.issue(number)
		if i == nil || i.pull == nil {
			return fmt.Errorf("there is no pull request %d", number)
		}
		return action(i, u)
	})
}

func (r *Repo) openPull(by *user, branch, base, title, body string) (*issue, error) {
	p := &pull{branch: branch, base: base, head: r.git.Branch(branch), baseCommit: r.git.Branch(base)}
	if by.bot && r.settings.NoActionsPulls {
		return nil, refuse(http.StatusForbidden, "GitHub Actions is not permitted to create or approve pull requests.")
	}
	if p.head == "" || p.baseCommit == "" || title == "" {
		return nil, invalid("invalid", "A pull request needs a title, and a head and a base that exist.")
	}
	for _, i := range r.issues {
		if i.pull != nil && i.open() && i.pull.branch == branch && i.pull.base == base {
			return nil, invalid("custom", "A pull request already exists for %s:%s.", r.owner.login, branch)
		}
	}
	if behind, err := server.Descends(r.git.Store(), p.baseCommit, p.head); err != nil {
		return nil, err
	} else if behind {
		return nil, invalid("custom", "No commits between %s and %s", base, branch)
	}
	i := r.newIssue(by, title, body)
	i.pull = p
	return i, nil
}

func (r *Repo) review(i *issue, by *user, verdict Verdict, body string) (*review, error) {
	if by == i.author && (verdict == Approved || verdict == ChangesRequested) {
		return nil, invalid("custom", "Can not approve or request changes on your own pull request")
	}
	if by.bot && verdict == Approved && r.settings.NoActionsPulls {
		return nil, invalid("custom", "GitHub Actions is not permitted to approve pull requests.")
	}
	v := &review{r.forge.newID(), by, verdict, i.pull.head, body, r.forge.now()}
	i.pull.reviews = append(i.pull.reviews, v)
	return v, nil
}

// combine writes the commits of a merge, and moves no branch.
func (r *Repo) combine(i *issue, by *user, style Style, at time.Time) (string, error) {
	m := server.Merger{Store: r.git.Store(), Name: by.login, Email: by.email(), Time: at}
	base := r.git.Branch(i.pull.base)
	switch style {
	case MergeCommit, Queue:
		return m.Merge(base, i.pull.head, fmt.Sprintf("Merge pull request #%d from %s/%s\n\n%s\n", i.number, r.owner.login, i.pull.branch, i.title))
	case Squash:
		return m.Squash(base, i.pull.head, fmt.Sprintf("%s (#%d)\n", i.title, i.number))
	case Rebase:
		return m.Rebase(base, i.pull.head)
	}
	return "", invalid("invalid", "%q is not a way to merge", style)
}

func (r *Repo) merge(i *issue, by *user, style Style) error {
	if !i.open() {
		return refuse(http.StatusMethodNotAllowed, "Pull Request is not mergeable")
	}
	tip, err := r.combine(i, by, style, r.forge.now())
	if errors.Is(err, server.ErrConflict) {
		return refuse(http.StatusMethodNotAllowed, "Pull Request is not mergeable: %s", err)
	}
	if err == nil {
		err = r.markMerged(i, by, r.git.Branch(i.pull.base), tip)
	}
	if err != nil {
		return err
	}
	if style == Queue {
		return r.move(&user{login: "github-merge-queue[bot]", id: 118344674, bot: true}, "merge_queue_merge", i.pull.base, tip)
	}
	return r.move(by, "pr_merge", i.pull.base, tip)
}

func (r *Repo) markMerged(i *issue, by *user, before, tip string) (err error) {
	if i.pull.introduced, err = server.Between(r.git.Store(), before, tip); err != nil {
		return err
	}
	i.pull.baseCommit, i.pull.mergeCommit, i.pull.mergedBy = before, tip, by
	r.record(i, by, "merged", tip)
	r.setOpen(i, by, false)
	return nil
}

// follow brings an open pull request up to date with a branch's change.
func (r *Repo) follow(i *issue, u update) error {
	switch p := i.pull; {
	case u.branch != p.branch && u.branch != p.base:
	case u.after == "":
		r.setOpen(i, u.by, false)
	case u.branch == p.branch:
		p.head, i.updated = u.after, u.at
		if u.kind == "force_push" {
			r.record(i, u.by, "head_ref_force_pushed", u.after)
			for _, v := range p.reviews {
				if v.state == Approved && r.settings.MoveApprovals {
					v.commit = u.after
				}
			}
		}
	default: // however its head reached the base, it now shows as merged
		reached, err := server.Descends(r.git.Store(), u.after, p.head)
		if err != nil || !reached {
			return err
		}
		return r.markMerged(i, u.by, u.before, p.head)
	}
	return nil
}
