package forge

import (
	"context"

	"github.com/sluice-ci/sluice/policy"
)

// Settings are the root of trust. Only init and doctor use them, and most take
// an administrator's token. What a forge or its plan lacks is ErrUnsupported.
type Settings interface {
	Repos
	Protections
	Vault
	Switches
	// Admin reports whether the token's account administers the repository.
	Admin(ctx context.Context) (bool, error)
	// Login returns the present name of an account.
	Login(ctx context.Context, id int64) (string, error)
	// LastPusher is zero where the forge no longer tells.
	LastPusher(ctx context.Context, branch string) (policy.Person, error)
}

// Protections guard branches, which need not exist yet.
type Protections interface {
	// Rules lists those in force on a branch. All of them apply.
	Rules(ctx context.Context, branch string) ([]Rule, error)
	// KeepHistory forbids everyone to force-push or delete a branch.
	KeepHistory(ctx context.Context, branch string) error
	// RequireReviews lets a branch change only with the approvers' consent. With
	// no reviews to wait for, one of them may also push: on GitHub, as an administrator.
	RequireReviews(ctx context.Context, branch string, reviews int, approvers []string) error
}

// A Vault holds secrets. The empty environment is what every workflow can read.
type Vault interface {
	// EnvironmentRefs lists the only branches, and tags as "tag NAME", that may use
	// an environment. It is nil if others may, or if there is no such environment.
	EnvironmentRefs(ctx context.Context, environment string) ([]string, error)
	// RestrictEnvironment makes sure that it exists, for that branch alone.
	RestrictEnvironment(ctx context.Context, environment, branch string) error
	// Secrets lists names, in upper case.
	Secrets(ctx context.Context, environment string) ([]string, error)
	SetSecret(ctx context.Context, environment, name, value string) error
}

// Switches are the repository's features.
type Switches interface {
	// WorkflowState is "active", or the forge's word for why the workflow does not run.
	WorkflowState(ctx context.Context, file string) (string, error)
	ActionsMayOpenPulls(ctx context.Context) (bool, error)
	EnableIssues(ctx context.Context) error
	DisableManualMerge(ctx context.Context) error
}

// Admins stands for a repository's administrators among those exempt from a rule.
const Admins = "the administrators"

// A Rule is a set of limits on a branch, with those whom it does not bind.
type Rule struct {
	NoForcePush, NoDeletion bool
	// PullsOnly refuses direct pushes.
	PullsOnly bool
	Reviews   int
	// FreshReviews says that a push voids the approvals before it.
	FreshReviews bool
	// CodeOwners says that a change to an owned file needs an owner's approval.
	CodeOwners bool
	// Reviewers and Mergers, unless nil, are the only ones whose approvals count and who may merge.
	Reviewers, Mergers []string
	// Exempt holds logins, Admins, or words for anyone else. ExemptHidden says
	// that the token may not see who is.
	Exempt       []string
	ExemptHidden bool
}
