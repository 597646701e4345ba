package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/code"
)

func newApproveCmd(env *env) *cobra.Command {
	var signing signing
	var terms runner.Approval
	var ttl duration
	var all, renew, edit bool
	cmd := &cobra.Command{
		Use:   "approve JOB...",
		Short: "Sign a grant and open its pull request",
		Long: "Approve prints what the grant covers, signs it, pushes a branch and opens a pull request. " +
			"It digests the committed files at the remote's default branch, and never changes the work tree.",
		Example:           "  sluice approve send-digest\n  sluice approve send-digest --long --ttl 14d\n  sluice approve --renew",
		ValidArgsFunction: env.completeJobs,
		RunE: func(cmd *cobra.Command, jobs []string) error {
			switch {
			case (all || renew) && len(jobs) > 0:
				return errors.New("--all and --renew choose the jobs, so they cannot be combined with names\nhint: give one or the other")
			case !all && !renew && len(jobs) == 0:
				return errors.New("name the jobs to approve\nhint: sluice approve JOB, or --all for every job that an ordinary grant can cover")
			case cmd.Flags().Changed("uses") && terms.Uses < 1:
				return errors.New("--uses must be 1 or more\nhint: leave it out for no limit")
			}
			ctx := cmd.Context()
			world, err := env.open(ctx, hosted)
			if err == nil && signing.branch != "" {
				err = useBranch(ctx, world, signing.branch)
			}
			if err != nil {
				return err
			}
			terms.Jobs, terms.TTL, terms.Unseal = jobs, time.Duration(ttl), signing.unseal(env, world)
			if edit {
				terms.Edit = func(draft runner.Shown) ([]byte, error) { return env.edit(ctx, draft.Name, draft.Data) }
			}
			approvals := []runner.Approval{terms}
			if all {
				approvals[0].Jobs, err = grantable(env, world)
			} else if renew {
				approvals, err = world.Renewals()
			}
			requests := make([]*runner.Request, len(approvals))
			for i := 0; i < len(approvals) && err == nil; i++ {
				requests[i], err = world.Approve(ctx, approvals[i])
			}
			if err != nil {
				return err
			}
			return signing.submit(ctx, env, world, requests...)
		},
	}
	flags := cmd.Flags()
	flags.Var(&ttl, "ttl", "how long the grant lasts; 4h by default, 23h if it is single-use")
	flags.BoolVar(&terms.Long, "long", false, "allow a life of days; without --ttl, the longest")
	flags.IntVar(&terms.Uses, "uses", 0, "how often each job may start; no limit by default")
	flags.BoolVar(&all, "all", false, "list every gated job, except those that take single-use grants")
	flags.BoolVar(&renew, "renew", false, "reissue the expiring grants of unchanged jobs")
	flags.BoolVar(&edit, "edit", false, "change the draft in $VISUAL or $EDITOR first")
	flags.BoolVar(&terms.Graduate, "graduate", false, "let a job that has earned it send without review of each draft")
	flags.StringVar(&signing.branch, "ref", "", "digest the jobs on this `BRANCH` of the remote, and add the grant to it")
	signing.flags(cmd)
	for _, other := range []string{"all", "ttl", "long", "uses", "edit", "graduate"} {
		cmd.MarkFlagsMutuallyExclusive("renew", other)
	}
	return cmd
}

func grantable(env *env, world *runner.World) ([]string, error) {
	names, notes := world.Grantable()
	for _, note := range notes {
		fmt.Fprintln(env.stderr, text.Line(note))
	}
	if len(names) == 0 {
		return nil, errors.New("there is no job that an ordinary grant can cover\nhint: approve a job that takes single-use grants by name")
	}
	return names, nil
}

func useBranch(ctx context.Context, world *runner.World, branch string) error {
	commit := world.Refs.Branches[branch]
	if commit == "" || branch == world.Repo.DefaultBranch {
		return fmt.Errorf("--ref %q is not a branch of the remote other than its default\nhint: push the branch first", branch)
	}
	tree, err := world.TreeAt(ctx, commit)
	if err != nil {
		return err
	}
	set, err := code.Load(ctx, tree)
	if err != nil {
		return err
	}
	return world.Use(ctx, set)
}
