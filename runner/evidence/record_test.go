package evidence_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/sluice-ci/sluice/internal/forge/forgetest"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/loopforge"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner/evidence"
)

func TestWhatCannotBeReadIsNeitherAYesNorANo(t *testing.T) { // G3
	t.Parallel()
	w, server, _ := GitHub(t)
	w.Commit(grant, "1")
	pull := w.Open("topic")
	w.Review(pull, Bo, policy.Approved)
	w.Remark(pull, Bo, 128)
	w.Git("commit", "-q", "--amend", "-m", "Reworded")
	w.Push("topic")
	w.Merge(pull, Ada, "squash")
	var broken, last atomic.Value
	server.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			// Only fetches after the reviews' list, which are for the reviewed commit.
			previous, _ := last.Swap(r.URL.Path).(string)
			if strings.Contains(previous+" "+r.URL.String(), broken.Load().(string)) {
				http.Error(rw, "{}", http.StatusForbidden)
				return
			}
			next.ServeHTTP(rw, r)
		})
	})
	for _, part := range []string{"/activity?", "/pulls?", "/reviews?page=2", "/timeline?", "/reviews /acme/jobs.git"} {
		broken.Store(part)
		merge, err := gather(t, source(t, w), grant)
		if _, isRefusal := errors.AsType[*evidence.Refusal](err); err == nil || isRefusal {
			t.Errorf("with %s unreadable: %+v, %v", part, merge, err)
		}
	}
}

// rewrite changes the text of the stand-in's answers to one kind of request.
func rewrite(server *loopforge.Forge, path string, replace *strings.Replacer) {
	server.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, path) {
				rw = rewriter{rw, replace}
			}
			next.ServeHTTP(rw, r)
		})
	})
}

type rewriter struct {
	http.ResponseWriter
	replace *strings.Replacer
}

func (r rewriter) Write(p []byte) (int, error) {
	_, err := r.replace.WriteString(r.ResponseWriter, string(p))
	return len(p), err
}

func TestAReviewOfACommitThatIsGoneShowsNothing(t *testing.T) {
	t.Parallel()
	w, server, _ := GitHub(t)
	head := w.Commit(grant, "1")
	pull := w.Open("topic")
	w.Review(pull, Bo, policy.Approved)
	w.Merge(pull, Ada, "squash")
	rewrite(server, "/reviews", strings.NewReplacer(head, strings.Repeat("1", len(head))))
	if got := reviewsOf(merged(t, w, grant)); got != "bo approved false" {
		t.Errorf("reviews: %s", got)
	}
}

func TestTwoPullRequestsThatClaimOneMerge(t *testing.T) {
	t.Parallel()
	w, server, _ := GitHub(t)
	inner := w.Commit(grant, "1")
	w.Open("inner")
	head := w.Commit("more", "1")
	outer := w.Open("outer")
	w.Open("twin")
	w.Merge(outer, Ada, "merge")
	// Whether GitHub names the real merge's commit for those that it carried along is not documented.
	claim := func(number, head string) {
		rewrite(server, "/pulls", strings.NewReplacer(`[{`, `[{"number":`+number+`,"merged_at":"2020-01-01T00:00:00Z"},{`))
		rewrite(server, "/pulls/"+number, strings.NewReplacer(`"merge_commit_sha":"`+head, `"merge_commit_sha":"`+w.Main()))
	}
	claim("1", inner)
	if got := merged(t, w, grant); got.Pull != outer {
		t.Errorf("got %+v", got)
	}
	claim("3", head)
	refused(t, source(t, w), grant, "#2 and #3 both show")
}

func TestAQueueThatMergesSeveralAtOnce(t *testing.T) {
	t.Parallel()
	w, server, _ := GitHub(t)
	before := w.Main()
	var pulls []int
	var tips []string
	for _, name := range []string{"a", "b", "c"} {
		w.Git("checkout", "-q", before)
		w.Commit("grants/"+name, name)
		pulls = append(pulls, w.Open(name))
	}
	for _, pull := range pulls {
		w.Merge(pull, Bo, "queue")
		tips = append(tips, w.Main())
	}
	rewrite(server, "/activity", strings.NewReplacer(`"before":"`+tips[1], `"before":"`+before))
	for i, name := range []string{"a", "b", "c"} {
		if got := merged(t, w, "grants/"+name); got.Pull != pulls[i] || got.Before != before || got.After != tips[2] {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAMergeUndoneAndPushedBackIsAPush(t *testing.T) {
	t.Parallel()
	w, _, _ := GitHub(t)
	start := w.Main()
	w.Commit(grant, "1")
	w.Merge(w.Open("topic"), Bo, "merge")
	tip := w.Main()
	for _, commit := range []string{start, tip} {
		w.Git("checkout", "-q", commit)
		w.Push("main")
	}
	refused(t, source(t, w), grant, pushedDirectly)
}

func TestARunWaitsOnlyForAMergeThatJustHappened(t *testing.T) {
	t.Parallel()
	w, server, repo := GitHub(t)
	w.Commit(grant, "1")
	pull := w.Open("topic")
	w.Merge(pull, Bo, "squash")
	lag := func(d time.Duration) { repo.Configure(func(s *loopforge.Settings) { s.Lag = d }) }
	lag(24 * time.Hour)

	impatient, late := source(t, w), source(t, w)
	impatient.Wait, late.Repo.Clock = 0, time.Now().Add(time.Hour)
	for _, src := range []evidence.Source{impatient, late} {
		if !refused(t, src, grant, "does not show a merged pull request") {
			t.Error("the refusal is final")
		}
	}

	var asked atomic.Int32
	server.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(rw, r)
			if strings.HasSuffix(r.URL.Path, "/activity") && asked.Add(1) == 2 {
				lag(0)
			}
		})
	})
	if got := merged(t, w, grant); got.Pull != pull {
		t.Errorf("got %+v", got)
	}
}

func TestALaggingRecordIsNotReadToItsEnd(t *testing.T) {
	t.Parallel()
	w, server, repo := GitHub(t)
	for range 300 {
		must(repo.Commit(Ada, "main", "Again", nil))
	}
	unrecorded := must(repo.Git().Store().Write(git.NewCommit{
		Parent: repo.Git().Branch("main"), Changes: map[string]git.Change{grant: {Data: []byte("1")}},
		Message: "Grant", Author: Ada, Email: "ada@example.com", Time: time.Now().Add(-time.Hour),
	}))
	repo.Git().SetBranch("main", unrecorded)
	src := source(t, w)
	server.Requests()
	refused(t, src, grant, "does not show")
	if calls := slices.DeleteFunc(server.Requests(), func(r loopforge.Request) bool { return r.Git }); len(calls) != 1 {
		t.Errorf("calls: %v", calls)
	}
}
