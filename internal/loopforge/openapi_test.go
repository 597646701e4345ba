package loopforge

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sluice-ci/sluice/internal/testenv"
)

// admitNull rewrites OpenAPI 3.0's "nullable" as JSON Schema.
func admitNull(node any) any {
	switch node := node.(type) {
	case []any:
		for i := range node {
			node[i] = admitNull(node[i])
		}
	case object:
		for key := range node {
			node[key] = admitNull(node[key])
		}
		if node["nullable"] == true {
			return object{"anyOf": []any{object{"type": "null"}, node}}
		}
	}
	return node
}

func description(t *testing.T) *jsonschema.Compiler {
	file := os.Getenv("SLUICE_TEST_OPENAPI")
	if file == "" {
		testenv.Skip(t, "SLUICE_TEST_OPENAPI does not name generated/api.github.com.json of the npm package @octokit/openapi")
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft4)
	check(compiler.AddResource("urn:github", admitNull(decode[object](must(os.ReadFile(file))))))
	return compiler
}

func TestRepliesMatchGitHubsDescription(t *testing.T) {
	compiler := description(t)
	w := newWorld(t)
	head := w.commit("topic", "a", "1")
	must(w.OpenPull("ada", "topic", "Topic"))
	check(w.Review(1, "bo", Approved))
	w.commit("second", "b", "1")
	w.expect(201, "ada", "POST /issues/1/comments", `{"body": "B"}`)
	w.expect(200, "ada", "PATCH /issues/1", `{"labels": ["grant"]}`)
	check(w.Push("ada", "topic", w.commit("other", "a", "2")))
	check(w.Push("ada", "topic", head))
	fill := strings.NewReplacer("{owner}", "acme", "{repo}", "jobs", "{pull_number}", "1", "{issue_number}", "1", "{commit_sha}", head,
		"{name}", "grant", "{comment_id}", fmt.Sprint(get[[]object](w, "/issues/1/comments")[0]["id"]))
	const body = `{"title": "T", "body": "B", "head": "second", "base": "main", "name": "new", "event": "COMMENT", "labels": ["grant"]}`

	// Every route, then the reads again now that the pull request is merged.
	for round := range 2 {
		for _, rt := range allRoutes() {
			method, path, _ := strings.Cut(rt.pattern, " ")
			if round == 1 && method != "GET" || isSetting(rt) {
				continue
			}
			_, status, reply := w.send("ada", fill.Replace(rt.pattern), body)
			if status != rt.status || string(reply) == "[]\n" && round == 1 {
				t.Errorf("%s: %d %s", rt.pattern, status, reply)
				continue
			}
			schema := must(compiler.Compile(fmt.Sprintf("urn:github#/paths/%s/%s/responses/%d/content/application~1json/schema",
				url.PathEscape(strings.ReplaceAll(path, "/", "~1")), strings.ToLower(method), status)))
			if err := schema.Validate(decode[any](reply)); err != nil {
				t.Errorf("%s: %v", rt.pattern, err)
			}
			if schema.Validate(object{}) == nil {
				t.Errorf("%s: the schema takes anything", rt.pattern)
			}
		}
	}
	_, _, refusal := w.send("ada", "POST /repos/acme/jobs/pulls", body)
	check(must(compiler.Compile("urn:github#/components/schemas/validation-error")).Validate(decode[any](refusal)))
}
