package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

const defaultLogLimit = 100

func newLogCmd(env *env) *cobra.Command {
	var asJSON bool
	var since duration
	var output string
	var query runner.Query
	var signing signing
	cmd := &cobra.Command{
		Use:               "log [JOB]",
		Short:             "Show what ran, and who allowed it",
		Example:           "  sluice log --effects --since 30d\n  sluice log write-digest --output mail.txt",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: env.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			query.Job, query.Since = strings.Join(args, ""), time.Duration(since)
			if since == 0 && !query.Effects && !cmd.Flags().Changed("limit") {
				query.Limit = defaultLogLimit
			}
			if query.Limit < 0 {
				return errors.New("--limit must be 0 or more")
			}
			if output != "" && query.Job == "" {
				return errors.New("--output needs a job\nhint: sluice log JOB --output NAME")
			}
			world, err := env.open(cmd.Context(), remoteOrWork)
			if err != nil {
				return err
			}
			if output != "" {
				return printOutput(cmd.Context(), env, world, query.Job, output, signing.unseal(env, world))
			}
			log, err := world.Log(cmd.Context(), query)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(env, log)
			}
			printLog(env, log, query)
			return nil
		},
	}
	cmd.Flags().Var(&since, "since", "go back this far, such as 30d")
	cmd.Flags().StringVar((*string)(&query.Status), "status", "", "show only this outcome")
	cmd.Flags().BoolVar(&query.Effects, "effects", false, "show only jobs that started with effects")
	cmd.Flags().IntVar(&query.Limit, "limit", 0, "show at most this many entries; 100 unless --since or --effects is given, and 0 for all")
	cmd.Flags().StringVar(&output, "output", "", "print the job's latest output of this `NAME`")
	cmd.Flags().StringVar(&signing.keyFile, "key", "", "the `FILE` of the key that opens a private output")
	jsonFlag(cmd, &asJSON)
	cmd.MarkFlagsMutuallyExclusive("output", "json")
	return cmd
}

func printLog(env *env, log *runner.Log, query runner.Query) {
	table := render.Section{Columns: []string{"When", "Job", "Outcome", "Reached", "Detail", "Run"}, Empty: "No receipt matches."}
	for _, e := range log.Jobs {
		var reached []string
		for _, r := range e.Reached {
			reached = append(reached, r.Address)
		}
		outcome := strings.TrimSpace(string(e.Status) + " " + string(e.Reason))
		table.Add(render.Text(policy.Stamp(e.At)), render.Code(e.Name), render.Cell{Text: outcome, Tone: runner.StatusTone(e.Status)},
			render.Code(strings.Join(reached, " ")), render.Text(detail(e.Entry)), render.Cell{Text: e.URL, Tone: render.Faint})
	}
	if log.More {
		table.Notes = append(table.Notes, "There are older entries; --limit 0 shows them all.")
	}
	env.print(table)
	if query.Job != "" && len(log.Jobs) > 0 {
		if i := slices.IndexFunc(log.Jobs, func(e runner.Logged) bool { return e.Slot != nil }); i >= 0 && log.Jobs[i].LogTail != "" {
			fmt.Fprintf(env.stdout, "\nThe end of its last log:\n%s\n", text.Lines(strings.TrimRight(log.Jobs[i].LogTail, "\n")))
		}
	}
}

// printOutput prefers a result that awaits review, since a reviewer is who asks for it.
func printOutput(ctx context.Context, env *env, world *runner.World, job, name string, unseal runner.Unseal) error {
	state := world.Ledger.State().Job(job)
	result := state.Result
	if state.Pending != nil {
		result = state.Pending
		fmt.Fprintln(env.stderr, "This result awaits review.")
	}
	if result == nil {
		result = &receipts.Result{}
	}
	o, ok := result.Outputs[name]
	if !ok {
		return fmt.Errorf("the ledger holds no output %q of %s\nhint: it holds [%s]", name, job, strings.Join(slices.Sorted(maps.Keys(result.Outputs)), ", "))
	}
	data, err := world.ReadOutput(ctx, o, unseal)
	if err != nil {
		return err
	}
	return env.writeBytes(data)
}

// writeBytes prints what a job wrote: exactly into a pipe or a file, and as harmless text on a terminal.
func (e *env) writeBytes(data []byte) error {
	s := string(data)
	if f, ok := e.stdout.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		s = text.Lines(s)
	}
	_, err := io.WriteString(e.stdout, s)
	return err
}
