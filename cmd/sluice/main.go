// Sluice runs scheduled jobs from a git repository inside CI. A job reaches the
// world only under a signed, expiring grant that a person merged.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// The exit codes are part of the contract with workflows.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitLedger      = 70
	exitUnreachable = 75
	exitInterrupted = 130
)

// An exitStatus ends a command that has already said why.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	sandbox.Main()
	cue.Main()
	// A second signal must not cut short the recording of the first.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	os.Exit(execute(ctx, systemEnv(), os.Args[1:]))
}

func execute(ctx context.Context, env *env, args []string) int {
	env.interrupted = ctx.Done()
	root := newRootCmd(env)
	refuseUnknownTopics(root)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		fmt.Fprintln(env.stderr, "sluice: interrupted")
		return exitInterrupted
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(env.stderr, text.Lines("sluice: "+strings.TrimSpace(err.Error())))
	if _, ok := errors.AsType[*receipts.Fault](err); ok {
		return exitLedger
	}
	if errors.Is(err, forge.ErrUnreachable) || errors.Is(err, git.ErrUnreachable) || errors.Is(err, runner.ErrClock) {
		return exitUnreachable
	}
	return exitUsage
}

func newRootCmd(env *env) *cobra.Command {
	root := &cobra.Command{
		Use:           "sluice",
		Short:         "Run scheduled jobs from a git repository, behind signed grants",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(env.stdin)
	root.SetOut(env.stdout)
	root.SetErr(env.stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nhint: see `%s --help`", err, cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Set up",
		newInitCmd(env),
		newNewCmd(env),
		newDoctorCmd(env),
		newDemoCmd(env),
	)
	group("Write and run jobs",
		newCheckCmd(env),
		newPlanCmd(env),
		newDiffCmd(env),
		newTryCmd(env),
		newRunCmd(env),
		newHandoffCmd(env),
	)
	group("Answer",
		newApproveCmd(env),
		newAcceptCmd(env),
		newResolveCmd(env),
		newDenyCmd(env),
		newRevokeCmd(env),
		newHaltCmd(env),
		newHandoffsCmd(env),
		newAnswerCmd(env),
	)
	group("Read the ledger",
		newStatusCmd(env),
		newLogCmd(env),
		newVerifyCmd(env),
	)
	root.AddCommand(newVersionCmd(env))
	for _, cmd := range root.Commands() {
		cmd.Args = withUsage(cmd.Args)
	}
	return root
}
