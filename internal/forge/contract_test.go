package forge_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sluice-ci/sluice/internal/forge"
	. "github.com/sluice-ci/sluice/internal/forge/forgetest"
	"github.com/sluice-ci/sluice/internal/testenv/gitea"
	"github.com/sluice-ci/sluice/policy"
)

func TestMain(m *testing.M) {
	defer gitea.Stop()
	m.Run()
}

// same takes a time within an hour of the wanted one as equal to it.
func same[T any](t *testing.T, got, want T, ignore ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, append(ignore, cmpopts.EquateApproxTime(time.Hour), cmpopts.EquateEmpty())...); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestContractRepoAndIssues(t *testing.T) {
	Each(t, func(t *testing.T, w *World) {
		ctx, c, page := t.Context(), w.Client(Bo), strings.TrimSuffix(w.GitURL, ".git")
		repo := must(c.Repo(ctx))
		same(t, repo, forge.Repo{ID: max(repo.ID, 1), Name: w.Name, URL: page, DefaultBranch: "main", Private: true, HasIssues: true, Clock: time.Now()})
		same(t, must(c.Self(ctx)), w.Person(Bo))
		w.Tokens["stranger"] = "0123456789012345678901234567890123456789"
		is(t, errorOf(w.Client("stranger").Repo(ctx)), forge.ErrForbidden)

		plain := must(c.CreateIssue(ctx, "No label", ""))
		same(t, must(c.OpenIssues(ctx, "sluice-halt")), nil)

		want := forge.Issue{
			Number: 2, URL: page + "/issues/2", Title: "Halt", Body: "Stop.", Author: w.Person(Bo),
			Labels: []string{"Sluice-Halt"}, Open: true, CreatedAt: time.Now(),
		}
		same(t, must(c.CreateIssue(ctx, "Halt", "Stop.", "Sluice-Halt")), want)
		same(t, must(c.OpenIssues(ctx, "sluice-halt")), []forge.Issue{want})

		unlabelled, err := w.Client(Reader).CreateIssue(ctx, "Halt too", "", "sluice-halt", "new")
		is(t, err, forge.ErrForbidden)
		same(t, unlabelled.Number, 3)

		is(t, c.EditIssue(ctx, 2, "Halted", ""), nil)
		is(t, c.SetIssueOpen(ctx, 2, false), nil)
		want.Title, want.Body, want.Open, want.ClosedAt = "Halted", "", false, time.Now()
		same(t, must(c.Issue(ctx, 2)), want)
		same(t, must(c.ClosedIssues(ctx, "sluice-halt")), []forge.Issue{want})
		same(t, must(c.OpenIssues(ctx, "sluice-halt")), nil)
		same(t, len(must(c.RecentIssues(ctx, time.Now().Add(-time.Hour).In(time.FixedZone("", 2*3600))))), 3)
		same(t, must(c.RecentIssues(ctx, time.Now().Add(time.Hour))), nil)
		is(t, c.SetIssueOpen(ctx, 2, true), nil)
		same(t, len(must(c.OpenIssues(ctx, "sluice-halt"))), 1)
		is(t, errorOf(c.Issue(ctx, 99)), forge.ErrNotFound)

		is(t, c.CreateComment(ctx, plain.Number, strings.Repeat("é", 200_000)), nil)
		id := must(c.Comments(ctx, plain.Number))[0].ID
		is(t, c.EditComment(ctx, id, "Shorter."), nil)
		same(t, must(c.Comments(ctx, plain.Number)), []forge.Comment{{ID: id, Author: w.Person(Bo), Body: "Shorter."}})

		w.TurnIssuesOff()
		same(t, must(c.Repo(ctx)).HasIssues, false)
		if _, err := c.CreateIssue(ctx, "Halt", ""); err == nil {
			t.Error("filed an issue with issues off")
		}
	})
}

func TestContractReadsEveryPage(t *testing.T) {
	Each(t, func(t *testing.T, w *World) {
		ctx, c := t.Context(), w.Client(Ada)
		n := w.PageSize + 1
		for i := range n {
			must(c.CreateIssue(ctx, fmt.Sprint("Issue ", i), "", "sluice-revoke"))
			is(t, c.CreateComment(ctx, 1, fmt.Sprint("Comment ", i)), nil)
		}
		same(t, len(must(c.OpenIssues(ctx, "sluice-revoke"))), n)
		same(t, len(must(c.Comments(ctx, 1))), n)
	})
}

