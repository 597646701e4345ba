package github

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	gh "github.com/google/go-github/v62/github"
	"golang.org/x/crypto/nacl/box"

	"github.com/sluice-ci/sluice/internal/forge"
)

// branchPolicies is nil unless the environment goes by a list of its own.
// "Protected branches only" would admit the ledger, which any writer can push to.
func (c *Client) branchPolicies(ctx context.Context, environment string) (map[string]int64, error) {
	env, _, err := c.api().Repositories.GetEnvironment(ctx, c.owner, c.name, environment)
	if errors.Is(err, forge.ErrNotFound) || err == nil && !env.GetDeploymentBranchPolicy().GetCustomBranchPolicies() {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	policies := map[string]int64{}
	_, err = list(func(o gh.ListOptions) ([]*gh.DeploymentBranchPolicy, *gh.Response, error) {
		var page gh.DeploymentBranchPolicyResponse
		resp, err := c.send(ctx, http.MethodGet, fmt.Sprintf("%s?page=%d&per_page=%d", policiesPath(environment), o.Page, o.PerPage), nil, &page)
		return page.BranchPolicies, resp, err
	}, func(p *gh.DeploymentBranchPolicy) (struct{}, bool) {
		if p.GetType() == "tag" {
			policies["tag "+p.GetName()] = p.GetID()
		} else {
			policies[p.GetName()] = p.GetID()
		}
		return struct{}{}, false
	})
	return policies, err
}

func policiesPath(environment string) string {
	return "/environments/" + environment + "/deployment-branch-policies"
}

// EnvironmentRefs implements forge.Vault.
func (c *Client) EnvironmentRefs(ctx context.Context, environment string) ([]string, error) {
	policies, err := c.branchPolicies(ctx, environment)
	if policies == nil {
		return nil, err
	}
	refs := []string{}
	for ref := range policies {
		refs = append(refs, ref)
	}
	return refs, err
}

// RestrictEnvironment implements forge.Vault.
func (c *Client) RestrictEnvironment(ctx context.Context, environment, branch string) error {
	policies, err := c.branchPolicies(ctx, environment)
	if err == nil && policies == nil {
		// The library would also send an empty list of reviewers, and so remove them.
		body := map[string]map[string]bool{"deployment_branch_policy": {"protected_branches": false, "custom_branch_policies": true}}
		if _, err = c.send(ctx, http.MethodPut, "/environments/"+environment, body, nil); err == nil {
			policies, err = c.branchPolicies(ctx, environment)
		}
	}
	if err == nil && policies[branch] == 0 {
		_, err = c.send(ctx, http.MethodPost, policiesPath(environment), map[string]string{"name": branch, "type": "branch"}, nil)
	}
	for ref, id := range policies {
		if err == nil && ref != branch {
			_, err = c.send(ctx, http.MethodDelete, fmt.Sprintf("%s/%d", policiesPath(environment), id), nil, nil)
		}
	}
	return err
}

func secretsPath(environment string) string {
	if environment == "" {
		return "/actions/secrets"
	}
	return "/environments/" + environment + "/secrets"
}

// Secrets implements forge.Vault. Every workflow can read an organization's too.
func (c *Client) Secrets(ctx context.Context, environment string) ([]string, error) {
	names, err := c.secretNames(ctx, secretsPath(environment))
	if environment != "" && errors.Is(err, forge.ErrNotFound) {
		return nil, nil // Had it been the token, listing the repository's would fail too.
	} else if environment != "" || err != nil {
		return names, err
	}
	r, _, err := c.api().Repositories.Get(ctx, c.owner, c.name)
	if err != nil || r.GetOwner().GetType() != "Organization" {
		return names, err
	}
	shared, err := c.secretNames(ctx, "/actions/organization-secrets")
	return append(names, shared...), err
}

func (c *Client) secretNames(ctx context.Context, path string) ([]string, error) {
	return list(func(o gh.ListOptions) ([]*gh.Secret, *gh.Response, error) {
		var page gh.Secrets
		resp, err := c.send(ctx, http.MethodGet, fmt.Sprintf("%s?page=%d&per_page=%d", path, o.Page, o.PerPage), nil, &page)
		return page.Secrets, resp, err
	}, func(s *gh.Secret) (string, bool) { return strings.ToUpper(s.Name), true })
}

// SetSecret implements forge.Vault.
func (c *Client) SetSecret(ctx context.Context, environment, name, value string) error {
	var key gh.PublicKey
	if _, err := c.send(ctx, http.MethodGet, secretsPath(environment)+"/public-key", nil, &key); err != nil {
		return err
	}
	public, err := base64.StdEncoding.DecodeString(key.GetKey())
	if err != nil || len(public) != 32 {
		return errors.New("the forge's key for secrets is not a Curve25519 key")
	}
	sealed, err := box.SealAnonymous(nil, []byte(value), (*[32]byte)(public), rand.Reader)
	if err != nil {
		return err
	}
	body := map[string]string{"key_id": key.GetKeyID(), "encrypted_value": base64.StdEncoding.EncodeToString(sealed)}
	_, err = c.send(ctx, http.MethodPut, secretsPath(environment)+"/"+name, body, nil)
	return err
}
