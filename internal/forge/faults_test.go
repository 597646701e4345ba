package forge_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/forge/gitea"
	"github.com/sluice-ci/sluice/internal/forge/github"
	"github.com/sluice-ci/sluice/internal/forge/rest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// scripted serves each answer in turn, and the last for ever, to each kind of client.
func scripted(t *testing.T, answers []http.HandlerFunc, test func(t *testing.T, c forge.Client, calls *atomic.Int32)) {
	for _, kind := range []string{forge.GitHub, forge.Gitea} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				answers[min(int(calls.Add(1)), len(answers))-1](w, r)
			}))
			defer server.Close()
			var c forge.Client = must(github.New(server.URL, "acme/jobs", "s3cret"))
			if kind == forge.Gitea {
				c = must(gitea.New(server.URL+"/api/v1/", "acme/jobs", "s3cret"))
			}
			test(t, c, &calls)
		})
	}
}

func answer(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

var errOther = errors.New("none of forge's errors")

func TestFaults(t *testing.T) {
	type script = []http.HandlerFunc
	read := func(ctx context.Context, c forge.Client) error {
		_, err := c.OpenIssues(ctx, "sluice-halt")
		return err
	}
	create := func(ctx context.Context, c forge.Client) error { return c.CreateComment(ctx, 1, "Hello.") }
	empty := answer(200, "[]")
	created := func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), "Hello.") || !strings.HasSuffix(r.Header.Get("Authorization"), " s3cret") {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, "{}")
	}
	// The forge's clock is years from ours.
	spent := func(seconds int) http.HandlerFunc {
		return answer(403, "{}", "Date: Sun, 09 Sep 2001 01:46:40 GMT", "X-RateLimit-Remaining: 0", fmt.Sprint("X-RateLimit-Reset: ", 1_000_000_000+seconds))
	}
	for name, c := range map[string]struct {
		call    func(context.Context, forge.Client) error
		answers script
		want    error
		calls   int32
	}{
		"a read outlasts faults":          {read, script{answer(502, "<html>"), answer(200, "[", "Content-Length: 9"), empty}, nil, 3},
		"retries end":                     {read, script{answer(500, "")}, forge.ErrUnreachable, 4},
		"an empty answer is no list":      {read, script{answer(200, "")}, forge.ErrUnreachable, 4},
		"429 is waited out":               {read, script{answer(429, "", "Retry-After: 0"), empty}, nil, 2},
		"a near reset is waited out":      {read, script{spent(1), empty}, nil, 2},
		"a far reset is not":              {read, script{spent(3000), empty}, forge.ErrUnreachable, 1},
		"nor a minute past the deadline":  {read, script{answer(403, `{"message": "You have exceeded a secondary rate limit"}`), empty}, forge.ErrUnreachable, 1},
		"403 alone is a refusal":          {read, script{answer(403, "{}", "X-RateLimit-Remaining: 9")}, forge.ErrForbidden, 1},
		"so is a bad token":               {read, script{answer(401, "{}")}, forge.ErrForbidden, 1},
		"and issues turned off":           {read, script{answer(410, `{"message": "Issues are disabled for this repo"}`)}, forge.ErrForbidden, 1},
		"404 is not an empty list":        {read, script{answer(404, "{}")}, forge.ErrNotFound, 1},
		"an answer has a size limit":      {read, script{answer(200, "[]"+strings.Repeat(" ", 32<<20))}, errOther, 1},
		"redirects end":                   {read, script{answer(302, "", "Location: /again")}, errOther, 6},
		"a create is not sent after 502":  {create, script{answer(502, ""), created}, forge.ErrUnreachable, 1},
		"nor after a lost reply":          {create, script{hangUp, created}, forge.ErrUnreachable, 1},
		"but after a rate limit":          {create, script{answer(403, "", "Retry-After: 0"), created}, nil, 2},
		"and to a renamed repository":     {create, script{answer(307, "", "Location: /renamed"), created}, nil, 2},
		"a create never turns into a get": {create, script{answer(301, "", "Location: /renamed"), answer(200, "{}")}, errOther, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scripted(t, c.answers, func(t *testing.T, client forge.Client, calls *atomic.Int32) {
				ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
				defer cancel()
				err := c.call(ctx, client)
				got := err
				if err != nil && !errors.Is(err, forge.ErrUnreachable) && !errors.Is(err, forge.ErrForbidden) && !errors.Is(err, forge.ErrNotFound) {
					got = errOther
				}
				if !errors.Is(got, c.want) || calls.Load() != c.calls {
					t.Errorf("%v after %d calls, want %v after %d", err, calls.Load(), c.want, c.calls)
				}
			})
		})
	}
}

func TestNothingFollowsARedirectToAnotherServer(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("another server was called, with authorization %q", r.Header.Get("Authorization"))
	}))
	t.Cleanup(elsewhere.Close)
	scripted(t, []http.HandlerFunc{answer(301, "", "Location: "+elsewhere.URL)}, func(t *testing.T, c forge.Client, _ *atomic.Int32) {
		if _, err := c.Repo(t.Context()); err == nil || !strings.Contains(err.Error(), "redirected") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnIdleRunMakesThreeCalls(t *testing.T) {
	// The last of the quota must not make the next call fail unsent.
	repo := answer(200, `{"id": 7, "private": true}`, "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 99999999999")
	issues := answer(200, `[{"number": 1, "labels": [{"name": "sluice-halt"}]}]`, "X-Total-Count: 1")
	scripted(t, []http.HandlerFunc{repo, issues}, func(t *testing.T, c forge.Client, calls *atomic.Int32) {
		must(c.Repo(t.Context()))
		must(c.OpenIssues(t.Context(), "sluice-halt"))
		must(c.OpenIssues(t.Context(), "sluice-revoke"))
		if calls.Load() != 3 {
			t.Errorf("%d calls", calls.Load())
		}
	})
}

func TestAListIsWholeOrAnError(t *testing.T) {
	page := func(w http.ResponseWriter, r *http.Request) {
		next := must(strconv.Atoi(r.FormValue("page"))) + 1
		answer(200, `[{"state": "APPROVED"}]`, fmt.Sprintf(`Link: <http://%s/?page=%d>; rel="next"`, r.Host, next), "X-Total-Count: 100000")(w, r)
	}
	for want, answers := range map[int32][]http.HandlerFunc{3: {page, page, answer(403, "{}")}, rest.MaxPages: {page}} {
		scripted(t, answers, func(t *testing.T, c forge.Client, calls *atomic.Int32) {
			if reviews, err := c.Reviews(t.Context(), 1); err == nil || reviews != nil || calls.Load() != want {
				t.Errorf("%d reviews, %v, after %d calls", len(reviews), err, calls.Load())
			}
		})
	}
}

func TestAGiteaThatHidesItsMergeSettingsIsNotTrusted(t *testing.T) {
	server := httptest.NewServer(answer(200, `{"id": 7, "allow_manual_merge": false}`))
	defer server.Close()
	if !must(must(gitea.New(server.URL, "acme/jobs", "")).Repo(t.Context())).ManualMerge {
		t.Error("an unknown setting counted as off")
	}
}
