package loopforge

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-github/v62/github"

	"github.com/sluice-ci/sluice/internal/git/gittest"
)

func activity(w world, query string) (lines []string) {
	for _, a := range get[[]struct {
		Type  string `json:"activity_type"`
		Actor github.User
	}](w, "/activity"+query) {
		lines = append(lines, a.Type+" by "+a.Actor.GetLogin())
	}
	return lines
}

func TestMergeStyles(t *testing.T) {
	for _, test := range []struct {
		style           Style
		commits, record string
	}{
		{MergeCommit, "5", "pr_merge by bo"},
		{Squash, "3", "pr_merge by bo"},
		{Rebase, "4", "pr_merge by bo"},
		{Queue, "5", "merge_queue_merge by github-merge-queue[bot]"},
	} {
		t.Run(string(test.style), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.commit("topic", "dir/a", "1")
			w.commit("topic", "README", "changed")
			w.commit("main", "dir/b", "2")
			number := must(w.OpenPull("ada", "topic", "Topic"))
			d := gittest.Clone(t, w.urlFor("ada"))
			want := d.Git("merge-tree", "--write-tree", "main", "origin/topic")

			tip := must(w.Merge(number, "bo", test.style))
			d.Git("pull", "-q", "--ff-only")
			d.Git("fsck", "--strict")
			equal(t, d.Git("rev-parse", "HEAD", "HEAD^{tree}"), tip+"\n"+want)
			equal(t, d.Git("rev-list", "--count", "HEAD"), test.commits)
			equal(t, activity(w, "?ref=main")[0], test.record)
			p := get[*github.PullRequest](w, "/pulls/1")
			equal(t, []string{p.GetState(), p.GetMergeCommitSHA(), p.GetMergedBy().GetLogin()}, []string{"closed", tip, "bo"})
			listed := get[[]*github.PullRequest](w, "/commits/"+d.Git("log", "-1", "--format=%H", "dir/a")+"/pulls")
			if len(listed) != 1 || listed[0].MergedAt == nil || listed[0].Merged != nil || listed[0].MergedBy != nil {
				t.Errorf("the commit's pull requests are %v", listed)
			}
			w.expect(405, "bo", "PUT /pulls/1/merge", "")
		})
	}
}

func TestConflictIsNotMerged(t *testing.T) {
	w := newWorld(t)
	w.commit("topic", "README", "theirs")
	tip := w.commit("main", "README", "ours")
	must(w.OpenPull("ada", "topic", "Topic"))
	w.expect(405, "bo", "PUT /pulls/1/merge", `{"merge_method": "squash"}`)
	equal(t, w.Git().Branch("main"), tip)
}

func TestDirectPushShowsAsMerged(t *testing.T) {
	w := newWorld(t)
	head := w.commit("topic", "a", "1")
	must(w.OpenPull("ada", "topic", "Topic"))
	equal(t, get[*github.PullRequest](w, "/pulls/1").GetMerged(), false)
	check(w.Push("bo", "main", head))
	equal(t, get[*github.PullRequest](w, "/pulls/1").GetMerged(), true)
	equal(t, activity(w, "?ref=main")[0], "push by bo")
}

func TestReviewsAndForcePushes(t *testing.T) {
	w := newWorld(t)
	first := w.commit("topic", "a", "1")
	must(w.OpenPull("ada", "topic", "Topic"))
	w.expect(422, "ada", "POST /pulls/1/reviews", `{"event": "APPROVE"}`)
	check(w.Review(1, "bo", ChangesRequested))
	check(w.Dismiss(1, "bo"))
	check(w.Review(1, "bo", Approved))
	check(w.Review(1, "bo", Pending))
	w.Configure(func(s *Settings) { s.MoveApprovals = true })
	second := w.commit("other", "a", "2")
	check(w.Push("ada", "topic", second))
	w.forge.DeleteUser("bo")
	var got []string
	for _, v := range get[[]*github.PullRequestReview](w, "/pulls/1/reviews") {
		got = append(got, fmt.Sprintln(v.GetState(), v.GetCommitID(), v.User == nil))
	}
	equal(t, got, []string{fmt.Sprintln("DISMISSED", first, true), fmt.Sprintln("APPROVED", second, true)})
	equal(t, get[[]*github.IssueEvent](w, "/issues/1/events")[0].GetEvent(), "head_ref_force_pushed")
}

