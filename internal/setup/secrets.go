package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/workflow"
	"github.com/sluice-ci/sluice/receipts"
)

// A vault is where the run workflow's secrets are.
type vault struct {
	*Site
	// environment is empty where the forge or its plan has none.
	environment string
	// guarded are the environment's secrets, and open those that any workflow can read.
	guarded, open []string
}

func (v *vault) has(name string) bool { return among(v.guarded, name) || among(v.open, name) }

func (v *vault) place() string {
	switch {
	case v.environment != "":
		return "the Environment " + v.environment
	case v.Kind == forge.Gitea:
		return "the repository's secrets"
	}
	return "the repository's secrets, which any branch's workflow can read"
}

func (v *vault) page() string {
	switch {
	case v.environment != "":
		return v.Repo.URL + "/settings/environments"
	case v.Kind == forge.Gitea:
		return v.Repo.URL + "/settings/actions/secrets"
	}
	return v.Repo.URL + "/settings/secrets/actions"
}

func (s *Site) vault(ctx context.Context) (v *vault, err error) {
	if !s.admin {
		return nil, errNotAdmin
	}
	v = &vault{Site: s}
	if s.Kind == forge.GitHub {
		// A plan without rules has no Environments either, but only rules say so.
		if _, err := s.Forge.Rules(ctx, s.Branch); err == nil {
			v.environment = workflow.Environment
		} else if !errors.Is(err, forge.ErrUnsupported) {
			return nil, err
		}
	}
	if v.open, err = s.Forge.Secrets(ctx, ""); err == nil && v.environment != "" {
		v.guarded, err = s.Forge.Secrets(ctx, v.environment)
	}
	if err != nil {
		return nil, err
	}
	return v, nil
}

func (s Subject) secrets(ctx context.Context) []Finding {
	v, err := s.Site.vault(ctx)
	if err != nil {
		return []Finding{s.runnerKey(nil), Unchecked("secrets", err)}
	}
	names := workflow.Secrets(s.Config)
	findings := []Finding{v.scope(ctx), s.runnerKey(v)}
	if v.Kind == forge.Gitea && !v.has(workflow.RunnerToken) {
		findings = append(findings, Fail("runner's account", "the repository has no secret "+workflow.RunnerToken+", and Actions' own token cannot push to a protected branch",
			"make an account for the runner that may write here, and store its token (repository and issue: write; user: read) under that name at "+v.page()))
	}
	if lacking := slices.DeleteFunc(slices.Clone(names), v.has); len(lacking) > 0 {
		findings = append(findings, Fail("secrets", strings.Join(lacking, ", ")+": not in "+v.place(), "add each at "+v.page()))
	} else {
		findings = append(findings, Pass("secrets", "all that the jobs and notices name are set"))
	}
	exposed := slices.DeleteFunc(append(names, workflow.RunnerKey), func(name string) bool { return !among(v.open, name) })
	if v.environment != "" && len(exposed) > 0 {
		findings = append(findings, Fail("secrets: scope", strings.Join(exposed, ", ")+": outside the Environment, so any branch's workflow can read the value",
			"store each in "+v.place()+" at "+v.page()+", and delete the repository's or the organization's copy"))
	}
	return findings
}

func (v *vault) scope(ctx context.Context) Finding {
	const check = "environment"
	switch {
	case v.Kind == forge.Gitea:
		return Unchecked(check, errors.New("Gitea has none, so whoever can push a branch can read the secrets; give write access only to people whom you trust with them"))
	case v.environment == "":
		return Fail(check, "this plan has no Environments for a private repository, so whoever can push a branch can read the secrets", upgrade)
	}
	refs, err := v.Forge.EnvironmentRefs(ctx, v.environment)
	switch {
	case err != nil:
		return Unchecked(check, err)
	case slices.Equal(refs, []string{v.Branch}):
		return Pass(check, fmt.Sprintf("only %s may use %s", v.Branch, v.place()))
	}
	return fixable(check, fmt.Sprintf("%s is missing, or not for %s alone", v.place(), v.Branch), &Fix{
		fmt.Sprintf("let only %s use %s", v.Branch, v.place()),
		func(ctx context.Context) error { return v.Forge.RestrictEnvironment(ctx, v.environment, v.Branch) }})
}

// runnerKey never offers to replace a key or a secret: a secret cannot be read
// back, and a ledger can be continued only under the key that signed it.
func (s Subject) runnerKey(v *vault) Finding {
	const check, secret = "runner key", workflow.RunnerKey
	var active []string
	for _, listed := range s.Config.Policy.RunnerKeys {
		if key, err := keys.Parse(listed.Key); err == nil && listed.LastCommit == "" {
			active = append(active, key.Fingerprint())
		}
	}
	given, err := keys.ParseRunner(s.RunnerKey)
	atHand := err == nil && slices.Contains(active, given.Public().Fingerprint())
	restore := "run `sluice init` with the private key in " + secret
	replace := "; if it is lost, list a new one in policy/, retire the old with lastCommit, and do the same"
	switch {
	case s.RunnerKey != "" && err != nil:
		return Fail(check, secret+" here: "+err.Error(), "unset it, or set it to the runner's private key")
	case s.RunnerKey != "" && !atHand && len(active) > 0:
		return Fail(check, secret+" here holds a key that the policy does not list, or has retired", "unset it, or add its public half to runnerKeys in policy/")
	case v == nil && len(active) > 0:
		return Pass(check, "the policy lists one")
	case v == nil:
		return Fail(check, "the policy lists none, and init makes one only where it can store it", "run `sluice init` as an administrator of the repository, or with your own key in "+secret)
	case len(active) > 0 && v.has(secret):
		return Pass(check, "the policy lists one, and "+secret+" is set")
	case atHand:
		return fixable(check, secret+" is not set on the forge", &Fix{"store the key in " + secret + " in " + v.place(),
			func(ctx context.Context) error { return v.store(ctx, s.RunnerKey) }})
	case len(active) > 0 && v.hasLedger:
		return Fail(check, secret+" is not set on the forge", restore+replace)
	case len(active) > 0:
		return Fail(check, secret+" is not set on the forge", restore+"; or, since no run has used it, take it out of policy/ and run `sluice init` for a new one")
	case v.hasLedger:
		return Fail(check, "the policy lists none in use, though "+receipts.Branch+" exists", "pull the default branch, or put the key that signed the ledger back in policy/")
	case v.has(secret):
		return Fail(check, secret+" is set on the forge, and the policy lists no key", "get the policy from whoever set it; or, since no run has used it, delete it at "+v.page()+" and run `sluice init`")
	}
	return fixable(check, "there is none", &Fix{"make a runner key, list it in the policy, and store it as " + secret + " in " + v.place(),
		func(ctx context.Context) error { return s.newKey(ctx, v) }})
}

// newKey leaves the private key on the forge or nowhere.
func (s Subject) newKey(ctx context.Context, v *vault) error {
	private, public, err := keys.GenerateRunner()
	if err != nil {
		return err
	}
	undo, err := s.ListKey(ctx, public)
	if err != nil {
		return err
	}
	if err := v.store(ctx, private); err != nil {
		return errors.Join(err, undo())
	}
	return nil
}

// store puts the key only where no other branch can read it, if there is such a place.
func (v *vault) store(ctx context.Context, private string) error {
	if v.environment != "" && v.scope(ctx).Status != OK {
		return fmt.Errorf("%s is not yet for %s alone", v.place(), v.Branch)
	}
	return v.Forge.SetSecret(ctx, v.environment, workflow.RunnerKey, private)
}
