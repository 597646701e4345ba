package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

// A watched repository has a mail effect, and a webhook as its notify target.
type watched struct {
	*sim.Repo
	t *testing.T

	mu    sync.Mutex
	lines []string
	down  bool
}

func watch(t *testing.T, rules, jobs string) *watched {
	w := &watched{t: t}
	hook := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if body, _ := io.ReadAll(r.Body); w.down {
			reply.WriteHeader(http.StatusBadGateway)
		} else {
			w.lines = append(w.lines, string(body))
		}
	}))
	t.Cleanup(hook.Close)
	w.Repo = sim.New(t, sim.Files{
		"policy/rules.cue": fmt.Sprintf("package policy\nnotify: [%q]\neffects: mail: {kind: \"sends_email\", hosts: [\"smtp.example.com:587\"], maxPerDay: 100}\n%s\n", hook.URL, rules),
		"jobs/all/job.cue": "package jobs\n" + jobs + "\n",
	})
	return w
}

func (w *watched) setDown(down bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.down = down
}

func (w *watched) managed() []forge.Issue {
	return slices.DeleteFunc(w.Forge.Issues(), func(i forge.Issue) bool { return !i.HasLabel(runner.NoticeLabel) })
}

func (w *watched) comments() (bodies []string) {
	for _, issue := range w.managed() {
		thread, _ := w.Forge.As(sim.Ada).Comments(w.t.Context(), issue.Number)
		for _, c := range thread {
			bodies = append(bodies, c.Body)
		}
	}
	return bodies
}

// told checks how many comments and lines hold word.
func (w *watched) told(word string, comments, lines int) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	count := func(all []string) int {
		return len(slices.DeleteFunc(slices.Clone(all), func(s string) bool { return !strings.Contains(s, word) }))
	}
	if count(w.comments()) != comments || count(w.lines) != lines {
		w.t.Fatalf("want %q in %d comments and %d lines\ncomments: %q\nlines: %q", word, comments, lines, w.comments(), w.lines)
	}
}

func (w *watched) oneIssue(open bool) forge.Issue {
	w.t.Helper()
	issues := w.managed()
	if len(issues) != 1 || issues[0].Open != open {
		w.t.Fatalf("want one managed issue with open=%v, got %+v", open, issues)
	}
	return issues[0]
}

func (w *watched) holds(s *runner.Summary, job string, want policy.Reason) {
	w.t.Helper()
	if e := sim.Entry(s, job); e.Name == "" || e.Reason != want {
		w.t.Fatalf("want %s with reason %q, got %+v", job, want, e)
	}
}

func (w *watched) runThrough(intercept sim.Intercept, names ...string) (*runner.Summary, []string) {
	w.t.Helper()
	p := w.Process(names...)
	p.Intercept = intercept
	s, err := p.Run(w.t.Context())
	if err != nil {
		w.t.Fatal(err)
	}
	return s, p.Warnings
}

// callsOfARun returns the sorted calls of one run, short of fetches.
func (w *watched) callsOfARun() (ops []string) {
	w.t.Helper()
	var mu sync.Mutex
	w.runThrough(func(_ context.Context, call sim.Call, do func() error) error {
		if mu.Lock(); call.Op != "fetch" {
			ops = append(ops, call.Op)
		}
		mu.Unlock()
		return do()
	})
	slices.Sort(ops)
	return ops
}

func failingCall(op string, err error) sim.Intercept {
	return func(_ context.Context, call sim.Call, do func() error) error {
		if call.Op == op {
			return err
		}
		return do()
	}
}

const (
	heldMail    = `jobs: send: {run: ["x"], fresh: "1d", effects: ["mail"]}` + "\n"
	namedReport = `jobs: report: run: ["x"]` + "\n"
)

