// Package testenv decides what a test does when the machine lacks something.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Skip skips the test, or fails it where SLUICE_TEST_STRICT says that the
// machine was set up to have everything.
func Skip(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("SLUICE_TEST_STRICT") != "" {
		t.Fatalf("SLUICE_TEST_STRICT forbids skipping: %s", why)
	}
	t.Skip(why)
}

// Need returns the path of a program, or skips the test.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Skip(t, program+" is not installed; .ci/run installs it")
	}
	return path
}
