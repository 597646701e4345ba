package receipts

import (
	"slices"
	"time"
)

// A Proposal is the change that a job last proposed, and its latest pull request.
type Proposal struct {
	Change `json:"change,omitzero"`
	Offer  `json:"offer,omitzero"`
	// Declined lists the latest changes that a person closed unmerged.
	Declined []string `json:"declined,omitempty"`
}

// A Change is what one run of a job proposes.
type Change struct {
	// ID depends on the paths and their content alone. It is empty where the job changed nothing.
	ID string    `json:"id,omitempty"`
	At time.Time `json:"at"`
	// Base is the commit of the default branch that the job ran on.
	Base    string `json:"base,omitempty"`
	Summary string `json:"summary,omitempty"`
	// Files holds the new content by path, until a pull request has it.
	Files      map[string]Output `json:"files,omitempty"`
	Executable []string          `json:"executable,omitempty"`
	Deleted    []string          `json:"deleted,omitempty"`
}

// A PullState is how a pull request stands. It is empty until there is one.
type PullState string

// The states.
const (
	PullOpen   PullState = "open"
	PullMerged PullState = "merged"
	PullClosed PullState = "closed"
)

// An Offer is a proposal's branch and pull request, as a run last saw them.
type Offer struct {
	// Round counts the job's earlier pull requests. Each has a branch of its
	// own, so that no push is ever forced.
	Round  int    `json:"round,omitzero"`
	Branch string `json:"branch,omitempty"`
	// Commit is the runner's last on the branch, and Offered the change that it holds.
	Commit  string    `json:"commit,omitempty"`
	Offered string    `json:"offered,omitempty"`
	Pull    int       `json:"pull,omitzero"`
	URL     string    `json:"url,omitempty"`
	State   PullState `json:"state,omitempty"`
	// Seen is where the default branch and Branch were when the forge told State.
	Seen string `json:"seen,omitempty"`
	// Waits says why the change is in no pull request yet.
	Waits string `json:"waits,omitempty"`
}

// Owed reports whether the change has yet to reach a pull request.
func (p *Proposal) Owed() bool {
	return p != nil && len(p.Files)+len(p.Deleted) > 0 && !slices.Contains(p.Declined, p.ID)
}