func TestEachChangeIsToldOnceAndAnIdleRunCostsNothing(t *testing.T) {
	quiet := watch(t, "", namedReport)
	quiet.Run()
	w := watch(t, "", heldMail+namedReport)
	w.Run()
	issue := w.oneIssue(true)
	w.Advance(time.Hour)
	if got, want := w.callsOfARun(), quiet.callsOfARun(); !slices.Equal(got, want) || slices.Contains(got, "push") {
		t.Errorf("an idle run with a held job calls %v, and one with none %v", got, want)
	}
	w.told("send", 0, 1)

	// A person has closed the issue. News reopens it, and a repeated failure is no news.
	_ = w.Forge.As(sim.Ada).SetIssueOpen(t.Context(), issue.Number, false)
	for status := 1; status <= 2; status++ {
		w.Scripts["report"] = sim.Exit(status)
		w.Run("report")
	}
	w.told("report", 1, 1)
	w.told("send", 0, 1)
	if body := w.oneIssue(true).Body; !strings.Contains(body, "status 2") {
		t.Errorf("the issue is out of date:\n%s", body)
	}

	delete(w.Scripts, "report")
	w.Approve(runner.Approval{Jobs: []string{"send"}, Long: true})
	w.Run("report", "send")
	w.oneIssue(false)
	w.told("", 1, 2)

	w.Scripts["report"] = sim.Exit(1)
	w.Run("report")
	w.oneIssue(true)
	w.told("report", 2, 2)
}

