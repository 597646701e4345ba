package loopforge

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ci/sluice/internal/git"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

// A world is a started forge with one private repository of one commit.
type world struct {
	*Repo
	t      *testing.T
	tokens map[string]string
}

func newWorld(t *testing.T) world {
	f := New()
	check(f.Start())
	t.Cleanup(f.Close)
	w := world{f.AddRepo("acme/jobs", true), t, map[string]string{
		"ada": f.AddUser("ada", 1, false), "bo": f.AddUser("bo", 2, false), "bot": f.AddUser("github-actions[bot]", 3, true), "wrong": "wrong",
	}}
	w.tokens["read-only"] = f.ReadOnlyToken("ada")
	w.commit("main", "README", "first")
	return w
}

func (w world) commit(branch, name, data string) string {
	return must(w.Commit("ada", branch, "Change "+name, map[string]git.Change{name: {Data: []byte(data)}}))
}

func (w world) urlFor(who string) string {
	return strings.Replace(w.CloneURL(), "://", "://x:"+w.tokens[who]+"@", 1)
}

// send makes a request, such as "GET /user".
func (w world) send(who, request, body string) (header http.Header, status int, reply []byte) {
	method, path, _ := strings.Cut(request, " ")
	req := must(http.NewRequest(method, w.forge.URL+path, strings.NewReader(body)))
	if who != "" {
		req.Header.Set("Authorization", "Bearer "+w.tokens[who])
	}
	resp, err := http.DefaultClient.Do(req)
	check(err)
	defer resp.Body.Close()
	return resp.Header, resp.StatusCode, must(io.ReadAll(resp.Body))
}

// expect makes a request below the repository, and checks its status.
func (w world) expect(status int, who, request, body string) {
	w.t.Helper()
	if _, got, reply := w.send(who, strings.Replace(request, " ", " /repos/acme/jobs", 1), body); got != status {
		w.t.Errorf("%s as %s: got %d, want %d: %s", request, who, got, status, reply)
	}
}

func get[T any](w world, path string) T {
	_, _, reply := w.send("ada", "GET /repos/acme/jobs"+path, "")
	return decode[T](reply)
}

func decode[T any](data []byte) (v T) {
	check(json.Unmarshal(data, &v))
	return v
}
