package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

func commandReference() string {
	var b strings.Builder
	b.WriteString("# Commands\n\nGenerated from the commands by `go test ./cmd/sluice -run TestCommandReference -update`.\n" +
		"[Jobs](jobs.md) has the exit codes and the variables. `sluice completion SHELL` prints shell completion.\n")
	for _, cmd := range newRootCmd(systemEnv()).Commands() {
		fmt.Fprintf(&b, "\n## sluice %s\n\n%s\n\n```text\nsluice %s\n", cmd.Name(), strings.TrimSpace(cmd.Short+". "+cmd.Long), cmd.Use)
		if cmd.HasAvailableFlags() {
			b.WriteString("\n" + cmd.Flags().FlagUsages())
		}
		if cmd.Example != "" {
			b.WriteString("\nExamples:\n" + cmd.Example + "\n")
		}
		b.WriteString("```\n")
	}
	return b.String()
}

func TestCommandReference(t *testing.T) {
	const path = "../../docs/commands.md"
	if *update {
		if err := os.WriteFile(path, []byte(commandReference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if have, err := os.ReadFile(path); err != nil || string(have) != commandReference() {
		t.Fatal("docs/commands.md is out of date; run this test with -update")
	}
}

var (
	shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")
	flagName   = regexp.MustCompile(` --[a-z-]+`)
	link       = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)

	_ = register(map[string]command{"follow": follow})
)

// follow PAGE runs the sh blocks of a page of the manual, as one shell script.
func follow(ts *testscript.TestScript, _ bool, args []string) {
	var script strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(ts.ReadFile(filepath.Join(ts.Getenv("SOURCE"), args[0])), -1) {
		script.WriteString(block[1])
	}
	ts.Check(ts.Exec("sh", "-ec", script.String()))
}

func readAll(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, pattern := range patterns {
		names, _ := filepath.Glob(pattern)
		for _, name := range names {
			data, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			files[name] = string(data)
		}
		if len(names) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
	}
	return files
}

func manual(t *testing.T) map[string]string {
	return readAll(t, "../../*.md", "../../docs/*.md", "../../examples/*/README.md")
}

// Some script must run each command that the manual shows, with all of its flags, and expect success.
func TestDocumentedCommandsAreRun(t *testing.T) {
	var ran []string
	scripts := readAll(t, "testdata/*/*.txtar")
	for _, script := range scripts {
		for line := range strings.Lines(script) {
			if args, ok := strings.CutPrefix(line, "ci "); ok {
				line = "exec sluice run --json " + args
			}
			if _, rest, ok := strings.Cut(line, "sluice "); ok && !strings.HasPrefix(line, "exits 2") && !strings.HasPrefix(line, "std") && line[0] != '#' {
				ran = append(ran, strings.TrimSpace(rest)+" ")
			}
		}
	}
	for page, content := range manual(t) {
		if strings.Contains(fmt.Sprint(scripts), "follow "+strings.TrimPrefix(page, "../../")) {
			continue
		}
		for _, block := range shellBlock.FindAllStringSubmatch(content, -1) {
			for line := range strings.Lines(block[1]) {
				shown, ok := strings.CutPrefix(line, "sluice ")
				covers := func(run string) bool {
					return strings.HasPrefix(run, strings.Fields(shown)[0]+" ") &&
						!slices.ContainsFunc(flagName.FindAllString(shown, -1), func(f string) bool { return !strings.Contains(run, f+" ") })
				}
				if ok && !slices.ContainsFunc(ran, covers) {
					t.Errorf("%s: no script runs: %s", page, line)
				}
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := manual(t)
	for page, content := range pages {
		for _, m := range link.FindAllStringSubmatch(content, -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			names := func(h []string) bool {
				return strings.NewReplacer(" ", "-", "`", "", ",", "", "?", "", ":", "", "'", "").Replace(strings.ToLower(h[1])) == m[2]
			}
			if _, err := os.Stat(target); err != nil || m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), names) {
				t.Errorf("%s: nothing is at %s", page, m[0])
			}
		}
	}
}
