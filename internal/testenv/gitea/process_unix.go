//go:build unix

package gitea

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// nobody is the account that the server runs as in place of root, which it refuses.
const nobody = 65534

// handOver gives dir to the server's account, and returns a path to the program
// that this account can run.
func handOver(dir, program string) (string, error) {
	if os.Getuid() != 0 {
		return program, nil
	}
	if err := os.Chown(dir, nobody, nobody); err != nil {
		return "", err
	}
	probe := exec.Command(program, "--version")
	probe.Dir = dir
	if confine(probe); probe.Run() == nil {
		return program, nil
	}
	// It is installed where only root may look.
	data, err := os.ReadFile(program)
	if err != nil {
		return "", err
	}
	program = filepath.Join(dir, "gitea")
	return program, os.WriteFile(program, data, 0o755)
}

func writeForServer(path, content string) error {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil || os.Getuid() != 0 {
		return err
	}
	return os.Chown(path, nobody, nobody)
}

func confine(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	dieWithParent(cmd.SysProcAttr)
}

// kill ends the server with the git processes that it started.
func kill(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
