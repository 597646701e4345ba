package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/setup"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/internal/workflow"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/policy/sign"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/code"
)

type doctorReport struct {
	Jobs   []checkedJob    `json:"jobs"`
	Checks []setup.Finding `json:"checks"`
}

func newDoctorCmd(env *env) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the forge's settings, the keys, the sandbox and the last run",
		Long: "Doctor checks the remote's default branch, or the work tree until that is pushed, and changes nothing. " +
			"It exits 1 if it finds a fault. What it could not check, such as settings without an administrator's token, it says.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			repo, err := env.repo()
			if err != nil {
				return err
			}
			site, offline := repo.site(cmd.Context())
			report, err := repo.examine(cmd.Context(), setup.Subject{Site: site, Offline: offline, RunnerKey: env.getenv(workflow.RunnerKey)})
			if err = cmp.Or(cmd.Context().Err(), err); err != nil {
				return err
			}
			if asJSON {
				err = printJSON(env, report)
			} else {
				printFindings(env, report.Checks)
			}
			if err = cmp.Or(err, unreachable(offline)); err == nil && slices.ContainsFunc(report.Checks, func(f setup.Finding) bool { return f.Status == setup.Fault }) {
				return exitStatus(exitFailed)
			}
			return err
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func (r *repo) examine(ctx context.Context, s setup.Subject) (report doctorReport, err error) {
	var set *code.Set
	where, pushed := "the work tree", s.Site != nil && s.Site.Files != nil
	if pushed {
		where, s.Files = s.Site.Branch, s.Site.Files
		set, err = code.Load(ctx, s.Files)
	} else {
		s.Files = os.DirFS(r.root)
		set, err = r.work(ctx)
	}
	if err != nil {
		return report, fmt.Errorf("in %s:\n%w", where, err)
	}
	s.Config = set.Config
	config := setup.Pass("configuration", text.Count(len(s.Config.Jobs), "job")+" in "+where)
	if n := len(s.Config.Problems); n > 0 {
		config = setup.Fail(config.Check, text.Count(n, "problem")+" in "+where, "`sluice check` lists each")
	} else if s.Site != nil && !pushed {
		config = setup.Fail(config.Check, "the remote's "+s.Site.Branch+" holds no config repo", "commit and push it")
	}
	findings := append([]setup.Finding{config}, setup.Inspect(ctx, s)...)
	if s.Site != nil {
		findings = append(findings, r.env.ownKey(s.Config.Policy, s.Site.Self)...)
		findings = append(findings, s.Site.RunnerToken(ctx, s.RunnerKey != "" && r.env.getenv("GITHUB_ACTIONS") != ""), s.Site.Schedule(ctx))
	}
	if pushed {
		findings = append(findings, r.env.lastRun(ctx))
	} else {
		findings = append(findings, setup.Unchecked("last run", errors.New("no config repo could be read from a forge")))
	}
	return doctorReport{Jobs: check(set).Jobs, Checks: append(findings, r.sandboxFinding(s.Config.Policy))}, nil
}

// ownKey checks that an approver who is meant to sign can do so here.
func (e *env) ownKey(p *cue.Policy, self policy.Person) []setup.Finding {
	const check = "your key"
	for name, a := range p.Approvers {
		if a.ID != self.ID || len(a.Keys) == 0 {
			continue
		}
		key, err := sign.Find(sign.Options{Getenv: e.getenv, Accept: func(k keys.Public) bool { return policy.PanelOf(p).Holder(k) == name }})
		if err != nil {
			return []setup.Finding{setup.Unchecked(check, errors.New("none of "+name+"'s keys is in ssh-agent or ~/.ssh\nhint: load it with ssh-add, or give `sluice approve` its file with --key"))}
		}
		return []setup.Finding{setup.Pass(check, name+" signs with "+key.Public().Fingerprint())}
	}
	return nil
}

func (e *env) lastRun(ctx context.Context) setup.Finding {
	const check, look = "last run", "look at the workflow's runs on the forge, and start one by hand"
	world, err := e.open(ctx, hosted)
	if _, ok := errors.AsType[*receipts.Fault](err); ok {
		return setup.FailWith(check, err)
	} else if err != nil {
		return setup.Unchecked(check, err)
	}
	if world.Ledger.Tip() == "" {
		return setup.Fail(check, "none has been recorded", look)
	}
	tip, err := world.Git.Commit(world.Ledger.Tip())
	if err != nil {
		return setup.Unchecked(check, err)
	}
	status, _, err := world.Board(ctx)
	if err != nil {
		return setup.Unchecked(check, err)
	}
	var overdue []string
	for _, job := range status.Jobs {
		if job.Overdue {
			overdue = append(overdue, job.Name)
		}
	}
	last := "the ledger was last written at " + tip.Time.UTC().Format(time.RFC3339)
	if len(overdue) > 0 {
		return setup.Fail(check, fmt.Sprintf("%s; overdue: %s", last, text.Clip(strings.Join(overdue, ", "), 200)), look)
	}
	return setup.Pass(check, last+", and nothing is overdue")
}

func (r *repo) sandboxFinding(p *cue.Policy) setup.Finding {
	start, stop := r.env.executor(r.root)
	defer stop()
	if _, err := start(p); err != nil && runtime.GOOS != "linux" {
		return setup.Unchecked("sandbox", err) // Jobs will run in CI, not here.
	} else if err != nil {
		return setup.FailWith("sandbox", err)
	}
	return setup.Pass("sandbox", "it starts on this machine")
}

func printFindings(env *env, findings []setup.Finding) {
	table := render.Section{Columns: []string{"Status", "Check", "Detail"}}
	tones := map[setup.Status]render.Tone{setup.OK: render.Good, setup.Fault: render.Bad, setup.Unknown: render.Warn}
	for _, f := range findings {
		table.Add(render.Cell{Text: string(f.Status), Tone: tones[f.Status]}, render.Text(f.Check), render.Text(f.Detail))
	}
	env.print(table, remedies("Remedies", slices.DeleteFunc(findings, func(f setup.Finding) bool { return f.Remedy == "" })))
}

// remedies lists what is not in order, under one remedy for all that share it.
func remedies(title string, findings []setup.Finding) render.Section {
	list := render.Section{Title: title}
	findings = slices.DeleteFunc(slices.Clone(findings), func(f setup.Finding) bool { return f.Status == setup.OK })
	for i, f := range findings {
		list.Notes = append(list.Notes, "- "+f.Check+": "+f.Detail)
		if f.Remedy != "" && (i+1 == len(findings) || findings[i+1].Remedy != f.Remedy) {
			list.Notes = append(list.Notes, "    "+f.Remedy)
		}
	}
	return list
}
