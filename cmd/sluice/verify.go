package main

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/audit"
)

const (
	originRefs = "refs/remotes/origin/"
	localRefs  = "refs/heads/"
	wholeClone = "verify in a whole clone: `git clone` without --depth, --single-branch or --filter, or actions/checkout with fetch-depth: 0"
	// minCheckpoint is the length of git's own abbreviations.
	minCheckpoint = 7
	// auditGC keeps a long audit small. Its heap is mostly pack indexes, which cost little to collect around.
	auditGC = 25
)

// A verdict is what verify --json prints.
type verdict struct {
	Verified      bool   `json:"verified"`
	BadCommit     string `json:"bad_commit,omitempty"`
	Fault         string `json:"fault,omitempty"`
	*audit.Report `json:",inline"`
}

func newVerifyCmd(env *env) *cobra.Command {
	var asJSON bool
	var checkpoints []string
	cmd := &cobra.Command{
		Use:     "verify",
		Short:   "Audit the ledger's whole history, offline",
		Example: "  git fetch && sluice verify\n  sluice verify --contains \"$(cat checkpoint.txt)\"",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			req, branch, err := auditRequest(env.dir, checkpoints)
			if err != nil {
				return err
			}
			defer debug.SetGCPercent(debug.SetGCPercent(auditGC))
			report, err := audit.Verify(cmd.Context(), req)
			fault, failed := errors.AsType[*receipts.Fault](err)
			switch {
			case errors.Is(err, git.ErrMissing):
				return fmt.Errorf("this clone lacks part of the history, so nothing is verified: %w\nhint: %s", err, wholeClone)
			case err != nil && (!failed || !asJSON):
				return err
			case !asJSON:
				printAudit(env, report, branch, req.Contains)
				return nil
			}
			v := verdict{Verified: !failed, Report: report}
			if bad, ok := errors.AsType[*receipts.BadCommit](err); ok {
				v.BadCommit, v.Fault = bad.Commit, bad.Cause
			} else if failed {
				v.Fault = fault.Cause
			}
			return errors.Join(err, printJSON(env, v))
		},
	}
	cmd.Flags().StringArrayVar(&checkpoints, "contains", nil, "fail unless this `COMMIT`, noted earlier, is still in the ledger")
	jsonFlag(cmd, &asJSON)
	return cmd
}

// auditRequest finds both histories in the clone, and says which ref it took for the default branch.
func auditRequest(dir string, checkpoints []string) (req audit.Request, branch string, err error) {
	clone, err := git.Open(dir)
	if errors.Is(err, git.ErrNoRepository) {
		return req, "", fmt.Errorf("%w\nhint: %s", err, wholeClone)
	} else if err != nil {
		return req, "", err
	}
	req.Store = clone.Store()
	ledger, err := firstRef(clone, &req.Ledger, originRefs+receipts.Branch, localRefs+receipts.Branch)
	if err != nil {
		return req, "", err
	} else if ledger == "" {
		return req, "", fmt.Errorf("this clone has no branch %s, so nothing is verified\nhint: run `git fetch`, or %s. The first `sluice run` creates the branch", receipts.Branch, wholeClone)
	}
	// A work tree's HEAD and its local branches hold whatever its owner is working on.
	candidates := []string{originRefs + "HEAD", originRefs + "main", originRefs + "master"}
	if strings.HasPrefix(ledger, localRefs) {
		if clone.Config("core.bare") == "true" {
			candidates = []string{localRefs + clone.Branch()}
		}
		candidates = append(candidates, localRefs+"main", localRefs+"master")
	}
	if branch, err = firstRef(clone, &req.Branch, candidates...); err != nil {
		return req, "", err
	} else if branch == "" || req.Branch == req.Ledger {
		return req, "", fmt.Errorf("this clone lacks the default branch, or does not say which it is\nhint: run `git remote set-head origin --auto`, or %s", wholeClone)
	}
	for _, name := range checkpoints {
		hash, err := checkpoint(clone, strings.TrimSpace(name))
		if err != nil {
			return req, "", err
		}
		req.Contains = append(req.Contains, hash)
	}
	return req, strings.TrimPrefix(strings.TrimPrefix(branch, localRefs), "refs/remotes/"), nil
}

// firstRef returns the first of refs that exists, or "", and sets its commit.
func firstRef(clone *git.Checkout, commit *string, refs ...string) (ref string, err error) {
	for _, ref := range refs {
		if *commit, err = clone.Resolve(ref); !errors.Is(err, git.ErrUnknownRevision) {
			return ref, err
		}
	}
	return "", nil
}

// checkpoint never looks a hash up: the clone may lack it, or have a branch of that name.
func checkpoint(clone *git.Checkout, name string) (string, error) {
	if hash := strings.ToLower(name); len(hash) >= minCheckpoint && len(hash) <= 40 && strings.Trim(hash, "0123456789abcdef") == "" {
		return hash, nil
	}
	hash, err := clone.Resolve(name)
	if err != nil {
		return "", fmt.Errorf("--contains: %w\nhint: give the hash that an earlier `sluice verify` printed", err)
	}
	return hash, nil
}

func printAudit(env *env, r *audit.Report, branch string, checkpoints []string) {
	open := slices.DeleteFunc(slices.Clone(r.Jobs), func(s *audit.Start) bool {
		return s.Resolved != "" || s.Status != receipts.Running && s.Status != receipts.Indeterminate
	})
	fmt.Fprintf(env.stdout, "The ledger is sound, by the policy of %s at %s.\n", branch, policy.Short(r.Source))
	fmt.Fprintf(env.stdout, "  commits    %d\n  runs       %d\n  decisions  %d\n  starts     %d, each under a live grant\n", r.Commits, r.Runs, r.Decisions, len(r.Jobs))
	for _, s := range open {
		fmt.Fprintf(env.stdout, "  open       %s is %s since %s\n", s.Name, s.Status, policy.Stamp(s.Authority.At))
	}
	for _, merge := range r.Detours {
		fmt.Fprintf(env.stdout, "  detour     runs rest on the merged side of %s, as after a `git pull` and a direct push\n", policy.Short(merge))
	}
	for _, hash := range checkpoints {
		fmt.Fprintf(env.stdout, "  contains   %s\n", hash)
	}
	fmt.Fprintf(env.stdout, "Keep its last commit elsewhere, to show later that nothing was dropped:\n  sluice verify --contains %s\n", r.Last)
}
