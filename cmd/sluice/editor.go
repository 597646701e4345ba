package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
)

// edit lets the person change data in their editor.
func (e *env) edit(ctx context.Context, name string, data []byte) ([]byte, error) {
	editor := cmp.Or(e.getenv("VISUAL"), e.getenv("EDITOR"))
	if editor == "" {
		return nil, errors.New("neither VISUAL nor EDITOR is set\nhint: set one to your editor's command")
	}
	dir, err := os.MkdirTemp("", "sluice-draft-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, path.Base(name))
	if err := os.WriteFile(file, data, 0o600); err != nil {
		return nil, err
	}
	// As with git, the editor is a shell command, and the file is only ever its argument.
	cmd := exec.CommandContext(ctx, "sh", "-c", editor+` "$1"`, "sh", file)
	if runtime.GOOS == "windows" {
		cmd = exec.CommandContext(ctx, editor, file)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = e.stdin, e.stdout, e.stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("the editor failed, so nothing was signed: %w", err)
	}
	return os.ReadFile(file)
}
