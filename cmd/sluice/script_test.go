package main

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/testenv"
	"github.com/sluice-ci/sluice/internal/testenv/gitea"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

type testMain struct{ *testing.M }

func (m testMain) Run() int {
	defer gitea.Stop()
	return m.M.Run()
}

func TestMain(m *testing.M) {
	sandbox.Main()
	cue.Main()
	testscript.Main(testMain{m}, map[string]func(){"sluice": main})
}

// A command is a script's verb. Files add theirs to commands.
type command = func(ts *testscript.TestScript, neg bool, args []string)

var commands = map[string]command{"need": need, "exits": exits}

func register(more map[string]command) bool {
	maps.Copy(commands, more)
	return true
}

// TestScripts runs testdata/*/*.txtar against the stand-in for GitHub.
func TestScripts(t *testing.T) { runScripts(t, "github", func([]byte) bool { return true }) }

// TestGitea runs the scripts that say "# Also on Gitea." against a real one.
func TestGitea(t *testing.T) {
	gitea.Start(t)
	runScripts(t, "gitea", func(script []byte) bool { return bytes.Contains(script, []byte("# Also on Gitea.")) })
}

func runScripts(t *testing.T, kind string, wanted func(script []byte) bool) {
	all, err := filepath.Glob("testdata/*/*.txtar")
	if err != nil {
		t.Fatal(err)
	}
	var files []string
	for _, file := range all {
		if script, err := os.ReadFile(file); err != nil || wanted(script) {
			files = append(files, file)
		}
	}
	source, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Files: files, Cmds: commands, RequireExplicitExec: true, RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			env.Values[testKey{}] = env.T()
			env.Setenv("SLUICE_FORGE", kind)
			env.Setenv("SOURCE", source)
			env.Setenv("GIT_CONFIG_NOSYSTEM", "1")
			env.Setenv("GIT_TERMINAL_PROMPT", "0")
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name != "github" && name != "gitea" {
				return false, errors.New("unknown condition")
			}
			return name == kind, nil
		},
	})
}

type testKey struct{}

func testOf(ts *testscript.TestScript) testing.TB { return ts.Value(testKey{}).(testing.TB) }

var sandboxError = sync.OnceValue(func() error {
	box, err := sandbox.Start(sandbox.Options{Path: os.Getenv("PATH")})
	if err == nil {
		box.Close()
	}
	return err
})

// need PROGRAM... skips the script where one is missing; "sandbox" counts as one.
func need(ts *testscript.TestScript, _ bool, args []string) {
	for _, name := range args {
		if name != "sandbox" {
			testenv.Need(testOf(ts), name)
		} else if err := sandboxError(); err != nil {
			testenv.Skip(testOf(ts), err.Error())
		}
	}
}

// exits N PROGRAM ARG... is exec with an exact exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}
