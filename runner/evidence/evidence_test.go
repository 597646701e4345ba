package evidence_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/sluice-ci/sluice/internal/forge/forgetest"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/testenv/gitea"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner/evidence"
)

func TestMain(m *testing.M) {
	defer gitea.Stop()
	m.Run()
}

const (
	grant          = "grants/a.json"
	pushedDirectly = "it was pushed directly, not merged through a pull request"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// source is what a run starts with: main's tip, and an empty store. Its wait
// outlasts the test, so that a needless one fails it.
func source(t *testing.T, w *World) evidence.Source {
	c := w.Client(Bo)
	remote := git.NewRemote(must(git.Dial(w.GitURL, w.Tokens[Bo])), git.NewStore())
	return evidence.Source{Forge: c, Repo: must(c.Repo(t.Context())), Git: remote, Tip: must(remote.Refs(t.Context())).Branches["main"], Wait: time.Hour}
}

func gather(t *testing.T, src evidence.Source, path string) (policy.Merge, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return evidence.Gather(ctx, src, path)
}

func merged(t *testing.T, w *World, path string) policy.Merge {
	t.Helper()
	merge, err := gather(t, source(t, w), path)
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return merge
}

func refused(t *testing.T, src evidence.Source, path, cause string) (pending bool) {
	t.Helper()
	merge, err := gather(t, src, path)
	refusal, ok := errors.AsType[*evidence.Refusal](err)
	if !ok || !strings.Contains(refusal.Cause, cause) {
		t.Fatalf("%s: got %+v, %v; want the refusal %q", path, merge, err, cause)
	}
	return refusal.Pending
}

func reviewsOf(m policy.Merge) string {
	var all []string
	for _, r := range m.Reviews {
		all = append(all, fmt.Sprint(r.By.Login, " ", r.Verdict, " ", r.SameBytes))
	}
	return strings.Join(all, ", ")
}

// Each pull request adds an approver, then the grant, then something else, and
// main has moved on just before it, by a direct push.
func TestEveryStyleGivesTheBranchBeforeTheWholePullRequest(t *testing.T) {
	Each(t, func(t *testing.T, w *World) {
		want := map[string]policy.Merge{}
		for _, style := range w.Styles() {
			start := w.Main()
			before := w.Commit("pushed-"+style, style)
			w.Push("main")
			if style != gitea.FastForward {
				w.Git("checkout", "-q", start)
			}
			w.Commit("policy/"+style+".cue", "approvers: eve")
			w.Commit("grants/"+style, style)
			w.Commit("notes/"+style, style)
			pull := w.Open(style)
			w.Review(pull, Bo, policy.Approved)
			w.Merge(pull, Cy, style)
			want[style] = policy.Merge{Pull: pull, Before: before, After: w.Main()}
		}
		src := source(t, w)
		for style, want := range want {
			got, err := gather(t, src, "grants/"+style)
			if err != nil || got.Pull != want.Pull || got.Before != want.Before || got.After != want.After ||
				got.MergedBy != w.Person(Cy) || got.MergedAt.IsZero() || reviewsOf(got) != "bo approved true" || !got.ForcePushedAt.IsZero() {
				t.Errorf("%s: %+v, %v; want %+v", style, got, err, want)
			}
			refused(t, src, "pushed-"+style, pushedDirectly)
		}
		if _, err := gather(t, src, "grants/absent"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing file: %v", err)
		}
		refused(t, src, "README.md", pushedDirectly)
	})
}

func TestARebaseThatDropsAndTidiesCommits(t *testing.T) {
	Each(t, func(t *testing.T, w *World) {
		start := w.Main()
		w.Commit("shared", "the same change")
		before := w.Commit(".gitea/default_merge_message/REBASE_TEMPLATE.md", "Merged\n")
		w.Push("main")
		w.Git("checkout", "-q", start)
		w.Commit("policy/eve.cue", "approvers: eve")
		w.Commit("shared", "the same change")
		w.Git("merge", "-q", "-m", "Take in main", before)
		// The template makes Gitea amend the last commit, and git then drops these quotes.
		odd := strings.Replace(w.Git("cat-file", "commit", w.Commit(grant, "1")), "<ada@example.com>", `<"ada@example.com">`, 1)
		file := filepath.Join(t.TempDir(), "commit")
		if err := os.WriteFile(file, []byte(odd+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		w.Git("checkout", "-q", w.Git("hash-object", "-w", "-t", "commit", file))
		w.Merge(w.Open("topic"), Bo, "rebase")
		if got := merged(t, w, grant); got.Before != before {
			t.Errorf("before is %s, want %s", got.Before, before)
		}
	})
}

func TestTheLastChangeToTheBytesDecides(t *testing.T) {
	Each(t, func(t *testing.T, w *World) {
		w.Commit(grant, "1")
		w.Commit("grants/b.json", "1")
		w.Merge(w.Open("topic"), Bo, "squash")
		w.Main()
		w.Commit(grant, "edited")
		w.Commit("grants/b.json", "")
		w.Commit("grants/b.json", "1")
		w.Push("main")
		refused(t, source(t, w), grant, pushedDirectly)
		refused(t, source(t, w), "grants/b.json", pushedDirectly)
	})
}

func TestAPushThatMakesAPullRequestShowAsMergedGrantsNothing(t *testing.T) {
	Each(t, func(t *testing.T, w *World) {
		w.Commit(grant, "1")
		w.Review(w.Open("topic"), Bo, policy.Approved)
		w.Push("main")
		refused(t, source(t, w), grant, pushedDirectly)
	})
}

func TestAMergeIntoAnotherBranchGrantsNothing(t *testing.T) {
	Each(t, func(t *testing.T, w *World) {
		w.Push("staging")
		w.Commit(grant, "1")
		w.Push("topic")
		w.Merge(must(w.Client(Ada).CreatePull(t.Context(), "topic", "staging", "Stage it", "")).Number, Bo, "merge")
		w.Git("fetch", "-q", "origin", "staging")
		w.Git("push", "-q", "origin", "FETCH_HEAD:refs/heads/main")
		refused(t, source(t, w), grant, "pushed directly")
	})
}

func TestReviewsOfAPullRequestMergedThroughAnotherDoNotCount(t *testing.T) {
	Each(t, func(t *testing.T, w *World) {
		w.Commit(grant, "1")
		w.Review(w.Open("reviewed"), Bo, policy.Approved)
		w.Commit("more", "1")
		outer := w.Open("outer")
		w.Merge(outer, Ada, "merge")
		if got := merged(t, w, grant); got.Pull != outer || len(got.Reviews) != 0 {
			t.Errorf("got %+v", got)
		}
	})
}

// The pull request shows no grant, since it ends as it began; its rebase adds one.
func TestBytesThatThePullRequestDidNotShowAreRefused(t *testing.T) {
	Each(t, func(t *testing.T, w *World) {
		withGrant := w.Commit(grant, "1")
		w.Commit("other", "1")
		w.Commit(grant, "")
		w.Push("main")
		w.Git("checkout", "-q", withGrant)
		w.Commit(grant, "")
		w.Commit(grant, "1")
		w.Commit("notes", "1")
		w.Merge(w.Open("topic"), Bo, "rebase")
		refused(t, source(t, w), grant, "not among that pull request's changes")
	})
}

func TestAReviewCountsOnlyForTheBytesItSaw(t *testing.T) { // G1
	Each(t, func(t *testing.T, w *World) {
		w.Commit(grant, "1")
		pull := w.Open("topic")
		w.Review(pull, Bo, policy.Approved)
		w.Backdate(24 * time.Hour)
		w.Commit(grant, "2")
		w.Push("topic")
		w.Review(pull, Cy, policy.Approved)
		w.Commit("notes", "1")
		w.Push("topic")
		w.Merge(pull, Ada, "squash")
		if got := reviewsOf(merged(t, w, grant)); got != "bo approved false, cy approved true" {
			t.Errorf("reviews: %s", got)
		}
	})
}

func TestAReviewCountsOnlyForTheDraftItSaw(t *testing.T) {
	Each(t, func(t *testing.T, w *World) {
		w.Commit(grant, "1")
		w.Commit("grants/a/draft", "harmless")
		pull := w.Open("topic")
		w.Review(pull, Bo, policy.Approved)
		w.Commit("grants/a/draft", "unread")
		w.Push("topic")
		w.Review(pull, Cy, policy.Approved)
		w.Merge(pull, Ada, "squash")
		src := source(t, w)
		src.Attachments = "grants/a"
		if got := reviewsOf(must(gather(t, src, grant))); got != "bo approved false, cy approved true" {
			t.Errorf("reviews: %s", got)
		}
	})
}

func TestReviewsOnLaterPagesAndForcePushesAreSeen(t *testing.T) { // G3
	Each(t, func(t *testing.T, w *World) {
		w.Commit(grant, "1")
		pull := w.Open("topic")
		w.Review(pull, Bo, policy.Approved)
		w.Git("commit", "-q", "--amend", "-m", "Reworded")
		w.Push("topic")
		w.Remark(pull, Bo, w.PageSize*128/100) // on GitHub, the objection is review 130
		w.Review(pull, Cy, policy.Objected)
		w.Merge(pull, Ada, "merge")
		got := merged(t, w, grant)
		if !strings.HasSuffix(reviewsOf(got), ", cy objected true") || got.ForcePushedAt.Before(got.Reviews[0].At) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAReviewThatNamesNoRealCommitBlocksNothing(t *testing.T) {
	t.Parallel()
	w, repo := Gitea(t)
	head := w.Commit(grant, "1")
	pull := w.Open("topic")
	for _, commit := range []string{head[:10], w.Git("rev-parse", "HEAD^{tree}")} {
		repo.Call(t, gitea.Start(t).User(t, Reader), "POST", fmt.Sprintf("/pulls/%d/reviews", pull), gitea.Fields{"event": gitea.Approve, "commit_id": commit}, nil)
	}
	w.Merge(pull, Bo, "squash")
	if got := reviewsOf(merged(t, w, grant)); got != "reader dismissed false, reader approved false" {
		t.Errorf("reviews: %s", got)
	}
}

func TestGiteasManualMergesGrantNothing(t *testing.T) {
	t.Parallel()
	w, repo := Gitea(t)
	repo.Set(t, gitea.Fields{"allow_manual_merge": true})
	head := w.Commit(grant, "1")
	pull := w.Open("topic")
	w.Push("main")
	repo.Call(t, gitea.Start(t).User(t, Bo), "POST", fmt.Sprintf("/pulls/%d/merge", pull), gitea.Fields{"Do": "manually-merged", "MergeCommitID": head}, nil)
	if !must(w.Client(Bo).Pull(t.Context(), pull)).Merged {
		t.Fatal("the push did not pass for a merge")
	}
	refused(t, source(t, w), grant, "manual merges")
}
