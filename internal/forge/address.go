package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"strings"
	"time"
)

// The kinds of forge.
const (
	GitHub = "github"
	Gitea  = "gitea"
)

// An Address says where a repository lives. It is zero for one on no forge.
type Address struct {
	Kind   string // GitHub, Gitea or empty
	Repo   string // "owner/name"
	GitURL string // http(s), without credentials
	APIURL string
	WebURL string // the repository's page

	login *url.Userinfo // from origin; a pointer, so that printing shows no secret
}

// Locate finds the repository from Actions' variables, or else from the URL of
// the origin remote. Its errors never quote a URL, which may hold a token.
func Locate(getenv func(string) string, origin string) (Address, error) {
	env := func(name string) string { return strings.TrimSpace(getenv(name)) }
	var a Address
	switch kind := env("SLUICE_FORGE"); strings.ToLower(kind) {
	case "", GitHub:
		a.Kind = GitHub
	case Gitea, "forgejo":
		a.Kind = Gitea
	default:
		return Address{}, fmt.Errorf("SLUICE_FORGE is %q\nhint: use github, gitea or forgejo", kind)
	}
	server, err := webAddress("GITHUB_SERVER_URL", env)
	if err != nil {
		return Address{}, err
	}
	api, err := webAddress("GITHUB_API_URL", env)
	if err != nil {
		return Address{}, err
	}

	from, err := parseOrigin(strings.TrimSpace(origin))
	a.Repo = env("GITHUB_REPOSITORY")
	switch {
	case a.Repo != "" && server != nil: // Actions: origin does not matter
	case err != nil:
		return Address{}, err
	case from.server == nil && a.Repo != "":
		return Address{}, errors.New("GITHUB_REPOSITORY is set, but nothing says on which server\nhint: set GITHUB_SERVER_URL too")
	case from.server == nil:
		return Address{}, nil
	default:
		a.Repo = cmp.Or(a.Repo, from.repo)
		// An SSH address tells neither the web's port nor its path, and may be an alias.
		if from.ssh {
			server = cmp.Or(server, serverOf(api), from.server)
		} else {
			server = from.server
		}
	}
	if _, _, err := SplitRepo(a.Repo); err != nil {
		return Address{}, err
	}
	if a.Kind == Gitea && server.Host == "github.com" {
		return Address{}, errors.New("SLUICE_FORGE says Gitea, but the repository is on github.com\nhint: unset SLUICE_FORGE")
	}
	if from.server != nil && from.server.Scheme == server.Scheme && from.server.Host == server.Host {
		a.login = from.login
	}
	a.WebURL = server.String() + "/" + a.Repo
	a.GitURL = a.WebURL + ".git"
	a.APIURL = cmp.Or(api, apiOf(a.Kind, *server)).String()
	return a, nil
}

// SplitRepo parts "owner/name", and refuses what would not be safe in a URL.
func SplitRepo(repo string) (owner, name string, err error) {
	owner, name, _ = strings.Cut(repo, "/")
	for _, part := range []string{owner, name} {
		if strings.Trim(part, ".") == "" || url.QueryEscape(part) != part {
			return "", "", errors.New("the repository's name is not of the form owner/name\nhint: check GITHUB_REPOSITORY, or else git remote get-url origin")
		}
	}
	return owner, name, nil
}

// webAddress reads a variable that holds an http(s) URL. It is nil if unset.
func webAddress(name string, env func(string) string) (*url.URL, error) {
	if env(name) == "" {
		return nil, nil
	}
	u, err := url.Parse(env(name))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%s is not an http or https address", name)
	}
	return &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: strings.TrimRight(u.Path, "/")}, nil
}

type remote struct {
	server *url.URL // nil for a local path
	repo   string
	ssh    bool
	login  *url.Userinfo
}

func parseOrigin(origin string) (remote, error) {
	if !strings.Contains(origin, "://") {
		// Git's rule for host:path: no slash before the colon, and not a drive letter.
		host, path, found := strings.Cut(origin, ":")
		if !found || len(host) < 2 || strings.ContainsAny(host, `/\`) {
			return remote{}, nil
		}
		origin = "ssh://" + host + "/" + path
	}
	if strings.HasPrefix(strings.ToLower(origin), "file://") {
		return remote{}, nil
	}
	u, err := url.Parse(origin)
	if err != nil || u.Hostname() == "" {
		return remote{}, errors.New("the origin remote's URL cannot be read\nhint: check git remote get-url origin")
	}
	parts := strings.Split(strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git"), "/")
	split := max(len(parts)-2, 0)
	r := remote{repo: strings.Join(parts[split:], "/")}
	switch u.Scheme {
	case "http", "https":
		r.login = u.User
		r.server = &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host)}
		if split > 0 {
			r.server.Path = "/" + strings.Join(parts[:split], "/")
		}
	case "ssh", "git+ssh", "ssh+git", "git":
		r.ssh = true
		r.server = &url.URL{Scheme: "https", Host: strings.ToLower(strings.TrimSuffix(u.Host, ":"+u.Port()))}
	default:
		return remote{}, fmt.Errorf("the origin remote uses %s, and Sluice knows only https, http and ssh", u.Scheme)
	}
	switch r.server.Hostname() {
	case "github.com", "www.github.com", "ssh.github.com":
		r.server.Scheme, r.server.Host = "https", "github.com"
	}
	return r, nil
}

func apiOf(kind string, server url.URL) *url.URL {
	switch {
	case kind == Gitea:
		server.Path += "/api/v1"
	case server.Host == "github.com" || strings.HasSuffix(server.Host, ".ghe.com"):
		server.Host = "api." + server.Host
	default:
		server.Path += "/api/v3"
	}
	return &server
}

// serverOf undoes apiOf for a server of one's own, and is otherwise nil.
func serverOf(api *url.URL) *url.URL {
	if api == nil {
		return nil
	}
	for _, suffix := range []string{"/api/v1", "/api/v3"} {
		if path, ok := strings.CutSuffix(api.Path, suffix); ok {
			return &url.URL{Scheme: api.Scheme, Host: api.Host, Path: path}
		}
	}
	return nil
}

// Token returns SLUICE_TOKEN, else GITHUB_TOKEN or GH_TOKEN, else gh's login
// for this host, else the credentials in origin's URL, else "".
func (a Address) Token(ctx context.Context, getenv func(string) string) string {
	for _, name := range []string{"SLUICE_TOKEN", "GITHUB_TOKEN", "GH_TOKEN"} {
		if token := strings.TrimSpace(getenv(name)); token != "" {
			return token
		}
	}
	if token := a.ghToken(ctx); token != "" {
		return token
	}
	if password, _ := a.login.Password(); password != "" && password != "x-oauth-basic" {
		return password
	}
	// A token may stand in the place of the user's name, and is longer than one.
	if user := a.login.Username(); len(user) >= 32 {
		return user
	}
	return ""
}

func (a Address) ghToken(ctx context.Context) string {
	web, err := url.Parse(a.WebURL)
	if err != nil || a.Kind != GitHub {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "gh", "auth", "token", "--hostname="+web.Host)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return "" // not installed, or not logged in there
	}
	return strings.TrimSpace(string(out))
}
