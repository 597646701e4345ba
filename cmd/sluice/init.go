package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/scaffold"
	"github.com/sluice-ci/sluice/internal/setup"
	"github.com/sluice-ci/sluice/internal/workflow"
	"github.com/sluice-ci/sluice/runner"
)

// An initRun is one invocation of init.
type initRun struct {
	yes                   bool
	from, keyFile, skills string
	options               workflow.Options

	*repo
	dir *scaffold.Dir
	// subject is the work tree, and the forge if it answers.
	subject setup.Subject
	notes   []string
}

func newInitCmd(env *env) *cobra.Command {
	var in initRun
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a config repo, and apply the forge's settings",
		Long: "Init writes what a config repo lacks, rewrites the marked blocks of its workflows and CODEOWNERS, and applies the forge's settings after showing them. " +
			"It overwrites nothing else, commits nothing, and never replaces a key or a secret. Run it again after a change of schedules, secrets or approvers.",
		Example: "  sluice init --from OWNER/REPO@SHA\n  sluice init --yes --shards 4",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if _, err := runner.ParseShard(fmt.Sprint("1/", in.options.Shards)); err != nil && cmd.Flags().Changed("shards") {
				return errors.New("--shards is not a number from 1 to 256")
			}
			if in.repo, err = env.repo(); err != nil {
				return err
			}
			if in.dir, err = scaffold.Open(in.root); err != nil {
				return err
			}
			defer in.dir.Close()
			// The repository around a new directory may be any, such as that of a home.
			if in.dir.IsNew() && !sameDir(env.dir, in.root) {
				return fmt.Errorf("this directory lies inside the git repository at %s\nhint: run init there to make that the config repo, or `git init` here first", in.root)
			}
			return in.run(cmd.Context())
		},
	}
	cmd.Flags().BoolVarP(&in.yes, "yes", "y", false, "do not ask before changing the forge's settings")
	cmd.Flags().StringVar(&in.from, "from", "", "have the workflows get Sluice from `OWNER/REPO@SHA`")
	cmd.Flags().StringVar(&in.keyFile, "key", "", "list the SSH or cosign key in `FILE` as yours, not one from ssh-agent or ~/.ssh")
	cmd.Flags().IntVar(&in.options.Shards, "shards", 0, "split each run over `N` machines")
	cmd.Flags().StringVar(&in.skills, "skills", "", "install the agent skills that answer handoffs; --skills=`DIR` says where")
	cmd.Flags().Lookup("skills").NoOptDefVal = ".claude/skills"
	return cmd
}

func sameDir(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (in *initRun) run(ctx context.Context) error {
	if err := in.locate(ctx); err != nil {
		return err
	}
	first := in.dir.IsNew()
	if site := in.subject.Site; first && site != nil && site.Files != nil {
		return fmt.Errorf("the remote's %s already holds a config repo, and this checkout does not\nhint: `git pull origin %[1]s` first", site.Branch)
	}
	err := in.writeFiles(ctx)
	in.env.print(render.Section{Title: "Wrote", Notes: slices.Sorted(slices.Values(in.dir.Written)), Empty: "nothing"}, render.Section{Notes: in.notes})
	if err != nil {
		return err
	}

	findings := setup.Inspect(ctx, in.subject)
	if fixes := setup.Fixes(findings); len(fixes) > 0 {
		err = in.apply(ctx, fixes)
		in.subject.Site, in.subject.Offline = in.site(ctx)
		if err := in.load(ctx); err != nil {
			return err
		}
		findings = setup.Inspect(ctx, in.subject)
	}
	left := remedies("Left to do", findings)
	left.Empty = "nothing; `sluice doctor` checks the rest once a run has ended"
	fmt.Fprintln(in.env.stdout)
	in.env.print(left, in.nextSteps(first))
	return errors.Join(err, unreachable(in.subject.Offline), ctx.Err())
}

// locate finds the forge and the source, and refuses bad ones before anything is written.
func (in *initRun) locate(ctx context.Context) error {
	if _, err := in.address(); err != nil {
		return err
	}
	// A guess at the forge or the branch must not undo what the workflows say.
	switch strings.ToLower(strings.TrimSpace(in.env.getenv("SLUICE_FORGE"))) {
	case "":
	case forge.GitHub:
		in.options.Forge = forge.GitHub
	default:
		in.options.Forge = forge.Gitea
	}
	var err error
	if in.options.From, err = workflowSource(in.from, in.options.Forge); err != nil {
		return err
	}
	in.subject = setup.Subject{Files: in.dir.FS(), RunnerKey: in.env.getenv(workflow.RunnerKey), ListKey: in.listRunnerKey}
	if in.subject.Site, in.subject.Offline = in.site(ctx); in.subject.Site != nil {
		in.options.Forge, in.options.Branch = in.subject.Site.Kind, in.subject.Site.Branch
	} else if in.dir.IsNew() {
		in.options.Branch = in.branch()
	}
	return ctx.Err()
}

// apply goes on after a change that fails, since each is worth having alone.
func (in *initRun) apply(ctx context.Context, fixes []*setup.Fix) (err error) {
	plan := render.Section{Title: "Settings to change on " + in.subject.Site.Repo.URL}
	for _, fix := range fixes {
		plan.Notes = append(plan.Notes, "- "+fix.Words)
	}
	fmt.Fprintln(in.env.stdout)
	in.env.print(plan)
	if !in.yes && in.env.confirm("\nApply them?") != nil {
		return errors.New("not confirmed, so no setting was changed\nhint: answer y, or pass --yes")
	}
	in.dir.Written = nil
	applied := 0
	for _, fix := range fixes {
		if failed := fix.Apply(ctx); failed != nil {
			err = errors.Join(err, fmt.Errorf("could not %s: %w", fix.Words, failed))
		} else {
			applied++
		}
	}
	fmt.Fprintf(in.env.stdout, "Applied %d of %d.\n", applied, len(fixes))
	for _, name := range in.dir.Written {
		fmt.Fprintf(in.env.stdout, "Wrote %s.\n", name)
	}
	return err
}

func (in *initRun) nextSteps(first bool) render.Section {
	if site := in.subject.Site; !first && (site == nil || site.Files != nil) {
		return render.Section{}
	}
	steps := render.Section{Title: "Then, to a first granted effect", Columns: []string{"Command", "Does"}}
	for _, step := range [][2]string{
		{"sluice new ping --template http --url URL", "adds a job that posts to an address of yours"},
		{`git add -A && git commit -m "Set up Sluice"`, ""},
		{"git push -u origin HEAD", "starts a run, in which ping waits for a grant"},
		{"sluice status", "shows that run, once it has ended"},
		{"sluice approve ping", "opens a pull request; merge it, and ping runs"},
	} {
		steps.Add(render.Code(step[0]), render.Text(step[1]))
	}
	return steps
}
