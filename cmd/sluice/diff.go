package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/runner/diff"
)

func newDiffCmd(env *env) *cobra.Command {
	var base string
	var asJSON, comment bool
	cmd := &cobra.Command{
		Use:   "diff --base REF",
		Short: "Show how a change alters the authority and the plan",
		Long: "Diff compares the work tree with a base: changes of authority first, then what each new decision would allow, " +
			"then the jobs and what happens to them after the merge. It executes no job. " +
			"It fails only for an invalid configuration, or a decision that could never be live.",
		Example: "  sluice diff --base main\n  sluice diff --base origin/main --comment",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if base == "" {
				return errors.New("--base is missing\nhint: name what to compare with, as in `sluice diff --base main`")
			}
			in, err := diffInput(cmd.Context(), env, base)
			if err != nil {
				return err
			}
			report, err := diff.Compare(cmd.Context(), in)
			if err != nil {
				return err
			}
			if err := printDiff(env, *report, asJSON); err != nil {
				return err
			}
			err = env.appendSummary(func() string { markdown, _ := report.Markdown(diff.SummaryLimit); return markdown })
			if comment {
				err = errors.Join(err, postDiff(cmd.Context(), env, in, report))
			}
			if err == nil && len(report.Problems) > 0 {
				return exitStatus(exitUsage)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&base, "base", "", "compare with `REF`: a local revision, or a branch or commit of the remote")
	cmd.Flags().BoolVar(&comment, "comment", false, "keep the diff in one comment on the pull request")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func diffInput(ctx context.Context, env *env, base string) (in diff.Input, err error) {
	r, err := env.repo()
	if err != nil {
		return in, err
	}
	if r.checkout == nil {
		return in, errors.New("this is not the root of a git repository, so there is no base to compare with\nhint: `sluice plan` works in a plain directory")
	}
	if in.Source, err = r.source(ctx); err != nil {
		return in, err
	}
	if in.Base, err = diff.FindBase(ctx, r.checkout, in.Source.Git, base); err != nil {
		return in, err
	}
	client := in.Source.Forge
	in.Pull = sync.OnceValues(func() (int, error) { return r.pull(ctx, client) })
	in.Work, err = r.workTree()
	return in, err
}

// pull finds the pull request of the CI event, or else of the current branch, or gives 0.
func (r *repo) pull(ctx context.Context, client forge.Client) (int, error) {
	if client == nil {
		return 0, nil
	}
	if path := r.env.getenv("GITHUB_EVENT_PATH"); path != "" {
		var event struct {
			Pull struct {
				Number int `json:"number"`
			} `json:"pull_request"`
		}
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &event)
		}
		if err != nil {
			return 0, fmt.Errorf("reading the event in GITHUB_EVENT_PATH: %w", err)
		}
		if event.Pull.Number > 0 {
			return event.Pull.Number, nil
		}
	}
	branch := cmp.Or(r.checkout.Branch(), r.env.getenv("GITHUB_HEAD_REF"))
	pulls, err := client.OpenPulls(ctx)
	for _, pull := range pulls {
		if pull.Branch == branch && !pull.Fork {
			return pull.Number, nil
		}
	}
	return 0, err
}

func printDiff(env *env, report diff.Report, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(env, report)
	} else {
		env.printDoc(report.Terminal())
	}
	printWarnings(env, report.Warnings)
	printProblems(env, report.Problems)
	return err
}

// postDiff gives a notice, not an error, where this run has no way to comment.
func postDiff(ctx context.Context, env *env, in diff.Input, report *diff.Report) error {
	markdown, whole := report.Markdown(diff.CommentLimit)
	pull, err := in.Pull()
	if err == nil && pull > 0 {
		err = diff.Post(ctx, in.Source.Forge, pull, markdown)
	}
	switch {
	case errors.Is(err, forge.ErrForbidden):
		skipComment(env, "the token may not comment, as for a pull request from a fork ("+err.Error()+")")
	case err != nil:
		return fmt.Errorf("commenting on the pull request: %w", err)
	case pull == 0:
		skipComment(env, "neither the CI event nor the current branch has an open pull request")
	default:
		fmt.Fprintf(env.stderr, "The comment on pull request #%d is up to date.\n", pull)
	}
	if !whole {
		return errors.New("the changes of authority do not fit in one comment, and are never cut\nhint: split this change into smaller pull requests")
	}
	return nil
}

func skipComment(env *env, why string) {
	notice := "no comment was made: " + why
	if env.getenv("GITHUB_STEP_SUMMARY") != "" {
		notice += "; the diff is in the job summary"
	}
	fmt.Fprintln(env.stderr, text.Line("notice: "+notice))
}
