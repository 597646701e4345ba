package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/testenv"
)

func TestMain(m *testing.M) {
	Main()
	if len(os.Args) == 4 && os.Args[1] == "probe" {
		if err := probe(os.Args[2], os.Args[3]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

const systemPath = "/usr/local/bin:/usr/bin:/bin"

func start(t testing.TB, options Options) *Sandbox {
	t.Helper()
	s, err := Start(options)
	if errors.Is(err, ErrUnavailable) {
		testenv.Skip(t, err.Error())
	}
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shell runs script with whatever else spec gives.
func shell(t testing.TB, s *Sandbox, script string, spec Spec) Result {
	t.Helper()
	spec.Argv = []string{"bash", "-c", script}
	if spec.Timeout == 0 {
		spec.Timeout = 2 * time.Minute
	}
	result, err := s.Run(context.Background(), spec)
	must(t, err)
	return result
}

// succeeds is shell for a script that must exit 0.
func succeeds(t testing.TB, s *Sandbox, script string, spec Spec) Result {
	t.Helper()
	result := shell(t, s, script, spec)
	if result.ExitCode != 0 || result.Fault != "" {
		t.Fatalf("exit %d, fault %q, refused %v, log:\n%s", result.ExitCode, result.Fault, result.Refused, result.LogTail)
	}
	return result
}
