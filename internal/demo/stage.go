package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/examples"
	"github.com/sluice-ci/sluice/internal/forge/github"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/loopforge"
	"github.com/sluice-ci/sluice/internal/mailsink"
)

const runner = "ci"

// A stage is the forge, the mail server and the accounts that the story needs.
type stage struct {
	dir    string
	out    io.Writer
	sluice Sluice

	forge *loopforge.Forge
	repo  *loopforge.Repo
	mail  *mailsink.Sink
	files map[string]git.Change
	// variables holds each account's environment.
	variables map[string]map[string]string
}

func (s *stage) set() (err error) {
	if s.mail, err = mailsink.Start(); err != nil {
		return err
	}
	s.forge = loopforge.New()
	s.repo = s.forge.AddRepo("example/weekly-digest", true)
	if err := s.forge.Start(); err != nil {
		return err
	}
	people, err := s.cast()
	if err != nil {
		return err
	}
	s.files = map[string]git.Change{
		"policy/people.cue":                   {Data: []byte(people)},
		"jobs/send-digest/" + certificateFile: {Data: s.mail.Certificate},
	}
	for name, data := range cue.ModuleFiles() {
		s.files[name] = git.Change{Data: data}
	}
	const root = "weekly-digest"
	err = fs.WalkDir(examples.WeeklyDigest, root, func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		data, err := examples.WeeklyDigest.ReadFile(name)
		s.files[strings.TrimPrefix(name, root+"/")] = git.Change{Data: bytes.ReplaceAll(data, []byte("smtp.example.com:587"), []byte(s.mail.Address))}
		return err
	})
	s.files["jobs/send-digest/sendmail.sh"] = git.Change{Data: []byte(sendmailScript)}
	if err == nil {
		_, err = s.repo.Commit("ada", "main", "Add the weekly digest", s.files)
	}
	return err
}

// cast gives two approvers and the runner an account and a key each, and returns the policy that lists them.
func (s *stage) cast() (string, error) {
	people := "package policy\n\n"
	s.variables = map[string]map[string]string{}
	for i, login := range []string{"ada", "bo", runner} {
		private, public, err := keys.GenerateRunner()
		if err != nil {
			return "", err
		}
		id, home := int64(i+1), filepath.Join(s.dir, "home", login)
		s.variables[login] = map[string]string{
			"HOME": home, "PATH": os.Getenv("PATH"), "SLUICE_TOKEN": s.forge.AddUser(login, id, login == runner),
			"GITHUB_REPOSITORY": s.repo.Name, "GITHUB_SERVER_URL": s.forge.URL, "GITHUB_API_URL": s.forge.URL + "/api/v3",
		}
		if err := os.MkdirAll(filepath.Join(home, ".ssh"), 0o700); err != nil {
			return "", err
		}
		if public = strings.TrimSpace(public); login == runner {
			s.variables[login]["SLUICE_RUNNER_KEY"], s.variables[login]["SMTP_PASSWORD"] = private, s.mail.Password
			people += fmt.Sprintf("runnerKeys: [{key: %q}]\n", public)
			continue
		}
		people += fmt.Sprintf("approvers: %s: {id: %d, keys: [%q]}\n", login, id, public)
		if err := os.WriteFile(filepath.Join(home, ".ssh", "id_ed25519"), []byte(private), 0o600); err != nil {
			return "", err
		}
	}
	return people, nil
}

// as runs a command as that account.
func (s *stage) as(login string, args ...string) error {
	words := strings.Join(args, " ")
	for _, arg := range args {
		if strings.Contains(arg, " ") {
			words = strings.Replace(words, arg, `"`+arg+`"`, 1)
		}
	}
	fmt.Fprintf(s.out, "%s$ sluice %s\n", login, words)
	if status := s.sluice(s.variables[login]["HOME"], s.variables[login], args...); status != 0 {
		return fmt.Errorf("sluice %s exited with status %d", args[0], status)
	}
	return nil
}

func (s *stage) openPull() (int, error) {
	client, err := github.New(s.variables["bo"]["GITHUB_API_URL"], s.repo.Name, s.variables["bo"]["SLUICE_TOKEN"])
	if err != nil {
		return 0, err
	}
	pulls, err := client.OpenPulls(context.Background())
	if len(pulls) == 0 {
		return 0, errors.Join(err, errors.New("no pull request is open"))
	}
	return pulls[0].Number, err
}

func (s *stage) close() {
	if s.mail != nil {
		s.mail.Close()
	}
	if s.forge != nil && s.forge.URL != "" {
		s.forge.Close()
	}
}
