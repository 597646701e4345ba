package git

import (
	"context"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-ci/sluice/internal/git/gittest"
	"github.com/sluice-ci/sluice/internal/testenv"
)

// backend is stock git serving a bare repository on loopback.
type backend struct {
	gittest.Dir
	handler        http.Handler
	url            string
	requests, sent atomic.Int64
	received       atomic.Int64
}

func newBackend(t testing.TB, options ...string) *backend {
	b := &backend{Dir: newRepo(t, append(options, "--bare")...)}
	b.Write("config", string(must(os.ReadFile(filepath.Join(b.Path, "config"))))+"[http]\nreceivepack\n[receive]\nfsckObjects\n[uploadpack]\nallowFilter\n")
	b.handler = &cgi.Handler{Path: testenv.Need(t, "git"), Args: []string{"http-backend"}, Stderr: t.Output(),
		Env: []string{"GIT_PROJECT_ROOT=" + b.Path, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1"}}
	b.url = listen(t, func(w http.ResponseWriter, r *http.Request) {
		b.requests.Add(1)
		b.received.Add(r.ContentLength)
		b.handler.ServeHTTP(counter{w, &b.sent}, r)
	})
	return b
}

type counter struct {
	http.ResponseWriter
	n *atomic.Int64
}

func (c counter) Write(p []byte) (int, error) {
	c.n.Add(int64(len(p)))
	return c.ResponseWriter.Write(p)
}

func listen(t testing.TB, handler http.HandlerFunc) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

func (b *backend) remote() *Remote { return NewRemote(must(Dial(b.url, "")), NewStore()) }

// cost checks the requests, and the bytes both ways, since it was last called.
func (b *backend) cost(requests, maxBytes int64) {
	b.T.Helper()
	if n, bytes := b.requests.Swap(0), b.sent.Swap(0)+b.received.Swap(0); n != requests || bytes > maxBytes {
		b.T.Errorf("%d requests of %d bytes, want %d of at most %d", n, bytes, requests, maxBytes)
	}
}

func eachTransport(t *testing.T, test func(t *testing.T, connect func() *Remote)) {
	t.Run("memory", func(t *testing.T) {
		m := NewMemory("main")
		test(t, func() *Remote { return NewRemote(m, NewStore()) })
	})
	for _, kind := range []string{"http", "file"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			b := newBackend(t)
			address := map[string]string{"http": b.url, "file": "file://" + b.Path}[kind]
			test(t, func() *Remote { return NewRemote(must(Dial(address, "")), NewStore()) })
			b.Git("fsck", "--strict")
		})
	}
}

func TestPushIsCompareAndSwap(t *testing.T) { eachTransport(t, pushIsCompareAndSwap) }

func pushIsCompareAndSwap(t *testing.T, connect func() *Remote) {
	ctx, a, b := t.Context(), connect(), connect()
	equal(t, must(a.Refs(ctx)).Branches, map[string]string{})
	first := write(a.Store, "", "dir/a", "1", "b", "1")
	second := write(a.Store, first, "dir/a", "2")
	check(a.Push(ctx, "main", "", second))
	equal(t, must(b.Refs(ctx)), Refs{"main", map[string]string{"main": second}})

	check(b.Need(ctx, second))
	third := write(b.Store, write(b.Store, second, "dir/a", "3"), "c", "1")
	check(b.Push(ctx, "main", second, third))
	side := write(b.Store, second, "d", "1")
	check(b.Push(ctx, "topic/side", "", side))

	is(t, a.Push(ctx, "main", second, write(a.Store, second, "b", "stale")), ErrRejected)
	is(t, a.Push(ctx, "main", "", write(a.Store, "", "b", "again")), ErrRejected)
	is(t, a.Push(ctx, "main", third, first), ErrRejected) // the old value is right, but it would rewind
	is(t, a.Push(ctx, "absent", first, second), ErrRejected)
	says(t, a.Push(ctx, "../x", "", first), "not a valid branch")
	equal(t, must(a.Refs(ctx)).Branches, map[string]string{"main": third, "topic/side": side})

	c := connect()
	check(c.Need(ctx, third))
	check(c.Need(ctx, first, side)) // first is behind a commit that it has
	equal(t, contents(must(c.Tree(third))), map[string]string{"dir/a": "3", "b": "1", "c": "1"})
	equal(t, contents(must(c.Tree(first))), map[string]string{"dir/a": "1", "b": "1"})
	is(t, c.Need(ctx, BlobHash([]byte("absent"))), ErrMissing)
}

