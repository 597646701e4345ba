package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newDenyCmd(env *env) *cobra.Command {
	var stopping stopping
	cmd := &cobra.Command{
		Use:               "deny JOB",
		Short:             "Drop a job's waiting draft or result, or else stop the job, at once",
		Example:           "  sluice deny send-digest --reason 'the figures are wrong'",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: env.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			world, err := stopping.open(cmd.Context(), env)
			if err != nil {
				return err
			}
			denial, err := world.Denial(args[0])
			if err != nil {
				return err
			}
			title, meaning := "Deny "+denial.Job, fmt.Sprintf("%s is denied, whatever its grants, until 'sluice resolve %[1]s' is merged.", denial.Job)
			if denial.Draft+denial.Result != "" {
				what := "draft"
				if denial.Result != "" {
					what = "result"
				}
				title = fmt.Sprintf("Deny a %s of %s", what, denial.Job)
				meaning = fmt.Sprintf("The waiting %s of %s is dropped, and those bytes are never offered again.", what, denial.Job)
			}
			return stopping.file(cmd.Context(), env, world.Forge, denial, title, meaning)
		},
	}
	stopping.flags(cmd)
	return cmd
}
