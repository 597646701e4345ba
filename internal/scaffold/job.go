package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Templates lists the kinds of job, the default first.
func Templates() []string { return []string{"script", "scheduled", "http", "mail", "handoff"} }

// EffectFile is where a new job's effect goes.
func EffectFile(job string) string { return "policy/" + job + "-effect.cue" }

// Job returns a new job's files, with its effect for the policy if it has one.
// Address is what the http template posts to.
func Job(name, template, address string) (Files, error) {
	template = strings.ToLower(template)
	switch {
	case !regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`).MatchString(name):
		return nil, fmt.Errorf("%.80q is not a name for a new job\nhint: use up to 64 lower-case letters, digits, - and _, and begin with a letter or digit", name)
	case !slices.Contains(Templates(), template):
		return nil, fmt.Errorf("there is no template %.80q\nhint: use one of %s", template, strings.Join(Templates(), ", "))
	case address != "" && template != "http":
		return nil, errors.New("--url is only for --template http")
	}
	u, err := url.Parse(cmp.Or(address, "https://api.example.com/events"))
	if err != nil || u.Hostname() == "" || strings.Contains(u.Host, "*") || u.Scheme != "http" && u.Scheme != "https" || u.User != nil {
		return nil, errors.New("--url is not an http or https address without credentials\nhint: it is committed; keep a password or token in a secret")
	}
	host := net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	fill := strings.NewReplacer("{{name}}", name, `"{{url}}"`, quote(u.String()), `"{{host}}"`, quote(host))

	source, err := fs.Sub(templates, "jobs/"+template)
	if err != nil {
		return nil, err
	}
	all, err := Copy(source, ".")
	files := Files{}
	for file, content := range all {
		path := "jobs/" + name + "/" + file
		if file == "effect.cue" {
			path = EffectFile(name)
		}
		files[path] = fill.Replace(content)
	}
	return files, err
}
