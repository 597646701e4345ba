package loopforge

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/crypto/nacl/box"
)

// A vault is an Environment, or the secrets of the repository itself.
type vault struct {
	public, private *[32]byte
	secrets         map[string]string
	// limit is the Environment's deployment_branch_policy, and refs its list.
	limit map[string]bool
	refs  []object
}

func vaultRoutes() []route {
	const (
		repo        = " /repos/{owner}/{repo}"
		environment = repo + "/environments/{environment_name}"
		policies    = environment + "/deployment-branch-policies"
	)
	routes := []route{
		{"PUT" + environment, http.StatusOK, admin(putEnvironment)},
		{"GET" + environment, http.StatusOK, inVault(func(c *call, v *vault) (any, error) { return c.environmentJSON(v), nil })},
		{"POST" + policies, http.StatusOK, inVault(addRef)},
		{"GET" + policies, http.StatusOK, inVault(func(c *call, v *vault) (any, error) {
			refs, err := page(c, v.refs, func(o object) object { return o })
			return object{"total_count": len(v.refs), "branch_policies": refs}, err
		})},
		{"DELETE" + policies + "/{branch_policy_id}", http.StatusNoContent, inVault(func(c *call, v *vault) (any, error) {
			v.refs = slices.DeleteFunc(v.refs, func(o object) bool { return fmt.Sprint(o["id"]) == c.PathValue("branch_policy_id") })
			return nil, nil
		})},
	}
	for _, secrets := range []string{environment + "/secrets", repo + "/actions/secrets"} {
		routes = append(routes, []route{
			{"GET" + secrets, http.StatusOK, inVault(listSecrets)},
			{"GET" + secrets + "/public-key", http.StatusOK, inVault(func(_ *call, v *vault) (any, error) {
				return object{"key_id": "1", "key": v.public[:]}, nil
			})},
			{"PUT" + secrets + "/{secret_name}", http.StatusCreated, inVault(putSecret)},
		}...)
	}
	return routes
}

// vault makes one if need be.
func (t *trust) vault(name string) *vault {
	if t.vaults == nil {
		t.vaults = map[string]*vault{}
	}
	if t.vaults[name] == nil {
		v := &vault{secrets: map[string]string{}}
		v.public, v.private, _ = box.GenerateKey(rand.Reader) // which never fails
		t.vaults[name] = v
	}
	return t.vaults[name]
}

func inVault(handle func(*call, *vault) (any, error)) func(*call) (any, error) {
	return admin(func(c *call) (any, error) {
		name := c.PathValue("environment_name")
		if name != "" && c.repo.trust.vaults[name] == nil {
			return nil, notFound()
		}
		return handle(c, c.repo.trust.vault(name))
	})
}

// Secret returns the value of one in an Environment, or with "" in the repository.
func (r *Repo) Secret(environment, name string) string {
	r.forge.mu.Lock()
	defer r.forge.mu.Unlock()
	if v := r.trust.vaults[environment]; v != nil {
		return v.secrets[name]
	}
	return ""
}

// SetSecret stores one, as a person does on the forge's pages.
func (r *Repo) SetSecret(environment, name, value string) {
	r.forge.mu.Lock()
	defer r.forge.mu.Unlock()
	r.trust.vault(environment).secrets[name] = value
}

func putEnvironment(c *call) (any, error) {
	if c.repo.settings.FreePlan {
		return nil, notFound()
	}
	var body struct {
		Limit map[string]bool `json:"deployment_branch_policy"`
	}
	err := c.decode(&body)
	v := c.repo.trust.vault(c.PathValue("environment_name"))
	v.limit = body.Limit
	return c.environmentJSON(v), err
}

func (c *call) environmentJSON(v *vault) object {
	o := identified(c.repo.ID, object{"name": c.PathValue("environment_name"), "deployment_branch_policy": v.limit})
	set(o, stamp(c.repo.created), "created_at updated_at")
	set(o, c.repoURL(), "url html_url")
	return o
}

func addRef(c *call, v *vault) (any, error) {
	if !v.limit["custom_branch_policies"] {
		return nil, notFound()
	}
	ref := identified(c.forge.newID(), object{"type": "branch"})
	v.refs = append(v.refs, ref)
	return ref, c.decode(&ref)
}

func listSecrets(c *call, v *vault) (any, error) {
	secrets, err := page(c, slices.Sorted(maps.Keys(v.secrets)), func(name string) object {
		return object{"name": name, "created_at": stamp(c.repo.created), "updated_at": stamp(c.repo.created)}
	})
	return object{"total_count": len(v.secrets), "secrets": secrets}, err
}

func putSecret(c *call, v *vault) (any, error) {
	var body struct {
		Sealed []byte `json:"encrypted_value"`
	}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	value, ok := box.OpenAnonymous(nil, body.Sealed, v.public, v.private)
	if !ok {
		return nil, invalid("custom", "The value was not sealed to this key")
	}
	v.secrets[strings.ToUpper(c.PathValue("secret_name"))] = string(value)
	return object{}, nil
}
