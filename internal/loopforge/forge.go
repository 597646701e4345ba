// Package loopforge is a stand-in for GitHub that runs inside the process, for
// the demo, the tests and the benchmark. It serves git over HTTP, and the REST
// calls that Sluice makes both at the root and under /api/v3.
//
// To add calls, write their routes in a file for the topic and list them in allRoutes.
package loopforge

import (
	"crypto/rand"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-ci/sluice/internal/git/server"
)

// A Forge is an http.Handler. It and its repositories are safe for concurrent use.
type Forge struct {
	// URL is where the forge listens, once started.
	URL string

	api    *http.ServeMux
	server *http.Server
	offset atomic.Int64

	mu       sync.Mutex // guards all below, and every Repo
	handler  http.Handler
	users    map[string]*user
	tokens   map[string]access
	repos    map[string]*Repo
	requests []Request
	lastID   int64
}

type user struct {
	login        string
	id           int64
	bot, deleted bool
}

// access is what a token gives. Without a token it is zero.
type access struct {
	user     *user
	readOnly bool
}

// A Request is one entry in the log of what was asked.
type Request struct {
	Method, Path string // the path has its query, and no /api/v3
	Git          bool   // git's protocol, not the REST API
}

// New returns an empty forge.
func New() *Forge {
	f := &Forge{api: http.NewServeMux(), users: map[string]*user{}, tokens: map[string]access{}, repos: map[string]*Repo{}, lastID: 1000}
	f.handler = http.HandlerFunc(f.dispatch)
	for _, r := range allRoutes() {
		f.api.Handle(r.pattern, f.serve(r))
	}
	f.api.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { writeError(w, notFound()) })
	return f
}

// Start listens on a free port of 127.0.0.1 and sets URL.
func (f *Forge) Start() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	f.URL, f.server = "http://"+listener.Addr().String(), &http.Server{Handler: f, ReadHeaderTimeout: time.Minute}
	go func() { _ = f.server.Serve(listener) }() // until Close
	return nil
}

// Close stops a started forge.
func (f *Forge) Close() { f.server.Close() }

// Use wraps every later request in middleware, to add faults or delay. The last added runs first.
func (f *Forge) Use(middleware func(next http.Handler) http.Handler) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handler = middleware(f.handler)
}

// SetClockOffset puts the forge's clock that far ahead of the machine's.
func (f *Forge) SetClockOffset(d time.Duration) { f.offset.Store(int64(d)) }

func (f *Forge) now() time.Time { return time.Now().Add(time.Duration(f.offset.Load())).UTC() }

// Requests returns the requests since it was last called, oldest first.
func (f *Forge) Requests() []Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	requests := f.requests
	f.requests = nil
	return requests
}

// AddUser makes an account that may write to every repository, and returns its
// token. A bot's token behaves as that of Actions does.
func (f *Forge) AddUser(login string, id int64, bot bool) (token string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.users[login] = &user{login: login, id: id, bot: bot}
	return f.issueToken(access{user: f.users[login]})
}

// ReadOnlyToken returns a token of that account that can change nothing.
func (f *Forge) ReadOnlyToken(login string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.issueToken(access{user: f.users[login], readOnly: true})
}

// DeleteUser ends an account's tokens, and leaves its reviews with no user.
func (f *Forge) DeleteUser(login string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if u := f.users[login]; u != nil {
		u.deleted = true
	}
}

func (f *Forge) issueToken(a access) string {
	token := "loop_" + rand.Text()
	f.tokens[token] = a
	return token
}

func (f *Forge) newID() int64 {
	f.lastID++
	return f.lastID
}

const enterprisePrefix = "/api/v3"

func (f *Forge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, service := server.Route(r)
	f.mu.Lock()
	f.requests = append(f.requests, Request{r.Method, strings.TrimPrefix(r.URL.RequestURI(), enterprisePrefix), service != ""})
	handler := f.handler
	f.mu.Unlock()
	w.Header().Set("Date", f.now().Format(http.TimeFormat))
	handler.ServeHTTP(w, r)
}

func (f *Forge) dispatch(w http.ResponseWriter, r *http.Request) {
	if name, service := server.Route(r); service != "" {
		f.serveGit(w, r, name, service == server.ReceivePack)
	} else if strings.HasPrefix(r.URL.Path, enterprisePrefix+"/") {
		http.StripPrefix(enterprisePrefix, f.api).ServeHTTP(w, r)
	} else {
		f.api.ServeHTTP(w, r)
	}
}

// authenticate fails for a wrong token, not for none.
func (f *Forge) authenticate(r *http.Request) (access, error) {
	_, token, basic := r.BasicAuth()
	if !basic {
		_, token, _ = strings.Cut(r.Header.Get("Authorization"), " ")
	}
	a := f.tokens[token]
	if token != "" && (a.user == nil || a.user.deleted) {
		return a, refuse(http.StatusUnauthorized, "Bad credentials")
	}
	return a, nil
}

// visible finds a repository, unless it is private and the caller has no token.
func (f *Forge) visible(name string, a access) *Repo {
	if r := f.repos[strings.ToLower(name)]; r != nil && (!r.settings.Private || a.user != nil) {
		return r
	}
	return nil
}

func (f *Forge) serveGit(w http.ResponseWriter, r *http.Request, name string, writes bool) {
	f.mu.Lock()
	a, err := f.authenticate(r)
	repo := f.visible(name, a)
	mayPush := repo != nil && a.user != nil && !a.readOnly && repo.mayPush(a.user)
	f.mu.Unlock()
	switch {
	case err != nil || a.user == nil && (repo == nil || writes):
		w.Header().Set("WWW-Authenticate", `Basic realm="loopforge"`)
		http.Error(w, "Invalid username or token.", http.StatusUnauthorized)
	case repo == nil:
		http.Error(w, "Repository not found.", http.StatusNotFound)
	case writes && !mayPush:
		http.Error(w, "Write access to repository not granted.", http.StatusForbidden)
	default:
		repo.gitServer(a.user).ServeHTTP(w, r)
	}
}

func (r *Repo) mayPush(u *user) bool { return !slices.Contains(r.settings.Readers, u.login) }
