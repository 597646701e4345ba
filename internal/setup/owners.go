package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/marked"
)

// Logins asks the forge for the approvers' account names. A policy's names are only labels.
func (s *Site) Logins(ctx context.Context, p *cue.Policy) ([]string, error) {
	var logins []string
	for _, name := range slices.Sorted(maps.Keys(p.Approvers)) {
		id := p.Approvers[name].ID
		if s.logins[id] == "" {
			login, err := s.Forge.Login(ctx, id)
			if err == nil && !regexp.MustCompile(`^[\w.-]+$`).MatchString(login) {
				err = errors.New("it is not a person's")
			}
			if err != nil {
				return nil, fmt.Errorf("looking up account %d, the approver %s: %w", id, name, err)
			}
			s.logins[id] = login
		}
		logins = append(logins, s.logins[id])
	}
	return logins, nil
}

// OwnersFile returns the CODEOWNERS that the forge reads, and its text; or,
// without one, where it should go.
func OwnersFile(fsys fs.FS, kind string) (path, content string, err error) {
	places, preferred := []string{".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"}, 0
	if kind == forge.Gitea {
		places, preferred = []string{"CODEOWNERS", "docs/CODEOWNERS", ".gitea/CODEOWNERS"}, 2
	}
	for _, path := range places {
		if content, err := marked.Read(fsys, path); !errors.Is(err, fs.ErrNotExist) {
			return path, content, err
		}
	}
	return places[preferred], "", nil
}

// Owners is a CODEOWNERS that gives the policy and the workflows to those accounts.
func Owners(kind string, logins []string) string {
	patterns := []string{"/policy/", "/.github/"}
	if kind == forge.Gitea { // which takes regular expressions
		patterns = []string{"policy/.*", "[.](github|gitea|forgejo)/.*"}
	}
	lines := "# It takes a remote to learn the approvers' account names.\n"
	if len(logins) > 0 {
		lines = ""
		for _, pattern := range patterns {
			lines += pattern + " @" + strings.Join(logins, " @") + "\n"
		}
	}
	return "# sluice init rewrites this block from the policy's approvers. Keep it last.\n# sluice:begin owners\n" + lines + "# sluice:end\n"
}

// owners checks that approvers, and only they, own the files that carry authority.
func (s Subject) owners(ctx context.Context) Finding {
	const check = "code owners"
	file, content, err := OwnersFile(s.Files, forge.GitHub)
	if err != nil {
		return Unchecked(check, err)
	}
	approvers, err := s.Site.Logins(ctx, s.Config.Policy)
	if err != nil {
		return Unchecked(check, err)
	}
	remedy := "run `sluice init`, keep its block last in " + file + ", and commit it"
	if content != "" && marked.Line(content, "owners") == 0 {
		remedy = fmt.Sprintf("end %s with the lines `/policy/ @%s`, `/.github/ @%[2]s` and `/%[1]s @%[2]s`", file, strings.Join(approvers, " @"))
	}
	// Files that could be added count as well as those that are there.
	paths := []string{"policy/new.cue", ".github/workflows/new.yml", ".github/CODEOWNERS", file}
	present, err := doublestar.Glob(s.Files, "{policy,.github/workflows,.github/actions}/**", doublestar.WithFilesOnly(), doublestar.WithNoFollow())
	if err != nil {
		return Unchecked(check, err)
	}
	finding := Pass(check, "the approvers own policy/ and .github/")
	for _, path := range append(present, paths...) {
		owners := ownersOf(content, path)
		if len(owners) == 0 {
			return Fail(check, "nobody owns "+path, remedy)
		}
		for _, owner := range owners {
			if login, ok := strings.CutPrefix(owner, "@"); !ok || strings.Contains(login, "/") {
				finding = Unchecked(check, fmt.Errorf("%s owns %s, and may stand for others than approvers", owner, path))
			} else if !among(approvers, login) {
				return Fail(check, fmt.Sprintf("%s owns %s, and is no approver", owner, path), remedy)
			}
		}
	}
	return finding
}

// ownersOf applies GitHub's rules: patterns as in .gitignore, and the last that matches counts.
func ownersOf(codeowners, path string) (owners []string) {
	for line := range strings.Lines(codeowners) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		pattern, dirOnly := strings.CutSuffix(fields[0], "/")
		if !strings.Contains(pattern, "/") {
			pattern = "**/" + pattern
		}
		pattern = strings.TrimPrefix(pattern, "/")
		itself, _ := doublestar.Match(pattern, path)
		below, _ := doublestar.Match(pattern+"/*/**", path)
		child, _ := doublestar.Match(pattern+"/*", path)
		if itself && !dirOnly || (below || child) && !strings.HasSuffix(fields[0], "/*") {
			owners = fields[1:]
		}
	}
	return owners
}
