package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/scaffold"
	"github.com/sluice-ci/sluice/internal/workflow"
)

func newNewCmd(env *env) *cobra.Command {
	var template, url string
	cmd := &cobra.Command{
		Use:   "new JOB",
		Short: "Add a job from a template",
		Long: "New writes the directory of a job, and for the templates http and mail an effect of the same name in policy/. " +
			"It brings the run workflow up to date, and overwrites nothing.",
		Example:           "  sluice new report --template scheduled\n  sluice new ping --template http --url https://api.example.com/events",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := scaffold.Job(args[0], template, url)
			if err != nil {
				return err
			}
			repo, err := env.repo()
			if err != nil {
				return err
			}
			return repo.addJob(cmd.Context(), args[0], files)
		},
	}
	cmd.Flags().StringVarP(&template, "template", "t", scaffold.Templates()[0], "start from `KIND`: "+strings.Join(scaffold.Templates(), ", "))
	cmd.Flags().StringVar(&url, "url", "", "have the http template post to `URL`")
	_ = cmd.RegisterFlagCompletionFunc("template", cobra.FixedCompletions(scaffold.Templates(), cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return cmd
}

func (r *repo) addJob(ctx context.Context, name string, files scaffold.Files) error {
	config, err := r.config(ctx)
	if err != nil {
		return fmt.Errorf("%w\nhint: a job is added to a config repo whose policy is sound; `sluice init` starts one", err)
	}
	dir, err := scaffold.Open(r.root)
	if err != nil {
		return err
	}
	defer dir.Close()
	switch {
	case config.Job(name) != nil:
		return fmt.Errorf("there is a job %q already, at %s", name, config.Job(name).Pos)
	case dir.Has("jobs/" + name):
		return fmt.Errorf("jobs/%s exists, and is left as it is\nhint: choose another name", name)
	case config.Policy.Effects[name] != nil && files[scaffold.EffectFile(name)] != "":
		return fmt.Errorf("the policy has an effect %q already, which this template would add\nhint: choose another name", name)
	}
	if _, err := dir.Add(files, func() (err error) {
		if config, err = r.config(ctx); err != nil {
			return err
		} else if job := config.Job(name); job == nil {
			return fmt.Errorf("jobs/%s would not be read\nhint: see that git does not ignore it", name)
		} else if len(job.Problems) > 0 {
			return job.Problems
		}
		return nil
	}); err != nil {
		return fmt.Errorf("nothing was written: %w", err)
	}
	err = refreshWorkflow(dir, config)

	next := []string{"sluice try " + name}
	if job := config.Job(name); job.Gated() {
		for _, secret := range job.Secrets() {
			next = append(next, "store the secret "+secret+" on the forge; `sluice doctor` says where")
		}
		next = append(next, "commit and push it, and then: sluice approve "+name)
	}
	r.env.print(render.Section{Title: "Wrote", Notes: slices.Sorted(slices.Values(dir.Written))}, render.Section{Title: "Next", Notes: next})
	return err
}

// refreshWorkflow rewrites the run workflow, if init wrote one and it has drifted.
func refreshWorkflow(dir *scaffold.Dir, config *cue.Config) error {
	run, err := workflow.Refresh(dir.FS(), config)
	if err != nil || run.New == "" {
		return err
	}
	return dir.Put(run.Path, run.New)
}
