package main

import (
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

var _ = register(map[string]command{"blames": blames})

// blames CAUSE checks that stderr names the commit in $WORK/bad, for that cause.
func blames(ts *testscript.TestScript, _ bool, args []string) {
	commit := ts.ReadFile(filepath.Join(ts.Getenv("WORK"), "bad"))
	if said := ts.ReadFile("stderr"); !strings.Contains(said, "at commit "+commit+":") || !strings.Contains(said, args[0]) {
		ts.Fatalf("want %q at %s", args[0], commit)
	}
}
