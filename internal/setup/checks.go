package setup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/internal/workflow"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

var errNotAdmin = errors.New("only an administrator may read this\nhint: have one run `sluice init`, or `sluice doctor`")

func (s Subject) approvers() Finding {
	const check = "approvers"
	p := s.Config.Policy
	if len(p.Approvers) == 0 {
		return Fail(check, "the policy has none, so nothing can be granted", "run `sluice init` with a remote and a token, or list them in policy/")
	}
	for _, a := range p.Approvers {
		if len(a.Keys) > 0 {
			return Pass(check, fmt.Sprintf("%s, and a quorum of %d", text.Count(len(p.Approvers), "approver"), p.Quorum))
		}
	}
	return Fail(check, "none has a key, so nobody can sign a grant", "make one with `ssh-keygen -t ed25519`, and run `sluice init`")
}

func (s Subject) workflows() Finding {
	const check, rewrite = "workflows", "run `sluice init`, and commit what it writes"
	var o workflow.Options
	if s.Site != nil {
		o.Forge, o.Branch = s.Site.Kind, s.Site.Branch
	}
	set, err := workflow.Generate(s.Files, s.Config, o)
	switch {
	case err != nil:
		return FailWith(check, err)
	case set.Run.Old == "":
		return Fail(check, "there is no "+set.Run.Path, rewrite)
	case set.Run.New == "":
		return Unchecked(check, fmt.Errorf("%s is not one that init wrote\nhint: to have it written, give yours another name and run `sluice init`", set.Run.Path))
	case !set.Installs:
		return Fail(check, "they do not say where to get Sluice", "run `sluice init --from OWNER/REPO@SHA` with a repository and a commit of Sluice that you trust")
	case len(s.Config.Problems) > 0:
		return Unchecked(check, errors.New("some jobs are invalid\nhint: `sluice check` says why"))
	case set.Run.Drifted():
		return Fail(check, set.Run.Path+" has drifted from the jobs or the forge", rewrite)
	}
	return Pass(check, fmt.Sprintf("they fit the jobs, and start about %d runs a month", set.Runs))
}

func (s Subject) switches(ctx context.Context) (findings []Finding) {
	site := s.Site
	add := func(f Finding) { findings = append(findings, f) }
	fix := func(check, detail, words string, apply func(context.Context) error) {
		f := fixable(check, detail, &Fix{words, apply})
		if !site.admin {
			f.Fix = nil
		}
		add(f)
	}
	switch {
	case site.Repo.Private:
		add(Pass("visibility", "the repository is private"))
	case s.Config.Policy.PublicLedger:
		add(Pass("visibility", "the repository is public, and the policy accepts that"))
	default:
		add(Fail("visibility", "the repository is public, so anyone could read the ledger, and no run starts", "make it private, or set publicLedger: true in policy/"))
	}
	if site.Repo.HasIssues {
		add(Pass("issues", "they are on, for halts and notices"))
	} else {
		fix("issues", "they are turned off, so there is no halt switch and no notice, and every effect is held", "turn issues on", site.Forge.EnableIssues)
	}
	if site.Repo.ManualMerge {
		fix("manual merge", "a push can pass for a merge, so no grant counts", "turn manual merging and its detection off", site.Forge.DisableManualMerge)
	} else if site.Kind == forge.Gitea {
		add(Pass("manual merge", "it is off"))
	}
	if workflow.Proposes(s.Config) {
		add(site.proposals(ctx))
	}
	return findings
}

// proposals has no fix, since the same switch lets any workflow approve pull requests.
func (s *Site) proposals(ctx context.Context) Finding {
	const check = "proposals"
	may, err := s.Forge.ActionsMayOpenPulls(ctx)
	switch {
	case err != nil:
		return Unchecked(check, err)
	case !may:
		return Fail(check, "a job proposes, and Actions may not open pull requests", "allow Actions to create pull requests, at "+s.Repo.URL+"/settings/actions")
	}
	return Pass(check, "the runner may open pull requests")
}

// Schedule checks that the forge still starts the run workflow.
func (s *Site) Schedule(ctx context.Context) Finding {
	const check = "schedule"
	state, err := s.Forge.WorkflowState(ctx, workflow.RunFile)
	enable := "enable it at " + s.Repo.URL + "/actions"
	switch {
	case errors.Is(err, forge.ErrNotFound):
		return Unchecked(check, fmt.Errorf("the forge shows no workflow %s\nhint: push it to %s", workflow.RunFile, s.Branch))
	case err != nil:
		return Unchecked(check, err)
	case state == "active":
		return Pass(check, "the workflow is enabled")
	case state == "disabled_inactivity":
		return Fail(check, "the forge has disabled the workflow after 60 days without activity", enable)
	case state == "disabled_with_actions":
		return Fail(check, "the workflow is disabled, since Actions is turned off", "turn Actions on at "+s.Repo.URL+"/settings")
	}
	return Fail(check, "the workflow is "+strings.ReplaceAll(state, "_", " "), enable)
}

// RunnerToken checks that runs do not act as an approver, who could merge a
// grant. With inRun the token at hand is the runner's.
func (s *Site) RunnerToken(ctx context.Context, inRun bool) Finding {
	const check = "runner's token"
	if s.Policy == nil || !inRun && !s.hasLedger {
		return Unchecked(check, errors.New("no run has used it yet"))
	}
	var who policy.Person
	var err error
	if inRun {
		who = s.Self
	} else if who, err = s.Forge.LastPusher(ctx, receipts.Branch); err == nil && who.Login == "" {
		err = errors.New("the forge does not say who last wrote the ledger")
	}
	if err != nil {
		return Unchecked(check, err)
	}
	for name, a := range s.Policy.Approvers {
		if a.ID == who.ID {
			return Fail(check, fmt.Sprintf("it belongs to the approver %s, so a run could approve and merge as them", name),
				"give runs Actions' own token or, on Gitea, that of an account of their own; then revoke this one")
		}
	}
	return Pass(check, "it belongs to "+who.Login+", who is no approver")
}
