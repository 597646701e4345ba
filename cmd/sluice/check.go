package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/internal/workflow"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/code"
)

type checkedJob struct {
	Name   string        `json:"name"`
	Digest string        `json:"digest"`
	Reason policy.Reason `json:"reason"`
}

type checkReport struct {
	Jobs     []checkedJob `json:"jobs"`
	Problems cue.Problems `json:"problems"`
	Warnings cue.Problems `json:"warnings"`
}

func newCheckCmd(env *env) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate the work tree",
		Long:  "Check reports every mistake in the work tree at once, and warns of workflows that have drifted from the jobs. It needs no network.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			repo, err := env.repo()
			if err != nil {
				return err
			}
			var report checkReport
			tree, err := repo.workTree()
			if err != nil {
				return err
			}
			set, err := code.Load(cmd.Context(), tree)
			if err == nil {
				report = check(set)
				report.Warnings = append(report.Warnings, workflow.Drift(tree, set.Config)...)
			} else if !errors.As(err, &report.Problems) {
				return err
			}
			if asJSON {
				annotate(env, "warning", report.Warnings)
				annotate(env, "error", report.Problems)
				err = printJSON(env, report)
			} else {
				err = nil
				printCheck(env, report)
			}
			if err == nil && len(report.Problems) > 0 {
				return exitStatus(exitUsage)
			}
			return err
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func check(set *code.Set) checkReport {
	report := checkReport{Problems: set.Problems, Warnings: runner.Warnings(set.Config)}
	for _, job := range set.Jobs {
		entry := checkedJob{Name: job.Name, Digest: set.Digest(job.Name)}
		if len(job.Problems) > 0 {
			entry.Reason = runner.Invalid
		}
		report.Jobs = append(report.Jobs, entry)
	}
	return report
}

func printCheck(env *env, report checkReport) {
	printWarnings(env, report.Warnings)
	if len(report.Problems) == 0 {
		fmt.Fprintf(env.stdout, "ok: %s\n", text.Count(len(report.Jobs), "job"))
		return
	}
	printProblems(env, report.Problems)
}