func TestAThousandHeldJobsAreOneNoticeFromAllShards(t *testing.T) {
	var jobs strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&jobs, "jobs: job%d: {run: [\"x\"], fresh: \"1d\", effects: [\"bulk\"]}\n", i)
	}
	w := watch(t, `effects: bulk: {kind: "external_api", hosts: ["api.example.com:443"], maxPerDay: 5000}`, jobs.String())
	var shards sync.WaitGroup
	for i := range 3 {
		p := w.Process()
		p.Shard = runner.Shard{I: i + 1, N: 3}
		shards.Go(func() {
			if _, err := p.Run(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	shards.Wait()
	w.told("and 997 others", 0, 1)
	w.told("", 0, 1)
	if body := w.oneIssue(true).Body; len(body) > 65536 || !strings.Contains(body, "900 more") {
		t.Errorf("the issue has %d bytes:\n%s", len(body), body)
	}
}

func TestAFailedNoticeIsRetriedOnlyWhereItFailed(t *testing.T) {
	w := watch(t, "", heldMail+namedReport)
	if _, warnings := w.runThrough(failingCall("CreateIssue", forge.ErrUnreachable)); len(warnings) != 1 || len(w.managed()) > 0 {
		t.Fatalf("warnings: %q", warnings)
	}
	w.Run()
	w.oneIssue(true)
	w.told("send", 0, 1)

	// The webhook is down, and the comment's answer is lost.
	w.setDown(true)
	w.Scripts["report"] = sim.Exit(1)
	w.runThrough(func(_ context.Context, call sim.Call, do func() error) error {
		if err := do(); call.Op != "CreateComment" {
			return err
		}
		return forge.ErrUnreachable
	}, "report")
	w.setDown(false)
	w.Run()
	w.Run()
	w.told("report", 1, 1)
}

func TestADeletedOrLockedIssueIsReplaced(t *testing.T) {
	for op, err := range map[string]error{"Issue": forge.ErrNotFound, "CreateComment": forge.ErrForbidden} {
		w := watch(t, "", heldMail+namedReport)
		w.Run()
		if op == "Issue" {
			_ = w.Forge.As(sim.Ada).SetIssueOpen(t.Context(), w.oneIssue(true).Number, false)
		}
		w.Scripts["report"] = sim.Exit(1)
		w.runThrough(failingCall(op, err), "report")
		w.Run()
		if issues := w.managed(); len(issues) != 2 || issues[0].Open || !issues[1].Open || !strings.Contains(issues[1].Body, "`send`") {
			t.Errorf("after %s failed: %+v", op, issues)
		}
	}
}

func TestACrashDuplicatesNeitherIssueNorComment(t *testing.T) {
	w := watch(t, "", heldMail+namedReport)
	w.Scripts["report"] = sim.Exit(1)
	for op, names := range [][]string{nil, {"report"}} {
		ctx, die := context.WithCancel(t.Context())
		p := w.Process(names...)
		p.Intercept = func(_ context.Context, call sim.Call, do func() error) error {
			if ctx.Err() != nil {
				return errors.New("the machine is gone")
			}
			if call.Op == []string{"CreateIssue", "CreateComment"}[op] {
				defer die()
			}
			return do()
		}
		if _, err := p.Run(ctx); err == nil {
			t.Fatal("the run did not die")
		}
		w.Advance(10 * time.Minute)
		w.Run()
		w.oneIssue(true)
		w.told("", op, op+1)
	}
}

func TestARunThatOverlapsADeliveryLeavesItsNewsToThatRun(t *testing.T) {
	w := watch(t, "", heldMail+namedReport)
	w.Scripts["report"] = sim.Exit(1)
	w.runThrough(func(_ context.Context, call sim.Call, do func() error) error {
		if call.Op == "CreateIssue" {
			w.Run("report")
			w.told("", 0, 0)
		}
		return do()
	})
	w.oneIssue(true)
	w.told("send", 0, 1)
	w.told("report", 1, 1)
}

func TestOneReminderBeforeASlotIsMissed(t *testing.T) {
	w := watch(t, "", `jobs: weekly: {run: ["x"], schedule: "0 9 * * 1", effects: ["mail"]}`)
	tickUntil := func(stamp string, tick time.Duration) {
		for end, _ := time.Parse(time.RFC3339, stamp); w.Now().Before(end); w.Advance(tick) {
			w.Run()
		}
	}
	tickUntil("2027-01-10T18:00:00Z", 6*time.Hour)
	w.told("", 0, 1)
	tickUntil("2027-01-11T12:00:00Z", 2*time.Hour)
	w.told("reminder", 1, 1)
	w.told("missed at 2027-01-11 09:00", 1, 0)
	w.told("", 1, 2)

	w = watch(t, "", `jobs: hourly: {run: ["x"], schedule: "0 * * * *", effects: ["mail"]}`)
	tickUntil("2027-01-04T14:00:00Z", 20*time.Minute)
	w.told("", 1, 2)
}

func TestExpiringGrantsBudgetsAndCapsAreTold(t *testing.T) {
	w := watch(t, `effects: feed: {kind: "external_api", hosts: ["feed.example.com:443"], budget: 1, maxPerDay: 2}`,
		`jobs: weekly: {run: ["x"], schedule: "0 9 * * 5", effects: ["mail"]}`+"\n"+`jobs: poll: {run: ["x"], effects: ["feed"]}`)
	w.Run()
	w.Approve(runner.Approval{Jobs: []string{"weekly", "poll"}})
	for range 4 {
		w.Run("poll")
	}
	w.told("weekly (grant expires)", 0, 1)
	w.told("over budget", 1, 1)
	w.told("maxPerDay", 1, 0)
	if body := w.oneIssue(true).Body; !strings.Contains(body, "`sluice approve weekly --long`") {
		t.Errorf("the issue offers no grant that covers the next run:\n%s", body)
	}
}

// graduating returns a repository whose job send has made that many verbatim sends, and what writes its next draft.
func graduating(t *testing.T, output string, sends int) (*watched, func(words string) *runner.Summary) {
	w := watch(t, "", `jobs: write: {run: ["x"], outputs: "mail.txt": `+output+"}\n"+
		`jobs: send: {run: ["x"], needs: ["write"], effects: ["mail"], approval: "content"}`)
	draft := func(words string) *runner.Summary {
		w.Advance(time.Minute)
		w.Scripts["write"] = sim.Leave(sim.Files{"mail.txt": words})
		w.Run("write")
		return w.Run()
	}
	for i := range sends {
		draft(fmt.Sprint("draft ", i))
		w.Approve(runner.Approval{Jobs: []string{"send"}})
		w.Run()
	}
	return w, draft
}

func TestGraduatedSendsWaitUntilEveryChannelHasTheLastOne(t *testing.T) {
	w, draft := graduating(t, "{}", 10)
	w.Approve(runner.Approval{Jobs: []string{"send"}, Graduate: true, Long: true})
	w.setDown(true)
	w.holds(draft("first ``` @team"), "send", "")
	w.told("````\nfirst ``` @team\n````", 1, 0)
	w.holds(draft("second"), "send", policy.Blocked)

	w.setDown(false)
	s, _ := w.runThrough(failingCall("CreateComment", forge.ErrUnreachable))
	w.holds(s, "send", "")
	w.told("graduated grant", 1, 2)
	w.Scripts["write"] = sim.Leave(sim.Files{"mail.txt": "third"})
	s, _ = w.runThrough(failingCall("CreateComment", forge.ErrUnreachable), "write", "send")
	w.holds(s, "send", policy.Blocked)

	w.holds(w.Run(), "send", "")
	w.told("graduated grant", 3, 3)
	w.oneIssue(false)
}

func TestAGraduatedJobsPrivateDraftIsToldByItsHash(t *testing.T) {
	w, draft := graduating(t, "{private: true}", 10)
	w.Approve(runner.Approval{Jobs: []string{"send"}, Graduate: true, Long: true})
	w.holds(draft("the secret words"), "send", "")
	w.told(policy.Hash([]byte("the secret words")), 1, 0)
	w.told("secret words", 0, 0)

	// The comment's command names a blob that an approver can open.
	comments := w.comments()
	_, after, _ := strings.Cut(comments[len(comments)-1], "git cat-file blob ")
	blob, _, _ := strings.Cut(after, " ")
	sealed, _ := w.Git.Store().Blob(blob)
	if plain, err := sim.Unseal(sealed); string(plain) != "the secret words" {
		t.Errorf("blob %q holds %q: %v", blob, plain, err)
	}
}

func TestACodeChangeEndsGraduation(t *testing.T) {
	w, draft := graduating(t, "{}", 10)
	w.Approve(runner.Approval{Jobs: []string{"send"}, Graduate: true, Long: true})
	w.Push(sim.Files{"jobs/all/extra.sh": "true"})
	w.holds(draft("more"), "send", policy.Unapproved)
	if _, err := w.Open().Approve(t.Context(), runner.Approval{Jobs: []string{"send"}, Graduate: true}); err == nil || !strings.Contains(err.Error(), "counts 0") {
		t.Errorf("graduating again: %v", err)
	}
}

func TestAnEditOrADenialResetsTheCountOfVerbatimSends(t *testing.T) {
	for name, reset := range map[string]func(*watched){
		"edit": func(w *watched) {
			w.Approve(runner.Approval{Jobs: []string{"send"}, Edit: func(runner.Shown) ([]byte, error) { return []byte("better"), nil }})
		},
		"denial": func(w *watched) {
			denial, err := w.Open().Denial("send")
			if err != nil {
				t.Fatal(err)
			}
			w.Stop(denial)
		},
	} {
		w, draft := graduating(t, "{}", 2)
		draft("clumsy")
		before := w.Open().Ledger.State().Job("send").Streak
		reset(w)
		w.Run()
		if after := w.Open().Ledger.State().Job("send").Streak; before != 2 || after != 0 {
			t.Errorf("%s: the count went from %d to %d", name, before, after)
		}
	}
}

func TestAGraduatedSendThatNeverConnectedIsNotAnnounced(t *testing.T) {
	w, draft := graduating(t, "{}", 10)
	w.Approve(runner.Approval{Jobs: []string{"send"}, Graduate: true, Long: true})
	w.Scripts["send"] = sim.Exit(1)
	draft("lost")
	w.told("without review", 0, 0)
	w.told("send (failed)", 0, 1)
}

func TestAHandoffIsToldAndIsNoFailure(t *testing.T) {
	w := watch(t, "", `jobs: ask: {run: ["x"], fresh: "1d"}`)
	w.Scripts["ask"] = handsOff("a b")
	if e := sim.Entry(w.Run(), "ask"); e.Status != receipts.Delegated {
		t.Fatalf("%+v", e)
	}
	w.told("ask (handoff)", 0, 1)
	w.told("failed", 0, 0)
}
