package plain

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/testenv"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

func TestRun(t *testing.T) {
	testenv.Need(t, "sh")
	spec := sandbox.Spec{
		Argv:    []string{"sh", "-c", `cat a "$SLUICE_IN/b" >"$SLUICE_OUT/c"; echo $S; exit 3`},
		Dir:     "job",
		Work:    sandbox.Files{"job/a": {Data: []byte("1")}},
		In:      sandbox.Files{"b": {Data: []byte("2")}},
		Secrets: map[string]string{"S": "hunter2"},
		Allow:   []sandbox.Destination{{Address: "a.test:1"}},
	}
	result, err := Executor{}.Run(t.Context(), spec)
	if err != nil || result.ExitCode != 3 || string(result.Out["c"].Data) != "12" || result.LogTail != "***\n" || len(result.Reached) != 1 {
		t.Errorf("%+v, %v", result, err)
	}
	spec.Argv, spec.Timeout = []string{"sleep", "100"}, 50*time.Millisecond
	if result, err = (Executor{}).Run(t.Context(), spec); err != nil || result.Fault != "timed out after 50ms" {
		t.Errorf("%+v, %v", result, err)
	}
}

func TestTheRunnerCannotReachThisPackage(t *testing.T) {
	out, err := exec.Command(testenv.Need(t, "go"), "list", "-f", "{{.ImportPath}}: {{.Deps}}", "../../...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		if name, deps, _ := strings.Cut(line, ":"); strings.Contains(deps, "/runner/sandbox/plain") {
			t.Errorf("%s can run a job unconfined", name)
		}
	}
}
