package loopforge

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/git/gittest"
)

func TestStockGitClonesDeepensAndPushes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for i := range 9 {
		w.commit("main", "dir/count", fmt.Sprint(i))
	}
	head := w.commit("topic", "dir/new", "x")
	number := must(w.OpenPull("ada", "topic", "Topic"))
	check(w.Push("ada", "topic", ""))

	d := gittest.Clone(t, w.urlFor("ada"), "--depth=2")
	for _, step := range [][2]string{{"--no-tags", "2"}, {"--deepen=3", "5"}, {"--depth=7", "7"}, {"--depth=1", "1"}} {
		d.Git("fetch", "-q", step[0])
		equal(t, d.Git("rev-list", "--count", "HEAD"), step[1])
	}
	pushed := d.Commit("from/shallow", strings.Repeat("line\n", 1000))
	d.Git("push", "-q")
	equal(t, w.Git().Branch("main"), pushed)
	pushed = d.Commit("from/shallow", strings.Repeat("line\n", 1001)) // a thin delta
	d.Git("push", "-q")
	d.Git("fetch", "-q", "--unshallow")
	equal(t, d.Git("rev-list", "--count", "HEAD"), "12")
	d.Git("fetch", "-q", "origin", fmt.Sprintf("refs/pull/%d/head", number))
	equal(t, d.Git("rev-parse", "FETCH_HEAD"), head)
	next := w.commit("main", "dir/count", "last")
	d.Git("pull", "-q", "--ff-only")
	equal(t, d.Git("rev-parse", "HEAD", "HEAD~"), next+"\n"+pushed)
	d.Git("fsck", "--strict")

	partial := gittest.Clone(t, w.urlFor("ada"), "--filter=blob:none")
	equal(t, strings.Count(partial.Git("rev-list", "--objects", "--missing=print", "HEAD"), "?"), 10)
	equal(t, partial.Git("show", "HEAD~5:dir/count"), "6")

	d.Git("push", "-q", "origin", "HEAD:refs/heads/x")
	d.Git("push", "-qf", "origin", "HEAD~2:x")
	d.Git("push", "-q", "origin", ":x")
	equal(t, activity(w, "?ref=x"), []string{"branch_deletion by ada", "force_push by ada", "branch_creation by ada"})
	equal(t, activity(w, "?ref=refs/heads/x&activity_type=force_push"), []string{"force_push by ada"})
}

func TestStockGitFillsAnEmptyRepository(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Repo = w.forge.AddRepo("acme/empty", true)
	d := gittest.Clone(t, w.urlFor("ada"))
	var large strings.Builder // past the size at which git probes, then streams
	for i := range 60_000 {
		large.WriteString(git.BlobHash(fmt.Append(nil, i)))
	}
	tip := d.Commit("large", large.String())
	d.Git("push", "-q", "origin", "main")
	equal(t, gittest.Clone(t, w.urlFor("ada")).Git("rev-parse", "HEAD"), tip)
}

func TestOurClientPushesACheckout(t *testing.T) {
	w, d := newWorld(t), gittest.New(t)
	d.Git("init", "-q")
	d.Commit("a", "1")
	tip := d.Commit("b", "2")
	check(must(git.Dial(w.CloneURL(), w.tokens["ada"])).Push(t.Context(), must(git.Open(d.Path)).Store(), "other", "", tip))
	equal(t, must(w.Git().Store().Diff("", tip)), []string{"a", "b"})
}

func TestOurClientAndWhoMayPush(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	first := w.Git().Branch("main")
	tip := w.commit("main", "a", "1")
	push := func(who string) error {
		r := git.NewRemote(must(git.Dial(w.CloneURL(), w.tokens[who])), git.NewStore())
		if err := errors.Join(r.Need(ctx, tip), r.Need(ctx, first)); err != nil {
			return err
		}
		return r.Push(ctx, "main", tip, must(r.Write(git.NewCommit{Parent: tip, Message: who})))
	}
	w.Configure(func(s *Settings) { s.Readers = []string{"bo"} })
	for _, who := range []string{"", "wrong", "read-only", "bo"} {
		equal(t, errors.Is(push(who), git.ErrDenied), true)
	}
	w.forge.Requests()
	check(push("bot"))
	fetch := Request{"POST", "/acme/jobs.git/git-upload-pack", true}
	equal(t, w.forge.Requests(), []Request{{"GET", "/acme/jobs.git/info/refs?service=git-upload-pack", true}, fetch, fetch, {"POST", "/acme/jobs.git/git-receive-pack", true}})
	equal(t, errors.Is(push("ada"), git.ErrRejected), true)
}
