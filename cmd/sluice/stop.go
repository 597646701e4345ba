package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/stop"
)

// stopping is the one path by which a person takes authority away.
type stopping struct{ reason string }

func (s *stopping) flags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.reason, "reason", "", "say why, in the issue")
	// Saying no must not fail on a flag typed out of habit.
	cmd.Flags().BoolP("yes", "y", false, "")
	_ = cmd.Flags().MarkHidden("yes")
}

// open reads what a denial or a revocation must name.
func (*stopping) open(ctx context.Context, env *env) (*runner.World, error) {
	world, err := env.open(ctx, hosted)
	if errors.Is(err, forge.ErrUnreachable) {
		err = fmt.Errorf("nothing is stopped: %w\nhint: try again, or on the forge's own pages open an issue labelled %s", err, stop.HaltLabel)
	} else if err != nil && !errors.Is(err, errNoRemote) {
		err = fmt.Errorf("nothing is stopped: %w\nhint: `sluice halt` works whatever state the repository is in", err)
	}
	return world, err
}

func (s *stopping) file(ctx context.Context, env *env, issues forge.Issues, what stop.Stop, title, meaning string) error {
	issue, err := stop.File(ctx, issues, what, title, text.Prose(meaning), s.reason)
	if err != nil {
		return fmt.Errorf("nothing is stopped, since the issue was not filed: %w\nhint: disable the workflow on the forge, or set the variable SLUICE_HALT for it", err)
	}
	fmt.Fprintf(env.stdout, "%s\nIn force now, through issue #%d: %s\n", text.Line(meaning), issue.Number, text.Line(issue.URL))
	return nil
}
