package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/runner/stop"
)

func newHaltCmd(env *env) *cobra.Command {
	var stopping stopping
	cmd := &cobra.Command{
		Use:               "halt [JOB]",
		Short:             "Stop every effect, or one job's, at once",
		Long:              "Halt stops effects from the next claim on, in a run that is under way too. Any open issue labelled sluice-halt does the same.",
		Example:           "  sluice halt --reason 'wrong list'",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: env.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			// A halt of everything reads nothing first: it must work when the policy or the ledger is broken.
			repo, err := env.repo()
			if err != nil {
				return err
			}
			src, err := repo.source(cmd.Context())
			if err == nil && src.Forge == nil {
				err = errNoRemote
			}
			if err != nil {
				return err
			}
			halt, what := stop.Stop{Kind: stop.Halt, Job: strings.Join(args, "")}, "all effects"
			if halt.Job != "" {
				world, err := env.open(cmd.Context(), hosted)
				if err == nil {
					_, err = world.Named(args)
				}
				if err != nil {
					return err
				}
				what = "the effects of " + halt.Job
			}
			meaning := "This halts " + what + " until '" + strings.TrimSpace("sluice resolve "+halt.Job) + "' is merged. Once a run has seen this issue, closing it lifts nothing."
			return stopping.file(cmd.Context(), env, src.Forge, halt, "Halt "+what, meaning)
		},
	}
	stopping.flags(cmd)
	return cmd
}
