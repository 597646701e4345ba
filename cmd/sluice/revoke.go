package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner/stop"
)

func newRevokeCmd(env *env) *cobra.Command {
	var stopping stopping
	cmd := &cobra.Command{
		Use:               "revoke JOB|GRANT...",
		Short:             "End grants for good, at once",
		Long:              "Revoke ends a grant, given by its id or its file, or every grant that names a job. A grant ends whole, for all of its jobs.",
		Example:           "  sluice revoke send-digest\n  sluice revoke 3f9a1c0b77de",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: env.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			world, err := stopping.open(cmd.Context(), env)
			if err != nil {
				return err
			}
			grants, unread := world.Revocable(cmd.Context(), args)
			if len(grants) == 0 {
				return unread
			}
			revocation := stop.Stop{Kind: stop.Revoke}
			var short, jobs []string
			for _, g := range grants {
				revocation.Grants, short = append(revocation.Grants, g.ID), append(short, policy.Short(g.ID))
				for _, scope := range g.Jobs {
					jobs = append(jobs, scope.Name)
				}
			}
			slices.Sort(jobs)
			meaning := fmt.Sprintf("Revoked for good: %s, for %s.", strings.Join(short, ", "), strings.Join(slices.Compact(jobs), ", "))
			err = stopping.file(cmd.Context(), env, world.Forge, revocation, "Revoke "+text.Clip(strings.Join(short, ", "), 100), text.Clip(meaning, 2000))
			return cmp.Or(err, unread)
		},
	}
	stopping.flags(cmd)
	return cmd
}