func TestContractPullsAndHistory(t *testing.T) {
	Each(t, func(t *testing.T, w *World) {
		ctx, c := t.Context(), w.Client(Ada)
		anyBase := cmpopts.IgnoreFields(forge.Pull{}, "MergeBase", "URL")
		start := w.Main()
		first := w.Commit("a", "1")
		w.Push("topic/a")
		want := forge.Pull{Number: 1, Title: "Add a", Body: "Why.", Author: w.Person(Ada), Open: true, Base: "main", Branch: "topic/a", Head: first}
		opened := must(c.CreatePull(ctx, "topic/a", "main", "Add a", "Why."))
		same(t, opened, want, anyBase)
		if !strings.HasSuffix(opened.URL, "/1") || errorOf(c.CreatePull(ctx, "topic/a", "main", "Again", "")) == nil {
			t.Errorf("its page is %q, or a second one was opened", opened.URL)
		}
		is(t, c.EditPull(ctx, 1, "Add it", ""), nil)
		want.Title, want.Body = "Add it", ""
		same(t, must(c.OpenPulls(ctx)), []forge.Pull{want}, anyBase)
		same(t, must(c.BranchPull(ctx, "topic/a", "main")), want, anyBase)
		same(t, must(c.BranchPull(ctx, "topic/b", "main")), forge.Pull{})
		same(t, must(c.MergedPulls(ctx, first)), nil)
		same(t, must(c.RecentIssues(ctx, time.Time{})), nil)
		is(t, errorOf(c.Issue(ctx, 1)), forge.ErrNotFound)
		same(t, must(c.LastForcePush(ctx, 1)), time.Time{})

		w.Review(1, Cy, policy.Objected)
		w.Dismiss(1, Cy)
		w.Remark(1, Bo, w.PageSize) // the force-push is on a later page
		w.Git("reset", "-q", "--hard", start)
		want.Head = w.Commit("a", "2")
		w.Push("topic/a")
		w.Review(1, Bo, policy.Approved)
		w.Review(1, Reader, policy.Objected)
		w.Merge(1, Cy, "merge")
		same(t, must(c.BranchPull(ctx, "topic/a", "main")).Merged, true)
		same(t, must(c.Reviews(ctx, 1)), []policy.Review{
			{By: w.Person(Cy), Verdict: policy.Dismissed, At: time.Now(), Commit: first},
			{By: w.Person(Bo), Verdict: policy.Approved, At: time.Now(), Commit: want.Head},
			{By: w.Person(Reader), Verdict: policy.Objected, At: time.Now(), Commit: want.Head},
		})
		same(t, must(c.LastForcePush(ctx, 1)), time.Now())

		w.Commit("a", "3")
		w.Push("topic/a") // which must not change what was merged
		merged := w.Main()
		want.Open, want.Merged, want.MergeCommit, want.MergedAt, want.MergedBy = false, true, merged, time.Now(), w.Person(Cy)
		same(t, must(c.Pull(ctx, 1)), want, anyBase)
		same(t, must(c.MergedPulls(ctx, merged)), []forge.Pull{want}, anyBase)
		same(t, must(c.MergedPulls(ctx, start)), nil)
		same(t, must(c.OpenPulls(ctx)), nil)

		updates, err := c.Updates(ctx, "main", func(u forge.Update) bool { return u.Merge })
		rewrites, rewritesErr := c.Rewrites(ctx, "topic/a")
		if w.Kind == forge.Gitea {
			is(t, err, forge.ErrUnsupported)
			is(t, rewritesErr, forge.ErrUnsupported)
			return
		}
		anyID := cmpopts.IgnoreFields(forge.Update{}, "ID")
		same(t, updates, []forge.Update{{Before: start, After: merged, At: time.Now(), By: w.Person(Cy), Merge: true}}, anyID)
		same(t, rewrites, []forge.Update{{Before: first, After: want.Head, At: time.Now(), By: w.Person(Ada)}}, anyID)
	})
}

func TestGitHubsBotsGhostsAndLongRecords(t *testing.T) {
	t.Parallel()
	w, server, repo := GitHub(t)
	ctx, c := t.Context(), w.Client(Ada)
	w.Tokens["actions[bot]"] = server.AddUser("actions[bot]", 15, true)
	same(t, must(w.Client("actions[bot]").Self(ctx)).Bot, true)

	w.Commit("a", "1")
	pull := w.Open("topic")
	w.Review(pull, "actions[bot]", policy.Approved)
	w.Review(pull, Cy, policy.Approved)
	server.DeleteUser(Cy)
	reviews := must(c.Reviews(ctx, pull))
	same(t, []policy.Person{reviews[0].By, reviews[1].By}, []policy.Person{{ID: 15, Login: "actions[bot]", Bot: true}, {}})

	for range 150 {
		must(repo.Commit(Ada, "busy", "Again", nil))
	}
	is(t, repo.Push(Ada, "busy", ""), nil)
	same(t, len(must(c.Updates(ctx, "busy", func(forge.Update) bool { return false }))), 151)
	same(t, len(must(c.Rewrites(ctx, "busy"))), 1)
}

func TestGiteasSettingsAndTwinLabels(t *testing.T) {
	t.Parallel()
	w, repo := Gitea(t)
	ctx, c, ada := t.Context(), w.Client(Bo), gitea.Start(t).User(t, Ada)
	for _, on := range []string{"allow_manual_merge", "autodetect_manual_merge"} {
		repo.Set(t, gitea.Fields{on: true})
		same(t, must(c.Repo(ctx)).ManualMerge, true)
		repo.Set(t, gitea.Fields{on: false})
		same(t, must(c.Repo(ctx)).ManualMerge, false)
	}

	must(c.CreateIssue(ctx, "Halt", "", "sluice-halt"))
	repo.Call(t, ada, "POST", "/labels", gitea.Fields{"name": "sluice-halt", "color": "#ff0000"}, nil)
	same(t, len(must(c.OpenIssues(ctx, "sluice-halt"))), 1)

	// Another's unfinished review is counted, then left out of its page.
	w.Commit("a", "1")
	pull := w.Open("topic")
	repo.Call(t, gitea.Start(t).User(t, Cy), "POST", fmt.Sprintf("/pulls/%d/reviews", pull), gitea.Fields{"event": "PENDING", "body": "Later."}, nil)
	w.Remark(pull, Bo, w.PageSize-1)
	w.Review(pull, Bo, policy.Objected)
	same(t, len(must(c.Reviews(ctx, pull))), 1)
}
