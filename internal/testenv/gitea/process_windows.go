package gitea

import (
	"errors"
	"os/exec"
)

// Start skips on Windows; these only let the tests compile there.

func handOver(string, string) (string, error) { return "", errors.ErrUnsupported }
func writeForServer(string, string) error     { return errors.ErrUnsupported }
func confine(*exec.Cmd)                       {}
func kill(*exec.Cmd)                          {}
