package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
)

const maxNext = 1000

func newPlanCmd(env *env) *cobra.Command {
	var asJSON bool
	var at time.Time
	var next int
	cmd := &cobra.Command{
		Use:   "plan [JOB...]",
		Short: "Show what would run, and why not",
		Long: "Plan executes nothing. It plans the work tree's jobs against the remote's grants and ledger, " +
			"or against an empty ledger where there is no remote. Naming a job makes it due.",
		Example:           "  sluice plan\n  sluice plan send-digest --at 2027-01-04T09:00:00Z --next 3",
		ValidArgsFunction: env.completeJobs,
		RunE: func(cmd *cobra.Command, jobs []string) error {
			if next < 0 || next > maxNext {
				return fmt.Errorf("--next must be from 0 to %d", maxNext)
			}
			world, err := env.open(cmd.Context(), workTree)
			if err == nil && !at.IsZero() {
				err = world.At(at.UTC())
			}
			if err != nil {
				return err
			}
			plan, err := world.Plan(cmd.Context(), jobs, next)
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(env, plan)
			} else {
				env.print(planSections(plan)...)
			}
			if printProblems(env, world.Code.Problems); err == nil && len(world.Code.Problems) > 0 {
				return exitStatus(exitUsage)
			}
			return err
		},
	}
	cmd.Flags().TimeVar(&at, "at", time.Time{}, []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly},
		"plan as of this time (RFC 3339; UTC unless it has an offset)")
	cmd.Flags().IntVar(&next, "next", 1, "how many upcoming times to show for each job")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func planSections(plan *runner.Plan) []render.Section {
	table := render.Section{Columns: []string{"Job", "Action", "Reason", "Effects", "Next", "Why"}, Empty: "There are no jobs yet; `sluice new NAME` adds one."}
	release := render.Section{Title: "To release", Columns: []string{"Job", "Command"}}
	for _, s := range plan.Jobs {
		action, why := render.Cell{Text: string(s.Action), Tone: render.Good}, s.Cause
		if s.Action == runner.ActionSkip {
			action.Tone = reasonTone(s.Reason)
		} else if why = "due"; len(s.After) > 0 {
			why = "after " + strings.Join(s.After, ", ")
		}
		if s.Action == runner.ActionRun && s.Grant != "" {
			why += fmt.Sprintf(", under grant %s until %s", policy.Short(s.Grant), policy.Stamp(s.GrantUntil))
		}
		next := make([]string, len(s.Next))
		for i, t := range s.Next {
			next[i] = policy.Stamp(t)
		}
		table.Add(render.Code(s.Name), action, render.Cell{Text: string(s.Reason), Tone: action.Tone},
			render.Code(strings.Join(s.Effects, ", ")), render.Text(strings.Join(next, ", ")), render.Text(why))
		if s.Command != "" {
			release.Add(render.Code(s.Name), render.Code(s.Command))
		}
	}
	return []render.Section{table, plan.Initiative(), release}
}

func reasonTone(reason policy.Reason) render.Tone {
	switch {
	case reason == runner.Invalid:
		return render.Bad
	case runner.Held(reason):
		return render.Warn
	}
	return render.Faint
}
