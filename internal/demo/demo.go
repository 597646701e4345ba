// Package demo plays Sluice's whole loop through the real commands, against a
// forge and a mail server on loopback. Only the demo command imports it: it
// reviews and merges, which nothing that a run can reach may do.
package demo

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/git/server"
	"github.com/sluice-ci/sluice/internal/loopforge"
)

// Sluice runs one command in dir with only those variables, and returns its exit status.
type Sluice func(dir string, variables map[string]string, args ...string) int

// Play tells the story on out, and returns the repository that it leaves in dir.
func Play(dir string, out io.Writer, sluice Sluice) (string, error) {
	s := &stage{dir: dir, out: out, sluice: sluice}
	defer s.close()
	if err := s.set(); err != nil {
		return "", err
	}
	scenes := []struct {
		title string
		play  func() error
	}{
		{"A run writes the digest. Sending it needs a grant, so that job is held.", func() error {
			return s.run(0, "write-digest", "send-digest")
		}},
		{"Ada signs a grant, which opens a pull request.", func() error {
			return s.as("ada", "approve", "send-digest", "--reason", "this week's digest", "--yes")
		}},
		{"While it is open, the job stays held.", func() error { return s.run(0) }},
		{"Bo reviews and merges it.", s.merge},
		{"The next run sends.", func() error { return s.run(1) }},
		{"Someone edits the script that sends.", s.edit},
		{"The grant covered the code that was reviewed, so the job is held again.", func() error {
			return s.run(1, "write-digest", "send-digest")
		}},
		{"The signed ledger shows what left, and who allowed it.", func() error { return s.as("ada", "log", "--effects") }},
	}
	for i, scene := range scenes {
		fmt.Fprintf(out, "\n== %d. %s\n", i+1, scene.title)
		if err := scene.play(); err != nil {
			return "", fmt.Errorf("step %d of the demo: %w", i+1, err)
		}
	}
	repo := filepath.Join(dir, "weekly-digest")
	return repo, server.Export(repo, s.repo.Git())
}

// run is CI's turn, after which the mail server must hold that many mails.
func (s *stage) run(mails int, jobs ...string) error {
	before := len(s.mail.Mails())
	if err := s.as(runner, append([]string{"run"}, jobs...)...); err != nil {
		return err
	}
	all := s.mail.Mails()
	if len(all) != mails {
		return fmt.Errorf("the mail server holds %d mails, and should hold %d", len(all), mails)
	}
	if len(all) == before {
		fmt.Fprintln(s.out, "\nThe mail server received nothing.")
	}
	for _, mail := range all[before:] {
		fmt.Fprintf(s.out, "\nThe mail server received:\n    %s\n", strings.ReplaceAll(strings.TrimSpace(mail), "\r\n", "\n    "))
	}
	return nil
}

func (s *stage) merge() error {
	// Issues and pull requests share their numbers, and the run has filed an issue.
	pull, err := s.openPull()
	if err == nil {
		err = s.repo.Review(pull, "bo", loopforge.Approved)
	}
	if err == nil {
		_, err = s.repo.Merge(pull, "bo", loopforge.Squash)
	}
	if err == nil {
		fmt.Fprintf(s.out, "Pull request #%d is merged.\n", pull)
	}
	return err
}

func (s *stage) edit() error {
	const script = "jobs/send-digest/send.sh"
	edited := strings.Replace(string(s.files[script].Data), `sendmail.sh "$MAIL_TO"`, `sendmail.sh everyone@example.com`, 1)
	fmt.Fprintln(s.out, script, "now sends to everyone@example.com.")
	_, err := s.repo.Commit("ada", "main", "Send to everyone", map[string]git.Change{script: {Data: []byte(edited)}})
	return err
}
