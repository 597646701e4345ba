package forge_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice-ci/sluice/internal/forge"
)

// environment reads "NAME=value NAME=value".
func environment(pairs string) func(string) string {
	return func(name string) string {
		for pair := range strings.FieldsSeq(pairs) {
			if value, ok := strings.CutPrefix(pair, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

func TestLocate(t *testing.T) {
	const github = "github https://github.com/acme/jobs.git https://api.github.com"
	for _, c := range []struct{ env, origin, want string }{
		{"", "https://github.com/acme/jobs", github},
		{"", "https://ada:s3cret@WWW.GitHub.com/acme/jobs.git/\r\n", github},
		{"", "git@github.com:acme/jobs.git", github},
		{"", "ssh://git@ssh.github.com:443/acme/jobs.git", github},
		{"GITHUB_SERVER_URL=https://github.com", "work-alias:acme/jobs", github},
		{"GITHUB_REPOSITORY=acme/jobs GITHUB_SERVER_URL=https://github.com/", "https://example.com/other/repo", github},
		{"GITHUB_REPOSITORY=acme/jobs GITHUB_SERVER_URL=https://github.com", "", github},
		{"", "git@git.example.com:/acme/jobs.git", "github https://git.example.com/acme/jobs.git https://git.example.com/api/v3"},
		{"", "https://acme.ghe.com/acme/jobs", "github https://acme.ghe.com/acme/jobs.git https://api.acme.ghe.com"},
		{"GITHUB_API_URL=http://127.0.0.1:2/", "http://127.0.0.1:1/acme/jobs.git", "github http://127.0.0.1:1/acme/jobs.git http://127.0.0.1:2"},
		{"SLUICE_FORGE=Forgejo", "http://example.com:3000/code/acme/jobs.git", "gitea http://example.com:3000/code/acme/jobs.git http://example.com:3000/code/api/v1"},
		{"SLUICE_FORGE=GITEA", "ssh://git@example.com:2222/acme/jobs.git", "gitea https://example.com/acme/jobs.git https://example.com/api/v1"},
		{"SLUICE_FORGE=gitea GITHUB_API_URL=https://example.com/code/api/v1", "git@example.com:acme/jobs.git", "gitea https://example.com/code/acme/jobs.git https://example.com/code/api/v1"},
	} {
		a, err := forge.Locate(environment(c.env), c.origin)
		if got := fmt.Sprint(a.Kind, " ", a.GitURL, " ", a.APIURL); err != nil || got != c.want || a.Repo != "acme/jobs" || a.WebURL+".git" != a.GitURL {
			t.Errorf("%s, %s: %+v, %v; want %s", c.env, c.origin, a, err, c.want)
		}
		if printed := fmt.Sprintf("%v %+v %#v", a, a, a); strings.Contains(printed, "s3cret") {
			t.Errorf("the password shows in %s", printed)
		}
	}
}

func TestALocalOriginIsOnNoForge(t *testing.T) {
	for _, origin := range []string{"", "/srv/jobs.git", "../jobs", "./a:b/c", `C:\repos\jobs`, "file:///srv/acme/jobs.git"} {
		if a, err := forge.Locate(environment("SLUICE_FORGE=gitea"), origin); err != nil || a != (forge.Address{}) {
			t.Errorf("%q: %+v, %v", origin, a, err)
		}
	}
}

func TestLocateNamesTheMistakeButNotThePassword(t *testing.T) {
	for _, c := range []struct{ env, origin, want string }{
		{"SLUICE_FORGE=gitlab", "", "github, gitea or forgejo"},
		{"SLUICE_FORGE=gitea", "git@github.com:acme/jobs", "unset SLUICE_FORGE"},
		{"GITHUB_REPOSITORY=acme/jobs", "/srv/jobs.git", "GITHUB_SERVER_URL"},
		{"GITHUB_REPOSITORY=acme/.. GITHUB_SERVER_URL=https://example.com", "", "owner/name"},
		{"GITHUB_API_URL=example.com", "https://example.com/acme/jobs", "GITHUB_API_URL"},
		{"", "https://ada:s3cret@example.com/jobs", "owner/name"},
		{"", "https://ada:s3cret/@example.com/acme/jobs", "cannot be read"},
		{"", "ftp://ada:s3cret@example.com/acme/jobs", "uses ftp"},
	} {
		_, err := forge.Locate(environment(c.env), c.origin)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s, %s: %v; want %q", c.env, c.origin, err, c.want)
		}
	}
}

func TestTokenOrder(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the stand-in for gh is a shell script")
	}
	bin := t.TempDir()
	gh := "#!/bin/sh\n[ \"$*\" = 'auth token --hostname=known.example.com' ] && echo from-gh\n"
	if err := os.WriteFile(filepath.Join(bin, "gh"), []byte(gh), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin)
	const known = "https://ada:from-url@known.example.com/acme/jobs"
	long := strings.Repeat("f", 40)
	for _, c := range []struct{ env, origin, want string }{
		{"SLUICE_TOKEN=a GITHUB_TOKEN=b GH_TOKEN=c", known, "a"},
		{"GITHUB_TOKEN=b GH_TOKEN=c", known, "b"},
		{"GH_TOKEN=c", known, "c"},
		{"", known, "from-gh"},
		{"SLUICE_FORGE=gitea", known, "from-url"},
		{"", "https://ada:from%2Furl@example.com/acme/jobs", "from/url"},
		{"", "https://" + long + ":x-oauth-basic@example.com/acme/jobs", long},
		{"", "https://ada@example.com/acme/jobs", ""},
		{"GITHUB_REPOSITORY=acme/jobs GITHUB_SERVER_URL=https://other.example.com", known, ""},
	} {
		a, err := forge.Locate(environment(c.env), c.origin)
		if got := a.Token(t.Context(), environment(c.env)); err != nil || got != c.want {
			t.Errorf("%s, %s: %q, %v; want %q", c.env, c.origin, got, err, c.want)
		}
	}
}

func FuzzLocate(f *testing.F) {
	f.Add("https://ada:s3cret@example.com/code/acme/jobs.git")
	f.Add("git@example.com:acme/jobs")
	f.Fuzz(func(t *testing.T, origin string) {
		a, err := forge.Locate(environment(""), origin)
		if err == nil && a.Kind != "" && (!strings.HasPrefix(a.GitURL, "http") || strings.Count(a.Repo, "/") != 1) {
			t.Errorf("%q: %+v", origin, a)
		}
	})
}
