// Package forge describes what Sluice asks of a code host. Its subpackages
// adapt GitHub and Gitea: they report facts, and never judge them. Nothing here
// approves or merges a pull request.
package forge

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/policy"
)

// Errors that callers tell apart, with errors.Is.
var (
	// ErrUnreachable is a network fault, a 5xx or a rate limit that outlasted the retries.
	ErrUnreachable = errors.New("the forge is unreachable")
	// ErrForbidden means that the token or a setting does not allow the call.
	ErrForbidden = errors.New("the forge refused")
	// ErrNotFound may also mean missing access: it never proves absence.
	ErrNotFound = errors.New("not found on the forge")
	// ErrUnsupported means that this kind of forge has no such thing.
	ErrUnsupported = errors.New("this forge does not offer that")
)

// A Client reaches one repository. Callers take only the part that they need.
type Client interface {
	Repos
	History
	Pulls
	Issues
}

// Repos describes the repository and the caller.
type Repos interface {
	Repo(ctx context.Context) (Repo, error)
	// Self returns the token's account; Actions' own token yields a bot, whose
	// ID GitHub does not tell.
	Self(ctx context.Context) (policy.Person, error)
}

// History tells how commits reached a branch. Every list is whole, or an error.
type History interface {
	// MergedPulls lists the merged pull requests that the forge links to commit.
	MergedPulls(ctx context.Context, commit string) ([]Pull, error)
	// Reviews lists decisive reviews, oldest first, with SameBytes unset.
	Reviews(ctx context.Context, pull int) ([]policy.Review, error)
	// LastForcePush is zero where the pull request's branch had none.
	LastForcePush(ctx context.Context, pull int) (time.Time, error)
	// Updates lists a branch's updates, newest first, back to the first for
	// which enough is true. It is ErrUnsupported on Gitea.
	Updates(ctx context.Context, branch string, enough func(Update) bool) ([]Update, error)
	// Rewrites lists a branch's force-pushes and deletions. It is ErrUnsupported on Gitea.
	Rewrites(ctx context.Context, branch string) ([]Update, error)
}

// Pulls opens and reads pull requests.
type Pulls interface {
	Pull(ctx context.Context, number int) (Pull, error)
	OpenPulls(ctx context.Context) ([]Pull, error)
	// BranchPull finds a pull request from head to base, in any state. Its Number is 0 if there is none.
	BranchPull(ctx context.Context, head, base string) (Pull, error)
	CreatePull(ctx context.Context, head, base, title, body string) (Pull, error)
	EditPull(ctx context.Context, number int, title, body string) error
}

// Issues files and reads issues, and comments on issues and pull requests.
type Issues interface {
	Issue(ctx context.Context, number int) (Issue, error)
	// OpenIssues lists the open issues with that label, never pull requests.
	OpenIssues(ctx context.Context, label string) ([]Issue, error)
	// ClosedIssues lists the closed ones.
	ClosedIssues(ctx context.Context, label string) ([]Issue, error)
	// RecentIssues lists issues in any state, whatever their labels, updated since then.
	RecentIssues(ctx context.Context, since time.Time) ([]Issue, error)
	// CreateIssue makes missing labels, and fails if one did not stick; it then
	// returns the issue too.
	CreateIssue(ctx context.Context, title, body string, labels ...string) (Issue, error)
	EditIssue(ctx context.Context, number int, title, body string) error
	SetIssueOpen(ctx context.Context, number int, open bool) error
	Comments(ctx context.Context, number int) ([]Comment, error)
	CreateComment(ctx context.Context, number int, body string) error
	EditComment(ctx context.Context, id int64, body string) error
	// Posts lists the issues, pull requests and comments that were written since then.
	Posts(ctx context.Context, since time.Time) ([]Post, error)
}

// A Repo is the repository as the forge describes it.
type Repo struct {
	ID            int64
	Name          string // "owner/name"
	URL           string // its web page
	DefaultBranch string
	Private       bool
	HasIssues     bool
	// ManualMerge says that a push or a claim can make a pull request show as
	// merged, or that a Gitea does not tell whether it can.
	ManualMerge bool
	// Clock is the forge's time when it answered, or zero.
	Clock time.Time
}

// A Pull is a pull request.
type Pull struct {
	Number      int
	URL         string
	Title, Body string
	Author      policy.Person
	Open        bool
	Base        string // branch name
	Branch      string // head branch name
	Head        string // head commit
	Fork        bool
	Merged      bool
	MergeCommit string
	MergedAt    time.Time
	MergedBy    policy.Person
	// MergeBase is the commit that its changes were shown against. Only Gitea tells.
	MergeBase string
}

// An Update is one entry in the forge's record of a branch.
type Update struct {
	ID            int64
	Before, After string
	At            time.Time
	By            policy.Person
	// Merge says that merging a pull request, directly or by queue, made it.
	Merge bool
}

// An Issue is an issue.
type Issue struct {
	Number      int
	URL         string
	Title, Body string
	Author      policy.Person
	Labels      []string
	Open        bool
	CreatedAt   time.Time
	ClosedAt    time.Time
}

// HasLabel ignores letter case, as people do.
func (i Issue) HasLabel(label string) bool {
	return slices.ContainsFunc(i.Labels, func(l string) bool { return strings.EqualFold(l, label) })
}

// A Post is an issue, a pull request or a comment.
type Post struct {
	By   policy.Person
	At   time.Time
	Body string
}

// A Comment is a comment on an issue or a pull request.
type Comment struct {
	ID     int64
	Author policy.Person
	Body   string
}
