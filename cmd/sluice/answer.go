package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

// shortestRequest is how much of a request's id tells it from any other.
const shortestRequest = 8

func newAnswerCmd(env *env) *cobra.Command {
	var request string
	cmd := &cobra.Command{
		Use:   "answer JOB FILE",
		Short: "Answer a job's handoff, in a pull request",
		Long: "Answer checks FILE, or standard input for -, against the job's schema and binds it to the open request. " +
			"An answer is not signed and carries no authority.",
		Example: "  sluice answer feed-triage picks.json --request 3fa9c1d07be2",
		Args:    cobra.ExactArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return env.completeJobs(cmd, args, prefix)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, job, file := cmd.Context(), args[0], args[1]
			if request = strings.ToLower(strings.TrimSpace(request)); cmd.Flags().Changed("request") && len(request) < shortestRequest {
				return fmt.Errorf("--request needs at least %d characters of the id\nhint: `sluice handoffs` shows it", shortestRequest)
			}
			data, err := readAnswer(env, file)
			if err != nil {
				return err
			}
			world, err := env.open(ctx, hosted)
			if err != nil {
				return err
			}
			h, err := openRequest(world, job, request)
			if err != nil {
				return err
			}
			if data, err = runner.CheckAnswer(ctx, world.Code.Job(job).Answer, file, data); err != nil {
				return fmt.Errorf("the answer is refused:\n%w\nhint: `sluice handoffs %s` shows the schema", err, job)
			}
			pull, err := answerPull(ctx, world, job, h, data).open(ctx, world)
			if err != nil {
				return err
			}
			fmt.Fprintf(env.stdout, "Answered request %s of %s: %s\n", policy.Short(h.ID), job, text.Line(h.Task))
			if h.Context.Private {
				fmt.Fprintln(env.stdout, "Its context is private, but whoever can read the repository can read this answer.")
			}
			fmt.Fprintf(env.stdout, "It counts once pull request #%d is merged: %s\n", pull.Number, text.Line(pull.URL))
			if world.Code.Job(job).Autonomy == cue.Supervised {
				fmt.Fprintf(env.stdout, "%s is supervised, so the answer then waits for `sluice accept %[1]s`.\n", job)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&request, "request", "", "refuse the answer as stale unless the open request has this `ID`")
	return cmd
}

func readAnswer(env *env, file string) ([]byte, error) {
	from := env.stdin
	if file != "-" {
		if !filepath.IsAbs(file) {
			file = filepath.Join(env.dir, file)
		}
		f, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		from = f
	}
	return env.typed(func() ([]byte, error) { return io.ReadAll(io.LimitReader(from, runner.MaxAnswer+1)) })
}

func openRequest(world *runner.World, job, request string) (*receipts.Handoff, error) {
	if _, err := world.Named([]string{job}); err != nil {
		return nil, err
	}
	switch h := world.Ledger.State().Job(job).Handoff; {
	case len(world.Code.Job(job).Problems) > 0:
		return nil, fmt.Errorf("%s is invalid, so the schema of its answer is not known\nhint: run `sluice check`", job)
	case h == nil && request != "":
		return nil, fmt.Errorf("the answer is stale: %s has no open handoff, so request %s was answered or withdrawn", job, policy.Short(request))
	case h == nil:
		return nil, errors.New(job + " has no open handoff\nhint: `sluice handoffs` lists those that are open")
	case !strings.HasPrefix(h.ID, request):
		return nil, fmt.Errorf("the answer is stale: it is for request %s, and %s now asks %s\nhint: read that with `sluice handoffs %[2]s`", policy.Short(request), job, policy.Short(h.ID))
	default:
		return h, nil
	}
}

// answerPull adds the answer and removes the job's older ones.
func answerPull(ctx context.Context, world *runner.World, job string, h *receipts.Handoff, data []byte) pullRequest {
	stem, ext := runner.AnswerDir(job)+"/"+h.ID, ".txt"
	if jsontext.Value(data).IsValid() {
		ext = ".json"
	}
	files := map[string]git.Change{stem + ".txt": {Delete: true}, stem + ".json": {Delete: true}}
	replaced := map[string]string{"": h.ID}
	for path, old := range world.Ledger.State().Job(job).AnswerFiles {
		files[path], replaced[path] = git.Change{Delete: true}, old.Blob
	}
	files[stem+ext] = git.Change{Data: data}
	self, _ := world.Forge.Self(ctx) // It only names the commit's author.
	return pullRequest{
		author: cmp.Or(self.Login, "someone"), title: "Answer " + job, files: files,
		// A second answer joins the first one's pull request, until that is merged.
		branch: fmt.Sprintf("sluice/answer/%s/%s", job, policy.Short(policy.Fingerprint(replaced))),
		body: fmt.Sprintf("This answers request `%s` of %s:\n\n%s\nAn answer carries no authority: whatever sends it needs its own grant.\n",
			policy.Short(h.ID), text.Code(job), text.Block("", h.Task)),
	}
}
