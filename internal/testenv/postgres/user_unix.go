//go:build unix

package postgres

import (
	"os"
	"os/exec"
	"syscall"
)

// leaveRoot gives cmd and its files to an ordinary user, since PostgreSQL refuses root.
func leaveRoot(cmd *exec.Cmd, files ...string) error {
	const nobody = 65534
	if os.Geteuid() != 0 {
		return nil
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	for _, file := range files {
		if err := os.Chown(file, nobody, nobody); err != nil {
			return err
		}
	}
	return nil
}
