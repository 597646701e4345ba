package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/runner/report"
)

func newHandoffCmd(env *env) *cobra.Command {
	var request report.Request
	cmd := &cobra.Command{
		Use:     "handoff --task TEXT --context PATH",
		Short:   "Inside a job, hand judgment off",
		Long:    "Handoff writes the job's result, which Sluice records as delegated once the job exits with 0.",
		Example: "  sluice handoff --task 'Pick the items worth reading' --context items.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			home, result := env.getenv("SLUICE_OUT"), env.getenv("SLUICE_RESULT")
			if home == "" || result == "" {
				return errors.New("this is for a job to call, and SLUICE_OUT or SLUICE_RESULT is not set\nhint: `sluice try JOB` runs a job, and `sluice handoffs` lists what is open")
			}
			request.ContextPath = filepath.ToSlash(strings.TrimPrefix(request.ContextPath, home+string(filepath.Separator)))
			said := report.Report{Status: report.Skipped, Summary: request.Summary(), NeedsLLM: &request}
			refusal := checkRequest(home, request)
			if refusal != nil {
				// A script that ignores the exit status must not pass for a success.
				said = report.Report{Status: report.Failed, Summary: refusal.Error()}
			}
			data, err := json.Marshal(said)
			if err == nil {
				err = os.WriteFile(result, append(data, '\n'), 0o644)
			}
			return errors.Join(refusal, err)
		},
	}
	cmd.Flags().StringVar(&request.Task, "task", "", "what is to be judged, as `TEXT`")
	cmd.Flags().StringVar(&request.ContextPath, "context", "", "the `PATH`, within SLUICE_OUT, of the file to judge by")
	cmd.Flags().BoolVar(&request.Private, "private", false, "store the context encrypted")
	return cmd
}

func checkRequest(home string, request report.Request) error {
	if err := request.Validate(); err != nil {
		return fmt.Errorf("the handoff is refused: %w", err)
	}
	if info, err := os.Stat(filepath.Join(home, request.ContextPath)); err != nil || info.IsDir() {
		return errors.New("the handoff is refused: --context must be the path of a file that the job has written in SLUICE_OUT")
	}
	return nil
}
