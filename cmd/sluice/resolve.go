package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/policy"
)

func newResolveCmd(env *env) *cobra.Command {
	var signing signing
	var sent, notSent bool
	var reply string
	cmd := &cobra.Command{
		Use:               "resolve [JOB]",
		Short:             "Settle an unknown outcome, answer a blocked job, or lift a halt or denial, by pull request",
		Long:              "Resolve ends all that stops the job. Without a job, it lifts the halt of all effects.",
		Example:           "  sluice resolve send-digest --sent\n  sluice resolve import --reply 'use the March file'\n  sluice resolve",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: env.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			var outcome policy.Outcome
			if sent {
				outcome = policy.Sent
			} else if notSent {
				outcome = policy.NotSent
			}
			world, err := env.open(cmd.Context(), hosted)
			if err != nil {
				return err
			}
			request, err := world.Resolve(strings.Join(args, ""), outcome, reply)
			if err != nil {
				return err
			}
			return signing.submit(cmd.Context(), env, world, request)
		},
	}
	cmd.Flags().BoolVar(&sent, "sent", false, "the effect left: its slot is done")
	cmd.Flags().BoolVar(&notSent, "not-sent", false, "the effect did not leave: the job owes its slot again")
	cmd.Flags().StringVar(&reply, "reply", "", "answer a blocked job, which reads it from SLUICE_IN/reply.txt")
	cmd.MarkFlagsMutuallyExclusive("sent", "not-sent")
	signing.flags(cmd)
	return cmd
}
