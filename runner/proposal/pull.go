package proposal

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
)

// ErrNotOpened means that the branch is pushed, and has no pull request.
var ErrNotOpened = errors.New("its pull request was not opened")

// A Request asks to merge a branch. It is the one way in which Sluice opens a
// pull request, for a job or for a person.
type Request struct {
	Branch, Base string
	// Head is the commit that Branch moves to, from Old, which is empty for a new branch.
	Old, Head   string
	Title, Body string
	// Pull is the branch's open pull request, where the caller knows it.
	Pull forge.Pull
}

// Send pushes the branch, never by force, and returns its one open pull request.
// It reports whether it opened that itself.
func (r Request) Send(ctx context.Context, remote *git.Remote, pulls forge.Pulls) (pull forge.Pull, opened bool, err error) {
	if r.Head != r.Old {
		if err := remote.Push(ctx, r.Branch, r.Old, r.Head); err != nil {
			return pull, false, fmt.Errorf("pushing branch %s: %w", r.Branch, err)
		}
	}
	if r.Pull.Open {
		return r.Pull, false, nil
	}
	pull, err = pulls.CreatePull(ctx, r.Branch, r.Base, r.Title, r.Body)
	if err == nil {
		return pull, true, nil
	}
	// A forge refuses a second one for a branch, and may have opened this one without saying so.
	if !errors.Is(err, forge.ErrForbidden) {
		open, _ := pulls.OpenPulls(ctx)
		for _, pull := range open {
			if pull.Branch == r.Branch && !pull.Fork && pull.Base == r.Base {
				return pull, false, nil
			}
		}
	}
	return forge.Pull{}, false, fmt.Errorf("branch %s is pushed, but %w: %w", r.Branch, ErrNotOpened, err)
}