func TestOneOfRacingPushesLands(t *testing.T) {
	eachTransport(t, func(t *testing.T, connect func() *Remote) {
		r := connect()
		base := write(r.Store, "", "a", "base")
		check(r.Push(t.Context(), "main", "", base))
		var wg sync.WaitGroup
		var landed atomic.Int64
		for i := range 6 {
			wg.Go(func() {
				if err := r.Push(t.Context(), "main", base, write(r.Store, base, "a", fmt.Sprint(i))); err == nil {
					landed.Add(1)
				} else {
					is(t, err, ErrRejected)
				}
			})
		}
		wg.Wait()
		equal(t, landed.Load(), 1)
	})
}

func TestWalkDeepensAndNeedFillsIn(t *testing.T) { eachTransport(t, walkDeepensAndNeedFillsIn) }

func walkDeepensAndNeedFillsIn(t *testing.T, connect func() *Remote) {
	ctx, writer, tip := t.Context(), connect(), ""
	for i := range 40 {
		tip = write(writer.Store, tip, "state/count", fmt.Sprint(i), "same", "x")
	}
	check(writer.Push(ctx, "main", "", tip))

	r, seen := connect(), 0
	check(r.Walk(ctx, tip, func(c Commit) (bool, error) {
		seen++
		return true, errOf(must(r.Tree(c.Hash)).Hash("state/count"))
	}))
	equal(t, seen, 40)
	is(t, errOf(must(r.Tree(tip)).ReadFile("same")), ErrMissing)
	check(r.Need(ctx, tip))
	check(r.WalkWhole(ctx, tip, func(c Commit) (bool, error) {
		seen--
		equal(t, contents(must(r.Tree(c.Hash))), map[string]string{"state/count": fmt.Sprint(seen), "same": "x"})
		return seen > 5, nil
	}))
	equal(t, seen, 5)
}

func TestEachStepIsOneSmallRequest(t *testing.T) {
	ctx, b := t.Context(), newBackend(t)
	tip := history(b.Dir, 600, 300)
	b.Git("update-ref", "refs/pull/1/head", tip)
	reader, writer := b.remote(), b.remote()
	must(reader.Refs(ctx))
	b.cost(1, 600)
	check(reader.Need(ctx, tip))
	check(reader.Need(ctx, tip))
	b.cost(1, 100_000)

	must(writer.Refs(ctx))
	check(writer.Need(ctx, tip))
	b.cost(2, 100_000)
	next := write(writer.Store, tip, "state/count", "next")
	check(writer.Push(ctx, "main", tip, next))
	b.cost(1, 1000)
	check(writer.Push(ctx, "new", "", write(writer.Store, tip, "state/count", "new")))
	b.cost(1, 1000)
	check(reader.Need(ctx, next))
	b.cost(1, 1000)

	check(reader.Walk(ctx, next, func(Commit) (bool, error) { return true, nil }))
	b.cost(3, 120_000) // three growing steps
}

func TestCheckoutSavesAFetchOnlyIfWhole(t *testing.T) {
	ctx, b := t.Context(), newBackend(t)
	tip := history(b.Dir, 300, 3)
	over := func(options ...string) *Remote {
		r := NewRemote(must(Dial(b.url, "")), must(Open(gittest.Clone(t, "file://"+b.Path, options...).Path)).Store())
		must(r.Refs(ctx))
		b.cost(1, 600)
		return r
	}
	shallow := over("--depth=1")
	check(shallow.Need(ctx, tip))
	b.cost(0, 0)
	full := over()
	check(full.Push(ctx, "new", "", write(full.Store, b.Git("rev-parse", "main~"), "a", "1")))
	b.cost(2, 1500) // it asks about the base, which is no tip, and sends no history
	for _, filter := range []string{"blob:none", "tree:0"} {
		partial := over("--filter="+filter, "--no-checkout")
		partial.Offer(tip)
		check(partial.Need(ctx, tip))
		b.cost(1, 60_000)
		equal(t, len(contents(must(partial.Tree(tip)))), 302)
	}
}

func TestServerThatCannotFilterSendsEverything(t *testing.T) {
	b := newBackend(t)
	tip := history(b.Dir, 1, 2)
	b.Git("config", "uploadpack.allowFilter", "false")
	r := b.remote()
	check(r.Walk(t.Context(), tip, func(Commit) (bool, error) { return false, nil }))
	equal(t, len(contents(must(r.Tree(tip)))), 3)
}

