package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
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
			job := strings.Join(args, "")
			if claim := world.Ledger.State().Job(job).Claim; claim != nil && claim.Unknown && outcome == "" && !signing.yes {
				outcome = askOutcome(env, job, claim)
			}
			request, err := world.Resolve(job, outcome, reply)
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

// askOutcome has no default, since either wrong answer does harm.
func askOutcome(env *env, job string, claim *receipts.Claim) policy.Outcome {
	answer := env.ask(fmt.Sprintf("Did the effect that %s started at %s leave? [sent/not-sent]", job, policy.Stamp(claim.At)))
	if outcome := policy.Outcome(answer); outcome == policy.Sent || outcome == policy.NotSent {
		return outcome
	}
	return ""
}
