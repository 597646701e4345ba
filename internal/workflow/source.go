package workflow

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice-ci/sluice/internal/forge"
)

const (
	actionPath    = ".github/actions/sluice"
	unknownSource = "does not know where to get Sluice"
)

// A Source is where workflows get Sluice. The zero Source is unknown.
type Source struct {
	Repo, Commit string
	// URL and SHA256 name a released binary. Without them the action builds the commit.
	URL, SHA256 string
	// Named says that the user gave it, so that it replaces what the workflows have.
	Named bool
}

// ParseSource reads OWNER/REPO@SHA. On Gitea a server's address may come first.
func ParseSource(s, kind string) (Source, error) {
	m := regexp.MustCompile(`^((https?://[\w.:-]+(?:/[\w.-]+)*/)?\w[\w.-]*/[\w.-]+?)(?:\.git)?@([0-9a-fA-F]{40})$`).FindStringSubmatch(strings.TrimSpace(s))
	switch {
	case m == nil:
		return Source{}, errors.New("--from is not OWNER/REPO@SHA with a commit's 40 hex digits\nhint: a tag or a branch can move; `git rev-parse HEAD` in a clone of Sluice prints the commit")
	case m[2] != "" && kind != forge.Gitea:
		return Source{}, errors.New("--from names a server, and GitHub takes actions only from its own\nhint: give OWNER/REPO@SHA")
	}
	return Source{Repo: m[1], Commit: strings.ToLower(m[3])}, nil
}

func (s Source) step() string {
	const name = "      - name: Install Sluice\n"
	if s.Repo == "" {
		return name + "        run: |\n" +
			"          echo '::error::This workflow " + unknownSource + ". Run sluice init --from OWNER/REPO@SHA with a repository and a commit of it that you trust.'\n" +
			"          exit 1\n"
	}
	step := fmt.Sprintf("%s        uses: %s/%s@%s\n", name, s.Repo, actionPath, s.Commit)
	if s.URL != "" {
		step += fmt.Sprintf("        with:\n          url: %q\n          sha256: %q\n", s.URL, s.SHA256)
	}
	return step
}