func TestFaults(t *testing.T) {
	b := newBackend(t)
	tip := history(b.Dir, 30, 1)
	const token = "s3cret"
	for _, test := range []struct {
		name   string
		answer http.HandlerFunc
		want   error
		reads  int64
	}{
		{"5xx", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(502) }, ErrUnreachable, 4},
		{"rate limit", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(429) }, ErrUnreachable, 4},
		{"dropped", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, ErrUnreachable, 4},
		{"cut short", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "0032abc") }, ErrUnreachable, 4},
		{"empty", func(http.ResponseWriter, *http.Request) {}, ErrUnreachable, 4},
		{"bad token", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, token, http.StatusUnauthorized) }, ErrDenied, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			var n atomic.Int64
			r := NewRemote(must(Dial(listen(t, func(w http.ResponseWriter, r *http.Request) {
				n.Add(1)
				test.answer(w, r)
			}), token)), NewStore())
			_, err := r.Refs(t.Context())
			is(t, err, test.want)
			equal(t, strings.Contains(err.Error(), token), false)
			equal(t, n.Swap(0), test.reads)
			is(t, r.Push(t.Context(), "main", "", write(r.Store, "")), test.want)
			equal(t, n.Load(), 1)
		})
	}

	r := b.remote()
	r.transport.(*smart).maxReply = 500
	says(t, r.Need(t.Context(), tip), "over the limit")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	is(t, errOf(r.Refs(cancelled)), context.Canceled)

	b.Write("hooks/pre-receive", "#!/bin/sh\necho protected branch\nexit 1\n")
	check(os.Chmod(filepath.Join(b.Path, "hooks", "pre-receive"), 0o755))
	err := r.Push(t.Context(), "other", "", write(r.Store, ""))
	is(t, err, ErrDenied)
	says(t, err, "protected branch")

	sha256 := newBackend(t, "--object-format=sha256")
	history(sha256.Dir, 1, 1)
	says(t, errOf(sha256.remote().Refs(t.Context())), "only SHA-1")
	page := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/login" && strings.HasPrefix(r.URL.Path, "/private") {
			http.Redirect(w, r, "/login", http.StatusFound)
		}
		fmt.Fprint(w, "<html>Sign in</html>")
	})
	says(t, errOf(must(Dial(page, "")).Refs(t.Context())), "check the address")
	is(t, errOf(must(Dial(page+"/private", "")).Refs(t.Context())), ErrDenied)
	says(t, errOf(Dial("git@forge.example:o/r.git", "")), "https://")
}

func TestTokenFollowsRedirectsOnlyAtHome(t *testing.T) {
	b := newBackend(t)
	tip := history(b.Dir, 1, 1)
	var got atomic.Value
	serve := func(w http.ResponseWriter, r *http.Request) {
		_, token, _ := r.BasicAuth()
		got.Store(token)
		b.handler.ServeHTTP(w, r)
	}
	away := listen(t, serve)
	home := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if rest, ok := strings.CutPrefix(r.RequestURI, "/renamed"); ok {
			http.Redirect(w, r, rest, http.StatusMovedPermanently)
		} else if rest, ok := strings.CutPrefix(r.RequestURI, "/away"); ok {
			http.Redirect(w, r, away+rest, http.StatusTemporaryRedirect)
		} else {
			serve(w, r)
		}
	})
	for path, want := range map[string]string{"/renamed": "s3cret", "/away": ""} {
		r := must(Dial(home+path, "s3cret"))
		for range 2 {
			equal(t, must(r.Refs(t.Context())).Branches["main"], tip)
			equal(t, got.Load().(string), want)
		}
		s := NewStore()
		check(r.Fetch(t.Context(), s, FetchRequest{Wants: []string{tip}}))
		equal(t, got.Load().(string), want)
		check(r.Push(t.Context(), s, path[1:], "", write(s, tip)))
		equal(t, got.Load().(string), want)
	}
}

func TestLocalPushLeavesACheckedOutBranchAlone(t *testing.T) {
	d := newRepo(t)
	tip := d.Commit("a", "1")
	r := NewRemote(must(Dial(d.Path, "")), NewStore())
	check(r.Need(t.Context(), tip))
	is(t, r.Push(t.Context(), "main", tip, write(r.Store, tip, "a", "2")), ErrDenied)
}
