package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

func newRunCmd(env *env) *cobra.Command {
	var asJSON, strict bool
	var shard string
	cmd := &cobra.Command{
		Use:   "run [JOB...]",
		Short: "Run what is due, and commit the receipts",
		Long: "Run is the entry point for CI. It runs the jobs at the tip of the remote's default branch, never those of the checkout. " +
			"Naming jobs makes them due, and narrows the run to them and what they need; every gate still applies.",
		Example:           "  sluice run\n  sluice run send-digest\n  sluice run --shard 2/4",
		ValidArgsFunction: env.completeJobs,
		RunE: func(cmd *cobra.Command, jobs []string) error {
			// A reader that leaves, as head does, must not kill a run between a claim and its receipt.
			// Ignoring the signal instead would pass that on to the jobs.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			repo, err := env.repo()
			if err != nil {
				return err
			}
			src, err := repo.source(cmd.Context())
			if err == nil && src.Git == nil {
				err = errNoRemote
			}
			if err != nil {
				return err
			}
			options, err := runOptions(repo, jobs, shard)
			if err != nil {
				return err
			}
			start, stop := env.executor(repo.root)
			defer stop()
			progress := newProgress(env, env.stderr)
			options.Sandbox, options.Watch = start, progress
			summary, err := runner.Run(cmd.Context(), src, options)
			if progress.close(); summary == nil {
				return err
			}
			if asJSON {
				err = errors.Join(err, printJSON(env, summary))
			} else {
				printSummary(env, summary)
			}
			if err := env.appendSummary(func() string { return summary.Board().Markdown() }); err != nil {
				progress.Warn("the job summary was not written: " + err.Error())
			}
			if printProblems(env, summary.Problems); err == nil && len(summary.Problems) > 0 {
				return exitStatus(exitUsage)
			}
			return cmp.Or(err, exitFor(summary.Jobs, strict))
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "exit 1 if a job is held")
	cmd.Flags().StringVar(&shard, "shard", "", "run part `I/N` of the jobs, counting from 1")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func runOptions(repo *repo, jobs []string, shard string) (o runner.Options, err error) {
	getenv := repo.env.getenv
	o = runner.Options{Getenv: getenv, Names: jobs, Version: version(), WorkflowRun: getenv("GITHUB_RUN_ID")}
	if shard != "" {
		if o.Shard, err = runner.ParseShard(shard); err != nil {
			return o, err
		}
	}
	// It becomes part of a path in the ledger.
	if !regexp.MustCompile(`^[0-9A-Za-z_-]{0,64}$`).MatchString(o.WorkflowRun) {
		return o, errors.New("GITHUB_RUN_ID is not a run's id\nhint: leave it as CI set it")
	}
	if address, err := repo.address(); err == nil && address.WebURL != "" && o.WorkflowRun != "" {
		o.URL = address.WebURL + "/actions/runs/" + o.WorkflowRun
	}
	if getenv("SLUICE_RUNNER_KEY") == "" {
		return o, errors.New("SLUICE_RUNNER_KEY is not set, so no receipt could be signed\nhint: `sluice init` makes the key and stores it as a secret; to run one job here, use `sluice try`")
	}
	if o.Key, err = keys.ParseRunner(getenv("SLUICE_RUNNER_KEY")); err != nil {
		return o, fmt.Errorf("SLUICE_RUNNER_KEY: %w", err)
	}
	return o, nil
}

// exitFor gives a run and a trial their exit status.
func exitFor(jobs []receipts.Entry, strict bool) error {
	if slices.ContainsFunc(jobs, func(e receipts.Entry) bool { return e.Status.Bad() || strict && runner.Held(e.Reason) }) {
		return exitStatus(exitFailed)
	}
	return nil
}

func printSummary(env *env, s *runner.Summary) {
	release := render.Section{Title: "To release", Columns: []string{"Job", "Command"}}
	for _, e := range s.Jobs {
		if command := s.Commands[e.Name]; command != "" {
			release.Add(render.Code(e.Name), render.Code(command))
		}
	}
	active := slices.DeleteFunc(slices.Clone(s.Jobs), func(e receipts.Entry) bool { return e.Reason == runner.NotDue || e.Reason == runner.Manual })
	last := "Nothing changed, so nothing was committed."
	if s.Commit != "" {
		last = fmt.Sprintf("Receipt of run %s is in commit %s of %s.", s.Run, policy.Short(s.Commit), receipts.Branch)
	} else if slices.ContainsFunc(active, func(e receipts.Entry) bool { return e.Slot != nil }) {
		last = "The receipt was not recorded."
	}
	if idle := len(s.Jobs) - len(active); idle > 0 {
		last = text.Count(idle, "job") + " not due. " + last
	}
	env.print(outcomeSection(active), eventSection(s.Events), release, render.Section{Empty: last})
}

// eventSection lists what else changed in a run: decisions, answers and proposals.
func eventSection(events []receipts.Event) render.Section {
	table := render.Section{Title: "Also recorded", Columns: []string{"Job", "What", "By", "Number", "Detail"}}
	for _, e := range events {
		number := ""
		if e.Issue != 0 {
			number = fmt.Sprint("#", e.Issue)
		}
		table.Add(render.Code(e.Job), render.Text(e.Kind), render.Text(e.By), render.Text(number), render.Text(e.Detail))
	}
	return table
}

// outcomeSection tabulates what became of jobs, with what the sandbox refused them.
func outcomeSection(jobs []receipts.Entry) render.Section {
	table := render.Section{Columns: []string{"Job", "Outcome", "Reason", "Detail"}}
	for _, e := range jobs {
		table.Add(render.Code(e.Name), render.Cell{Text: string(e.Status), Tone: runner.StatusTone(e.Status)},
			render.Cell{Text: string(e.Reason), Tone: reasonTone(e.Reason)}, render.Text(detail(e)))
		for _, r := range e.Refused {
			table.Notes = append(table.Notes, fmt.Sprintf("%s was refused %s: %s", e.Name, r.Address, r.Hint))
		}
	}
	return table
}

func detail(e receipts.Entry) string {
	parts := []string{e.Cause, e.Summary}
	if a := e.Authority; a != nil {
		parts = append(parts, fmt.Sprintf("allowed by %s in pull request #%d (grant %s)", strings.Join(a.Approvers, " and "), a.Pull, policy.Short(a.Grant)))
	}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "; ")
}
