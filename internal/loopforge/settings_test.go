package loopforge

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-ci/sluice/internal/forge/github"
)

func isSetting(rt route) bool {
	return slices.ContainsFunc(settingsRoutes(), func(s route) bool { return s.pattern == rt.pattern })
}

// The client's requests are checked too, since nothing else shows that GitHub would take them.
func TestSettingsMatchGitHubsDescription(t *testing.T) {
	compiler, w, ctx := description(t), newWorld(t), t.Context()
	w.Configure(func(s *Settings) { s.Admins, s.Classic = []string{"ada"}, true })
	w.commit("main", ".github/workflows/sluice.yml", "on: push")
	validate := func(pattern, part string, data []byte) {
		method, path, _ := strings.Cut(pattern, " ")
		schema, err := compiler.Compile(fmt.Sprintf("urn:github#/paths/%s/%s/%s/content/application~1json/schema",
			url.PathEscape(strings.ReplaceAll(path, "/", "~1")), strings.ToLower(method), part))
		if err == nil {
			err = schema.Validate(decode[any](data))
		}
		if err != nil {
			t.Errorf("%s, %s: %v", pattern, part, err)
		}
	}
	answered := map[string]bool{}
	w.forge.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			body, reply := must(io.ReadAll(r.Body)), httptest.NewRecorder()
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(reply, r)
			if len(body) > 0 {
				validate(r.Pattern, "requestBody", body)
			}
			if reply.Code < 300 && reply.Code != http.StatusNoContent {
				validate(r.Pattern, fmt.Sprint("responses/", reply.Code), reply.Body.Bytes())
			}
			answered[r.Pattern] = answered[r.Pattern] || reply.Code < 300
			maps.Copy(out.Header(), reply.Header())
			out.WriteHeader(reply.Code)
			_, _ = out.Write(reply.Body.Bytes())
		})
	})

	c := must(github.New(w.forge.URL, w.Name, w.tokens["ada"]))
	check(errors.Join(c.KeepHistory(ctx, "main"), c.RequireReviews(ctx, "main", 0, nil), c.RequireReviews(ctx, "main", 1, nil), c.EnableIssues(ctx),
		c.RestrictEnvironment(ctx, "sluice", "old"), c.RestrictEnvironment(ctx, "sluice", "main"),
		c.SetSecret(ctx, "sluice", "A", "one"), c.SetSecret(ctx, "", "B", "two")))
	equal(t, len(must(c.Rules(ctx, "main"))), 5)
	equal(t, must(c.EnvironmentRefs(ctx, "sluice")), []string{"main"})
	equal(t, slices.Concat(must(c.Secrets(ctx, "sluice")), must(c.Secrets(ctx, ""))), []string{"A", "B"})
	equal(t, w.Secret("sluice", "A"), "one")
	equal(t, must(c.Login(ctx, 2)), "bo")
	equal(t, must(c.WorkflowState(ctx, "sluice.yml")), "active")
	equal(t, must(c.ActionsMayOpenPulls(ctx)), true)
	for _, rt := range settingsRoutes() {
		if !answered[rt.pattern] {
			t.Errorf("%s was never answered", rt.pattern)
		}
	}
}
