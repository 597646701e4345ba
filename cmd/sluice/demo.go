package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/demo"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
	"github.com/sluice-ci/sluice/runner/sandbox/plain"
)

func newDemoCmd(outer *env) *cobra.Command {
	var recipient string
	cmd := &cobra.Command{
		Use:   "demo [DIR]",
		Short: "Show the whole loop, with no account and no network",
		Long: "Demo plays examples/weekly-digest through the real commands, against a forge and a mail server on loopback. " +
			"It leaves the repository in DIR, which must be new or empty, or else in a temporary directory.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if recipient != "" {
				return demo.Sendmail(outer.getenv, recipient, outer.stdin)
			}
			if _, err := exec.LookPath("sh"); err != nil {
				return errors.New("the demo's jobs are shell scripts, and sh is not on PATH\nhint: on Windows, run this in Git Bash or WSL")
			}
			dir, err := demoDir(args)
			if err != nil {
				return err
			}
			var unconfined sync.Once
			repo, err := demo.Play(dir, outer.stdout, func(dir string, variables map[string]string, args ...string) int {
				variables["NO_COLOR"] = outer.getenv("NO_COLOR")
				inner := &env{dir: dir, getenv: func(name string) string { return variables[name] }, stdin: outer.stdin, stdout: outer.stdout, stderr: outer.stdout}
				// Only here may jobs run unconfined: they are the demo's own, embedded in this binary.
				inner.sandbox = func(o sandbox.Options) (runner.Executor, func(), error) {
					box, stop, err := outer.sandbox(o)
					if err == nil {
						return box, stop, nil
					}
					unconfined.Do(func() {
						fmt.Fprintf(outer.stdout, "The demo runs its own jobs as plain processes, which `sluice run` never does, since %v\n\n", err)
					})
					return plain.Executor{}, func() {}, nil
				}
				return execute(cmd.Context(), inner, args)
			})
			if err != nil {
				return err
			}
			fmt.Fprintf(outer.stdout, "\nThe repository is yours to explore:\n  cd %s\n  sluice log\n  sluice verify\n  git log --stat origin/sluice/receipts\n", repo)
			return nil
		},
	}
	cmd.Flags().StringVar(&recipient, "sendmail", "", "be the mail client of the demo's own job")
	cmd.Flags().Lookup("sendmail").Hidden = true
	return cmd
}

func demoDir(args []string) (string, error) {
	if len(args) == 0 {
		return os.MkdirTemp("", "sluice-demo-")
	}
	if entries, _ := os.ReadDir(args[0]); len(entries) > 0 {
		return "", fmt.Errorf("%s is not empty\nhint: name a new directory, or none", args[0])
	}
	if err := os.MkdirAll(args[0], 0o755); err != nil {
		return "", err
	}
	return filepath.Abs(args[0])
}
