package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/text"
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
			// A halt must work when the policy or the ledger is broken.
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
				if world, err := env.open(cmd.Context(), hosted); err != nil {
					fmt.Fprintln(env.stderr, text.Lines("warning: the job's name could not be checked: "+err.Error()))
				} else if _, err := world.Named(args); err != nil {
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
