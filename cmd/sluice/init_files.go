package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/marked"
	"github.com/sluice-ci/sluice/internal/scaffold"
	"github.com/sluice-ci/sluice/internal/setup"
	"github.com/sluice-ci/sluice/internal/workflow"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/policy/sign"
	"github.com/sluice-ci/sluice/skills"
)

func (in *initRun) writeFiles(ctx context.Context) error {
	if err := in.dir.Begin(); err != nil {
		return err
	}
	if attributes, err := marked.Read(in.dir.FS(), ".gitattributes"); err == nil && !strings.Contains(attributes, "grants/") {
		in.note("Your .gitattributes is left as it is. Add the line `/grants/** -text`, so that no checkout changes a signed file.")
	}
	for _, step := range []func(context.Context) error{in.load, in.listSelf, in.listGivenKey, in.writeWorkflows, in.writeOwners, in.writeSkills} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (in *initRun) note(format string, args ...any) {
	in.notes = append(in.notes, fmt.Sprintf(format, args...))
}

// load refuses invalid jobs too, whose schedules and secrets a workflow would lose.
func (in *initRun) load(ctx context.Context) error {
	config, err := in.config(ctx)
	if err != nil {
		return err
	}
	if len(config.Problems) > 0 {
		return config.Problems
	}
	in.subject.Config = config
	return nil
}

// extend adds files to the policy, unless they clash with what it says.
func (in *initRun) extend(ctx context.Context, files scaffold.Files) (undo func() error, err error) {
	undo, err = in.dir.Add(files, func() error { return in.load(ctx) })
	if problems, ok := errors.AsType[cue.Problems](err); ok {
		err = fmt.Errorf("the policy would not take it: %s: %s\nhint: %s", problems[0].Field, problems[0].Cause, problems[0].Next)
	}
	return undo, err
}

// listSelf makes the person the first approver, or gives them their first key.
func (in *initRun) listSelf(ctx context.Context) error {
	site, approvers := in.subject.Site, in.subject.Config.Policy.Approvers
	if site == nil || site.Self.Bot {
		return nil
	}
	keyless := ""
	for name, a := range approvers {
		if a.ID == site.Self.ID && len(a.Keys) == 0 {
			keyless = name
		}
	}
	// Among several approvers, one may well be meant only to review.
	if len(approvers) > 0 && (keyless == "" || len(approvers) > 1 && in.keyFile == "") {
		return nil
	}
	var public string
	key, err := sign.Find(sign.Options{File: in.keyFile, Getenv: in.env.getenv, Passphrase: in.env.passphrase,
		Accept: func(k keys.Public) bool { return policy.PanelOf(in.subject.Config.Policy).Holder(k) == "" }})
	if err == nil {
		public, err = key.Public().Text()
	}
	if err != nil && in.keyFile != "" {
		return err
	}
	files := scaffold.Approver(site.Self.Login, site.Self.ID, public)
	if keyless != "" {
		if files = scaffold.ApproverKey(keyless, site.Self.ID, public); public == "" {
			return nil
		}
	}
	if _, err := in.extend(ctx, files); err != nil {
		in.note("%s (id %d) was not listed as an approver: %v", site.Self.Login, site.Self.ID, err)
	} else if key != nil {
		in.note("%s (id %d) approves, with the key %s.", site.Self.Login, site.Self.ID, key.Public().Fingerprint())
	}
	return nil
}

func (in *initRun) listRunnerKey(ctx context.Context, public string) (undo func() error, err error) {
	return in.extend(ctx, scaffold.RunnerKey(public))
}

// listGivenKey lists the runner key that the person brought, in a policy that has none.
func (in *initRun) listGivenKey(ctx context.Context) error {
	if in.subject.RunnerKey == "" || len(in.subject.Config.Policy.RunnerKeys) > 0 {
		return nil
	}
	key, err := keys.ParseRunner(in.subject.RunnerKey)
	if err != nil {
		return fmt.Errorf("%s: %w", workflow.RunnerKey, err)
	}
	public, err := key.Public().Text()
	if err == nil {
		_, err = in.listRunnerKey(ctx, public)
	}
	return err
}

func (in *initRun) writeWorkflows(context.Context) error {
	set, err := workflow.Generate(in.dir.FS(), in.subject.Config, in.options)
	if err != nil {
		return err
	}
	for _, f := range []workflow.File{set.Run, set.Pull} {
		if f.New == "" {
			in.note("Your %s is left as it is.", f.Path)
		} else if err := in.dir.Put(f.Path, f.New); err != nil {
			return err
		}
	}
	if set.Run.New != "" {
		in.note("The schedule starts about %d runs a month. Where CI is billed, that is at least %[1]d minutes.", set.Runs)
	}
	return nil
}

func (in *initRun) writeOwners(ctx context.Context) error {
	path, old, err := setup.OwnersFile(in.dir.FS(), in.options.Forge)
	if err != nil {
		return err
	}
	var logins []string
	if site := in.subject.Site; site != nil {
		if logins, err = site.Logins(ctx, in.subject.Config.Policy); err != nil {
			in.note("%s lacks the approvers: %v", path, err)
		}
	}
	content := setup.Owners(in.options.Forge, logins)
	if in.dir.Has(path) {
		if content, err = marked.Update(old, content); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if content == "" || len(logins) == 0 {
			return nil
		}
	}
	return in.dir.Put(path, content)
}

func (in *initRun) writeSkills(context.Context) error {
	if in.skills == "" {
		return nil
	}
	if !filepath.IsLocal(in.skills) {
		return errors.New("--skills names a directory outside the repository\nhint: give a path from its root")
	}
	files, err := scaffold.Copy(skills.Installable(), filepath.ToSlash(in.skills))
	if err != nil {
		return err
	}
	return in.dir.Fill(files)
}
