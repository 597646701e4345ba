package main

import "github.com/spf13/cobra"

func newAcceptCmd(env *env) *cobra.Command {
	var signing signing
	cmd := &cobra.Command{
		Use:               "accept JOB",
		Short:             "Release a supervised job's result, by pull request",
		Example:           "  sluice accept write-report",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: env.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			world, err := env.open(cmd.Context(), hosted)
			if err != nil {
				return err
			}
			request, err := world.Accept(cmd.Context(), args[0], signing.unseal(env, world))
			if err != nil {
				return err
			}
			return signing.submit(cmd.Context(), env, world, request)
		},
	}
	signing.flags(cmd)
	return cmd
}
