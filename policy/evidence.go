package policy

import "time"

// A Merge is what the forge and git history show about the pull request that
// brought a decision's bytes to the default branch. The ledger keeps it, so
// that an audit needs no forge.
type Merge struct {
	Pull int `json:"pull"`
	// Before and After are the branch's tips on either side of the merge.
	Before   string    `json:"before"`
	After    string    `json:"after"`
	MergedAt time.Time `json:"merged_at"`
	MergedBy Person    `json:"merged_by"`
	// Attachments is the git tree of what the pull request showed beside the decision.
	Attachments string `json:"attachments,omitempty"`
	// Reviews holds every decisive review, oldest first.
	Reviews []Review `json:"reviews,omitempty"`
	// ForcePushedAt is the last force-push to the pull request's branch.
	ForcePushedAt time.Time `json:"force_pushed_at,omitzero"`
}

// A Person is a forge account. Deleted and system accounts have an ID below 1.
type Person struct {
	ID    int64  `json:"id"`
	Login string `json:"login"`
	Bot   bool   `json:"bot,omitempty"`
}

// A Verdict is what a decisive review said.
type Verdict string

// The verdicts. A dismissed review revives no earlier one.
const (
	Approved  Verdict = "approved"
	Objected  Verdict = "objected"
	Dismissed Verdict = "dismissed"
)

// A Review is one person's verdict on a pull request.
type Review struct {
	By      Person    `json:"by"`
	Verdict Verdict   `json:"verdict"`
	At      time.Time `json:"at"`
	Commit  string    `json:"commit,omitempty"`
	// SameBytes says that Commit holds the decision's bytes, and its attachments.
	SameBytes bool `json:"same_bytes"`
}