func TestAnswersLagByTheForgesClock(t *testing.T) {
	w := newWorld(t)
	w.commit("topic", "a", "1")
	w.Configure(func(s *Settings) { s.Lag = time.Hour })
	tip := must(w.Merge(must(w.OpenPull("ada", "topic", "Topic")), "bo", Squash))
	for want, offset := range []time.Duration{0, 2 * time.Hour} {
		w.forge.SetClockOffset(offset)
		equal(t, len(get[[]object](w, "/commits/"+tip+"/pulls")), want)
		equal(t, len(activity(w, "?activity_type=pr_merge")), want)
	}
	header, _, _ := w.send("ada", "GET /user", "")
	equal(t, must(http.ParseTime(header.Get("Date"))).After(time.Now().Add(time.Hour)), true)
}

func TestRefusals(t *testing.T) {
	w := newWorld(t)
	w.commit("topic", "a", "1")
	const pull, issue = `{"head": "topic", "base": "main", "title": "T"}`, `{"title": "T", "labels": ["halt"]}`
	w.expect(404, "", "GET ", "")
	w.expect(401, "wrong", "GET ", "")
	w.expect(200, "read-only", "GET ", "")
	w.expect(403, "read-only", "POST /issues", issue)
	w.Configure(func(s *Settings) { *s = Settings{NoActionsPulls: true, Readers: []string{"bo"}} })
	w.expect(200, "", "GET ", "")
	w.expect(401, "", "POST /issues", issue)
	w.expect(403, "bot", "POST /pulls", pull)
	w.expect(201, "ada", "POST /pulls", pull)
	w.expect(422, "ada", "POST /pulls", pull)
	w.expect(422, "bot", "POST /pulls/1/reviews", `{"event": "APPROVE"}`)
	w.expect(404, "bo", "PUT /pulls/1/merge", "")
	w.expect(422, "ada", "POST /issues/1/comments", `{"body": "`+strings.Repeat("x", 65537)+`"}`)
	w.expect(201, "bo", "POST /issues", issue)
	w.expect(201, "ada", "POST /issues", issue)
	equal(t, []int{len(get[[]object](w, "/issues")), len(get[[]object](w, "/issues?labels=HALT"))}, []int{3, 1})
	w.Configure(func(s *Settings) { s.NoIssues = true })
	w.expect(410, "ada", "POST /issues", issue)
	w.expect(410, "ada", "GET /issues/2", "")
	w.forge.Use(func(http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(502) })
	})
	w.expect(502, "ada", "GET ", "")
}

func TestLinksLeadThroughEveryPage(t *testing.T) {
	w := newWorld(t)
	for i := range 7 {
		w.commit("topic", "a", fmt.Sprint(i))
		w.expect(201, "ada", "POST /issues", `{"title": "T"}`)
	}
	next := regexp.MustCompile(`<` + w.forge.URL + `(/api/v3/[^>]+)>; rel="next"`)
	for _, list := range []string{"issues?state=all", "activity?ref=topic"} {
		var sizes []int
		for link := []string{"", "/api/v3/repos/acme/jobs/" + list + "&per_page=3"}; link != nil; {
			header, _, body := w.send("ada", "GET "+link[1], "")
			sizes = append(sizes, len(decode[[]object](body)))
			link = next.FindStringSubmatch(header.Get("Link"))
		}
		equal(t, sizes, []int{3, 3, 1})
	}
}
