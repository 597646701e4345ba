package git

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/sluice-ci/sluice/internal/git/gittest"
)

// plainServer runs git's services with no GIT_PROTOCOL, so it speaks only
// version 0. It neither offers nor accepts the hidden capabilities, and a
// strict one serves no commit but those of its refs.
func plainServer(d gittest.Dir, strict bool, hidden ...capability.Capability) func() *Remote {
	url := listen(d.T, func(w http.ResponseWriter, r *http.Request) {
		if service := r.URL.Query().Get("service"); service != "" {
			ad, raw := packp.NewAdvRefs(), must(d.Command(service[len("git-"):], "--stateless-rpc", "--advertise-refs", ".").Output())
			if ad.Decode(bytes.NewReader(raw)) != nil { // an empty repository
				must(w.Write(raw))
				return
			}
			for _, c := range hidden {
				ad.Capabilities.Delete(c)
			}
			check(ad.Encode(w))
			return
		}
		body, tips := must(io.ReadAll(r.Body)), d.Git("for-each-ref")
		for _, c := range hidden {
			if bytes.Contains(body, []byte(c)) {
				d.T.Errorf("the client used %s, which was not offered", c)
			}
		}
		for _, want := range regexp.MustCompile(`want (\w{40})`).FindAllStringSubmatch(string(body), -1) {
			if strict && !strings.Contains(tips, want[1]) {
				fmt.Fprint(w, "0020ERR upload-pack: not our ref")
				return
			}
		}
		cmd := d.Command(r.URL.Path[len("/git-"):], "--stateless-rpc", ".")
		cmd.Stdin, cmd.Stdout = bytes.NewReader(body), w
		_ = cmd.Run() // the client reads its complaint
	})
	return func() *Remote { return NewRemote(must(Dial(url, "")), NewStore()) }
}

func TestServerOfVersionZero(t *testing.T) {
	for name, test := range map[string]func(*testing.T, func() *Remote){"push": pushIsCompareAndSwap, "walk": walkDeepensAndNeedFillsIn} {
		t.Run(name, func(t *testing.T) { test(t, plainServer(newBackend(t).Dir, false)) })
	}
}

func TestServerThatOffersLess(t *testing.T) {
	d := newRepo(t, "--bare")
	proposed := history(d, 3, 90)
	d.Git("update-ref", "refs/pull/1/head", proposed)
	d.Git("update-ref", "refs/heads/main", "main~3")
	tip := d.Git("rev-parse", "main")
	for name, hidden := range map[string][]capability.Capability{
		"only refs":  {capability.Filter},
		"no shallow": {capability.Filter, capability.Shallow, capability.Sideband64k, capability.OFSDelta},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, connect := t.Context(), plainServer(gittest.Dir{T: t, Path: d.Path}, true, hidden...)
			r := connect()
			for _, back := range []int{3, 0, 1, 70} { // main, a pull request's head, its parent, an old commit
				hash := d.Git("rev-parse", fmt.Sprint(proposed, "~", back))
				check(r.Need(ctx, hash))
				equal(t, string(must(must(r.Tree(hash)).ReadFile("state/count"))), fmt.Sprint(89-back))
				if back == 1 && name == "only refs" {
					is(t, errOf(r.Commit(d.Git("rev-parse", "main~40"))), ErrMissing) // it went no deeper than it had to
				}
			}
			is(t, r.Need(ctx, BlobHash([]byte("absent"))), ErrMissing)
			seen := 0
			check(connect().Walk(ctx, tip, func(Commit) (bool, error) { seen++; return true, nil }))
			equal(t, seen, 87)
		})
	}
}

func TestEmptyRepositoryFillsUp(t *testing.T) {
	b := newBackend(t)
	r := b.remote()
	equal(t, must(r.Refs(t.Context())).Branches, map[string]string{})
	is(t, r.Need(t.Context(), BlobHash(nil)), ErrMissing)
	check(r.Need(t.Context(), history(b.Dir, 1, 2)))
}

func TestLocalRefsAreNeverGuessed(t *testing.T) {
	d := newRepo(t, "--bare")
	tip := history(d, 1, 1)
	d.Git("pack-refs", "--all")
	d.Write("refs/heads/main.lock", "")
	r := must(Dial(d.Path, ""))
	equal(t, must(r.Refs(t.Context())).Branches, map[string]string{"main": tip})
	for _, damage := range []string{"", "junk\n"} {
		d.Write("refs/heads/main", damage)
		says(t, errOf(r.Refs(t.Context())), d.Path)
	}
}

func TestPackedObjectsAreReadConcurrently(t *testing.T) {
	d := newRepo(t)
	large := strings.Repeat("past the size that go-git loads at once\n", 1000)
	d.Commit("a", large, "b", "1")
	tip := d.Commit("a", large+"more", "b", "2")
	d.Git("gc", "-q")
	moved := filepath.Join(t.TempDir(), "objects") // as tools that share objects between clones do
	check(os.Rename(filepath.Join(d.Path, ".git", "objects"), moved))
	check(os.Symlink(moved, filepath.Join(d.Path, ".git", "objects")))
	s := must(Open(d.Path)).Store()
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { equal(t, contents(must(s.Tree(tip))), map[string]string{"a": large + "more", "b": "2"}) })
	}
	wg.Wait()
}
