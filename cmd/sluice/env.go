package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// An env is all that a command takes from the process, so that the demo can
// play several people through the real commands.
type env struct {
	dir            string
	getenv         func(string) string
	stdin          io.Reader
	stdout, stderr io.Writer
	// lines buffers stdin from one question to the next.
	lines *bufio.Reader
	// interrupted is closed on a signal, which would not end a read of stdin.
	interrupted <-chan struct{}
	// sandbox starts one, and returns how to end it.
	sandbox func(sandbox.Options) (runner.Executor, func(), error)
}

func systemEnv() *env {
	return &env{dir: ".", getenv: os.Getenv, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, sandbox: startSandbox}
}

func startSandbox(o sandbox.Options) (runner.Executor, func(), error) {
	box, err := sandbox.Start(o)
	if err != nil {
		return nil, nil, err
	}
	return box, box.Close, nil
}

// executor returns what a run or a trial starts its sandbox with, and what ends it.
func (e *env) executor(root string) (start func(*cue.Policy) (runner.Executor, error), stop func()) {
	end := func() {}
	start = func(p *cue.Policy) (runner.Executor, error) {
		hidden := []string{root}
		for _, name := range []string{"HOME", "GITHUB_WORKSPACE", "RUNNER_WORKSPACE", "RUNNER_TEMP"} {
			if dir := e.getenv(name); dir != "" {
				hidden = append(hidden, dir)
			}
		}
		exec, closeSandbox, err := e.sandbox(sandbox.Options{Path: e.getenv("PATH"), ToolPaths: p.ToolPaths, Hidden: hidden})
		if err == nil {
			end = closeSandbox
		}
		return exec, err
	}
	return start, func() { end() }
}

func (e *env) colour(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && e.getenv("NO_COLOR") == "" && e.getenv("TERM") != "dumb"
}

func (e *env) print(sections ...render.Section) { e.printDoc(render.Doc{Sections: sections}) }

func (e *env) printDoc(doc render.Doc) {
	if f, ok := e.stdout.(*os.File); ok {
		doc.Width, _, _ = term.GetSize(int(f.Fd())) // A pipe or a file has none.
	}
	fmt.Fprint(e.stdout, doc.Terminal(e.colour(e.stdout)))
}

func printJSON[T any](e *env, v T) error {
	data, err := render.JSON(v)
	if err == nil {
		_, err = e.stdout.Write(data)
	}
	return err
}

// typed waits for read, but no longer than until the person interrupts.
func (e *env) typed(read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-e.interrupted:
		return nil, context.Canceled
	}
}

// ask returns the line that answers question, in lower case.
func (e *env) ask(question string) string {
	fmt.Fprint(e.stderr, question+" ")
	if e.lines == nil {
		e.lines = bufio.NewReader(e.stdin)
	}
	line, err := e.typed(func() ([]byte, error) { return e.lines.ReadBytes('\n') })
	if err != nil {
		fmt.Fprintln(e.stderr)
	}
	return strings.ToLower(strings.TrimSpace(string(line)))
}

// confirm asks before something is written.
func (e *env) confirm(question string) error {
	if answer := e.ask(question + " [y/N]"); answer == "y" || answer == "yes" {
		return nil
	}
	return errors.New("not confirmed, so nothing was written\nhint: answer y, or pass --yes")
}

// passphrase asks on the terminal, without echo.
func (e *env) passphrase(prompt string) ([]byte, error) {
	f, ok := e.stdin.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return nil, errors.New("the key has a passphrase, and there is no terminal to ask on\nhint: add the key to ssh-agent, or for a cosign key set COSIGN_PASSWORD")
	}
	echoing, err := term.GetState(int(f.Fd()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = term.Restore(int(f.Fd()), echoing) }() // An interrupted read does not.
	fmt.Fprint(e.stderr, prompt)
	defer fmt.Fprintln(e.stderr)
	return e.typed(func() ([]byte, error) { return term.ReadPassword(int(f.Fd())) })
}

// appendSummary adds Markdown to the Actions job summary, where there is one.
func (e *env) appendSummary(markdown func() string) error {
	path := e.getenv("GITHUB_STEP_SUMMARY")
	if path == "" {
		return nil
	}
	f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = io.WriteString(f, markdown())
	return errors.Join(err, f.Close())
}
