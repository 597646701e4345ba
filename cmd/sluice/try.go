package main

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/code"
)

func newTryCmd(env *env) *cobra.Command {
	var asJSON bool
	var out string
	var inputs, mappings []string
	cmd := &cobra.Command{
		Use:   "try JOB",
		Short: "Run one job of the work tree in the sandbox, recording nothing",
		Long: "Try needs no forge, no key and no commit. The job gets no secret and no network but the stand-ins that --map names. " +
			"The jobs without effects that it needs run first.",
		Example:           "  sluice try write-digest --out /tmp/digest\n  sluice try send-digest --map smtp.example.com:587=127.0.0.1:2525",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: env.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			standIns, err := parseMappings(mappings)
			if err != nil {
				return err
			}
			repo, err := env.repo()
			if err != nil {
				return err
			}
			tree, err := repo.workTree()
			if err != nil {
				return err
			}
			world, err := runner.Open(cmd.Context(), runner.Source{Clock: runner.SystemClock{}, Work: func() (*code.Set, error) { return code.LoadFor(cmd.Context(), tree, args[0]) }})
			if err != nil {
				return err
			}
			start, stop := env.executor(repo.root)
			defer stop()
			logs := env.stdout
			if asJSON {
				logs = env.stderr
			}
			progress := newProgress(env, logs)
			entries, outputs, err := world.Try(cmd.Context(), runner.Trial{Job: args[0], Inputs: inputs, StandIns: standIns, Sandbox: start, Watch: progress})
			if progress.close(); err == nil && out != "" {
				err = writeOutputs(out, outputs)
			}
			if err != nil {
				return err
			}
			return printTrial(env, world, entries, outputs, asJSON)
		},
	}
	cmd.Flags().StringArrayVar(&inputs, "input", nil, "override an input, as `KEY=VALUE`")
	cmd.Flags().StringArrayVar(&mappings, "map", nil, "send a declared host to a loopback stand-in, as `HOST:PORT=127.0.0.1:PORT`")
	cmd.Flags().StringVar(&out, "out", "", "write the job's outputs into `DIR`")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func parseMappings(mappings []string) (map[string]string, error) {
	standIns := map[string]string{}
	for _, m := range mappings {
		from, to, _ := strings.Cut(m, "=")
		_, _, badFrom := net.SplitHostPort(from)
		target, badTo := netip.ParseAddrPort(strings.Replace(to, "localhost:", "127.0.0.1:", 1))
		if badFrom != nil || badTo != nil || !target.Addr().IsLoopback() {
			return nil, fmt.Errorf("--map %q is not HOST:PORT=127.0.0.1:PORT\nhint: a stand-in must be on loopback; a trial reaches nothing else", m)
		}
		standIns[from] = target.String()
	}
	return standIns, nil
}

func writeOutputs(dir string, outputs map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, data := range outputs {
		name = filepath.FromSlash(name)
		if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o755), root.WriteFile(name, data, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

func printTrial(env *env, world *runner.World, entries []receipts.Entry, outputs map[string][]byte, asJSON bool) error {
	if asJSON {
		if err := printJSON(env, runner.Summary{Run: "try", Jobs: entries}); err != nil {
			return err
		}
	} else {
		files := render.Section{Title: "Outputs", Columns: []string{"File", "Bytes"}}
		for _, name := range slices.Sorted(maps.Keys(outputs)) {
			files.Add(render.Code(name), render.Text(fmt.Sprint(len(outputs[name]))))
		}
		env.print(outcomeSection(entries), files)
	}
	// Another directory's mistake is no concern of this trial, unless it kept the job from running.
	if last := entries[len(entries)-1]; len(world.Code.Problems) > 0 && (last.Reason == runner.Invalid || last.Reason == runner.Dependency && exitFor(entries, false) == nil) {
		printProblems(env, world.Code.Problems)
		return exitStatus(exitUsage)
	}
	return exitFor(entries, false)
}
