package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/policy"
)

// The idle tiers, which are the values that pauseWhenIdle takes.
const (
	idleShort  = 2 * 24 * time.Hour
	idleMiddle = 7 * 24 * time.Hour
	idleLong   = 14 * 24 * time.Hour
)

// activity is when a person last acted. The forge is asked at most once for a
// tip, and only if that tip is too old to keep a job going.
type activity struct {
	tip  string
	last time.Time
	ask  func() (time.Time, error)
	// asked says that last is final, or else err why it is unknown.
	asked bool
	err   error
}

// tier returns the idle tier that holds, if it is least or longer, and else 0.
func (a *activity) tier(now time.Time, least time.Duration) (time.Duration, error) {
	if a.tip == "" || now.Sub(a.last) < least {
		return 0, nil
	}
	if !a.asked {
		var last time.Time
		last, a.err = a.ask()
		a.asked, a.last = true, latest(a.last, last)
	}
	for _, tier := range []time.Duration{idleLong, idleMiddle, idleShort} {
		if tier >= least && now.Sub(a.last) >= tier && a.err != nil {
			return 0, a.err
		} else if tier >= least && now.Sub(a.last) >= tier {
			return tier, nil
		}
	}
	return 0, nil
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// readActivity starts from the default branch's tip, if any job cares.
func (w *World) readActivity(ctx context.Context) error {
	if w.Tip == "" || !slices.ContainsFunc(w.Code.Jobs, func(j *cue.Job) bool { return j.PauseWhenIdle > 0 }) {
		return nil
	}
	if w.activity.tip != w.Tip {
		tip, err := w.Git.Commit(w.Tip)
		if err != nil {
			return err
		}
		if w.activity = (activity{tip: w.Tip}); byPerson(tip) {
			w.activity.last = tip.Time
		}
	}
	w.activity.ask = func() (time.Time, error) { return w.lastActed(ctx, w.Clock.Now().Add(-idleLong)) }
	return nil
}

// byPerson goes by the addresses that bots, CI and Sluice commit with.
func byPerson(c git.Commit) bool {
	email := strings.ToLower(c.AuthorEmail)
	return !strings.Contains(email, "[bot]") && !strings.HasSuffix(email, "@sluice.invalid") &&
		!slices.Contains([]string{"action@github.com", "actions@github.com", "teabot@gitea.io", "bot@renovateapp.com"}, email)
}

// lastActed returns the latest push, merge, issue, pull request or comment of a
// person, or the zero time if there was none since then.
func (w *World) lastActed(ctx context.Context, since time.Time) (last time.Time, err error) {
	if w.Forge == nil {
		return w.lastCommit(ctx, since, nil)
	}
	posts, err := w.Forge.Posts(ctx, since)
	if err != nil {
		return last, err
	}
	// The runner may have an ordinary account, which its notices give away.
	runners := map[int64]bool{}
	for _, post := range posts {
		runners[post.By.ID] = runners[post.By.ID] || strings.HasPrefix(post.Body, noticeMarker)
	}
	if w.run.Run != "" {
		self, err := w.Forge.Self(ctx)
		if err != nil {
			return last, err
		}
		runners[self.ID] = true
	}
	person := func(who policy.Person) bool {
		return !who.Bot && who.ID > 0 && (!runners[who.ID] || policy.PanelOf(w.Policy).Name(who) != "")
	}
	for _, post := range posts {
		if person(post.By) && !strings.HasPrefix(post.Body, noticeMarker) {
			last = latest(last, post.At)
		}
	}
	// A merge queue's bot merges only what a person has queued.
	acted := func(u forge.Update) bool { return person(u.By) || strings.HasPrefix(u.By.Login, "github-merge-queue") }
	updates, err := w.Forge.Updates(ctx, w.Repo.DefaultBranch, func(u forge.Update) bool { return acted(u) || u.At.Before(since) })
	if errors.Is(err, forge.ErrUnsupported) {
		pushed, err := w.lastCommit(ctx, since, person)
		return latest(last, pushed), err
	}
	if i := slices.IndexFunc(updates, acted); i >= 0 {
		last = latest(last, updates[i].At)
	}
	return last, err
}

// lastCommit stands in where no record of pushes is kept. With person, a bot's
// commit counts if a person merged it.
func (w *World) lastCommit(ctx context.Context, since time.Time, person func(policy.Person) bool) (last time.Time, err error) {
	err = w.Git.Walk(ctx, w.Tip, func(c git.Commit) (bool, error) {
		if c.Time.Before(since) {
			return false, nil
		}
		if byPerson(c) {
			last = c.Time
		} else if person != nil {
			pulls, err := w.Forge.MergedPulls(ctx, c.Hash)
			if err != nil {
				return false, err
			}
			if len(pulls) > 0 && person(pulls[0].MergedBy) {
				last = pulls[0].MergedAt
			}
		}
		return last.IsZero(), nil
	})
	return last, err
}

// pauseIdle holds a job that has opted in while nobody is around. Naming it is a person's act.
func (p *planner) pauseIdle(s *Step) {
	after := s.job.PauseWhenIdle
	if after == 0 || p.named[s.Name] || p.activity == nil {
		return
	}
	if tier, err := p.activity.tier(p.gate.Now, after); err != nil {
		s.Cause = "it does not pause for idleness, since people's activity could not be read"
	} else if tier > 0 {
		s.hold(Idle, fmt.Sprintf("idle tier %s: no person has acted in the repository for that long, and it pauses after %s; a push, an issue or a comment resumes it",
			cue.FormatDuration(tier), cue.FormatDuration(after)), "")
	}
}
