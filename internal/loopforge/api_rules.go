package loopforge

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
)

// trust is what administrators set. The forge stores and reports it, and enforces none of it.
type trust struct {
	rulesets []*ruleset
	// vaults holds the Environments, and under "" the repository's own secrets.
	vaults map[string]*vault
}

type ruleset struct {
	ID          int64    `json:"-"`
	Name        string   `json:"name"`
	Enforcement string   `json:"enforcement"`
	Bypass      []object `json:"bypass_actors"`
	Rules       []object `json:"rules"`
	Conditions  struct {
		Refs struct {
			Include []string `json:"include"`
		} `json:"ref_name"`
	} `json:"conditions"`
}

func settingsRoutes() []route {
	const repo = " /repos/{owner}/{repo}"
	return append([]route{
		{"GET /user/{account_id}", http.StatusOK, getUserByID},
		{"PATCH" + repo, http.StatusOK, admin(editRepo)},
		{"GET" + repo + "/actions/workflows/{workflow_id}", http.StatusOK, getWorkflow},
		{"GET" + repo + "/actions/permissions/workflow", http.StatusOK, admin(func(c *call) (any, error) {
			return object{"default_workflow_permissions": "read", "can_approve_pull_request_reviews": !c.repo.settings.NoActionsPulls}, nil
		})},
		{"GET" + repo + "/branches/{branch}/protection", http.StatusOK, paid(admin(getClassic))},
		{"GET" + repo + "/rules/branches/{branch}", http.StatusOK, paid(listRules)},
		{"GET" + repo + "/rulesets", http.StatusOK, paid(func(c *call) (any, error) { return page(c, c.repo.trust.rulesets, c.rulesetJSON) })},
		{"POST" + repo + "/rulesets", http.StatusCreated, paid(admin(createRuleset))},
		{"GET" + repo + "/rulesets/{ruleset_id}", http.StatusOK, paid(onRuleset)},
		{"PUT" + repo + "/rulesets/{ruleset_id}", http.StatusOK, paid(admin(onRuleset))},
	}, vaultRoutes()...)
}

func (r *Repo) isAdmin(u *user) bool { return u != nil && slices.Contains(r.settings.Admins, u.login) }

func admin(handle func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if !c.repo.isAdmin(c.user) {
			return nil, refuse(http.StatusForbidden, "Must have admin rights to Repository.")
		}
		return handle(c)
	}
}

func paid(handle func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if c.repo.settings.FreePlan {
			return nil, refuse(http.StatusForbidden, "Upgrade to GitHub Pro or make this repository public to enable this feature.")
		}
		return handle(c)
	}
}

func getUserByID(c *call) (any, error) {
	for _, u := range c.forge.users {
		if strconv.FormatInt(u.id, 10) == c.PathValue("account_id") && !u.deleted {
			return c.profileJSON(u), nil
		}
	}
	return nil, notFound()
}

func editRepo(c *call) (any, error) {
	change := struct {
		Issues bool `json:"has_issues"`
	}{!c.repo.settings.NoIssues}
	err := c.decode(&change)
	c.repo.settings.NoIssues = !change.Issues
	return c.repoJSON(), err
}

func getWorkflow(c *call) (any, error) {
	path := ".github/workflows/" + c.PathValue("workflow_id")
	tree, err := c.repo.git.Store().Tree(c.repo.git.Branch(defaultBranch))
	if err == nil {
		_, err = tree.Stat(path)
	}
	if err != nil {
		return nil, notFound()
	}
	o := identified(c.repo.ID, object{"name": path, "path": path, "state": "active"})
	if c.repo.settings.Inactive {
		o["state"] = "disabled_inactivity"
	}
	set(o, stamp(c.repo.created), "created_at updated_at")
	set(o, c.repoURL(), "url html_url badge_url")
	return o, nil
}

func getClassic(c *call) (any, error) {
	if !c.repo.settings.Classic || c.PathValue("branch") != defaultBranch {
		return nil, refuse(http.StatusNotFound, "Branch not protected")
	}
	o := object{"required_pull_request_reviews": object{"dismiss_stale_reviews": true, "require_code_owner_reviews": true, "required_approving_review_count": 1}}
	set(o, object{"url": c.repoURL(), "enabled": false}, "enforce_admins allow_force_pushes allow_deletions")
	return o, nil
}

func listRules(c *call) (any, error) {
	var rules []object
	for _, s := range c.repo.trust.rulesets {
		if s.Enforcement != "active" || !slices.Contains(s.Conditions.Refs.Include, heads+c.PathValue("branch")) {
			continue
		}
		for _, rule := range s.Rules {
			o := object{"ruleset_id": s.ID, "ruleset_source_type": "Repository", "ruleset_source": c.repo.Name}
			maps.Copy(o, rule)
			rules = append(rules, o)
		}
	}
	return page(c, rules, func(o object) object { return o })
}

func createRuleset(c *call) (any, error) {
	s := &ruleset{ID: c.forge.newID(), Bypass: []object{}}
	if err := c.decode(s); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(c.repo.trust.rulesets, func(other *ruleset) bool { return other.Name == s.Name }) {
		return nil, invalid("custom", "Name must be unique")
	}
	c.repo.trust.rulesets = append(c.repo.trust.rulesets, s)
	return c.rulesetJSON(s), nil
}

// onRuleset reads one, after taking in the fields of the request's body, if any.
func onRuleset(c *call) (any, error) {
	for _, s := range c.repo.trust.rulesets {
		if strconv.FormatInt(s.ID, 10) != c.PathValue("ruleset_id") {
			continue
		}
		changed := *s
		changed.Rules, changed.Bypass = nil, nil // or the decoder would mix old and new
		if err := c.decode(&changed); err != nil {
			return nil, err
		}
		if changed.Rules == nil {
			changed.Rules = s.Rules
		}
		if changed.Bypass == nil {
			changed.Bypass = s.Bypass
		}
		*s = changed
		return c.rulesetJSON(s), nil
	}
	return nil, notFound()
}

func (c *call) rulesetJSON(s *ruleset) object {
	o := identified(s.ID, object{"name": s.Name, "target": "branch", "source": c.repo.Name, "enforcement": s.Enforcement, "conditions": s.Conditions, "rules": s.Rules})
	if c.repo.isAdmin(c.user) {
		o["bypass_actors"] = s.Bypass
	}
	return o
}
