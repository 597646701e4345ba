package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/sluice-ci/sluice/"

type imports struct{ direct, all []string }

// importGraph lists what each package imports, tests aside, without the module's prefix.
func importGraph(t *testing.T) map[string]imports {
	t.Helper()
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}}|{{join .Imports " "}}|{{join .Deps " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	graph := map[string]imports{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
		parts := strings.Split(line, "|")
		graph[parts[0]] = imports{strings.Fields(parts[1]), strings.Fields(parts[2])}
	}
	if !slices.Contains(graph["./cmd/sluice"].direct, "./policy/sign") || !slices.Contains(graph["./runner"].all, "./policy") {
		t.Fatal("the graph lacks edges that must be there")
	}
	return graph
}

func under(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
}

func TestImports(t *testing.T) {
	graph := importGraph(t)
	// What the binary does not link serves only the tests and the benchmark.
	for pkg := range graph {
		if pkg != "./cmd/sluice" && !slices.Contains(graph["./cmd/sluice"].all, pkg) {
			delete(graph, pkg)
		}
	}
	order := []string{"./cmd", "./runner", "./receipts", "./policy", "./cue"}
	layer := func(pkg string) int {
		return slices.IndexFunc(order, func(root string) bool { return under(pkg, root) })
	}

	for pkg, deps := range graph {
		for _, dep := range deps.all {
			if layer(pkg) > 0 && under(dep, "./policy/sign", "./internal/loopforge", "./internal/git/server", "./internal/demo", "./runner/sandbox/plain") {
				t.Errorf("%s reaches %s: a run must not be able to sign a grant, merge, or run a job unconfined", pkg, dep)
			}
			if layer(dep) >= 0 && layer(dep) < layer(pkg) {
				t.Errorf("%s reaches %s, against the order %v", pkg, dep, order)
			}
			if pkg == "./policy" && under(dep, "./internal/git", "./internal/forge") {
				t.Errorf("the gate reaches %s, and must decide without I/O", dep)
			}
		}
		for _, dep := range deps.direct {
			if under(dep, "github.com/go-git") && !under(pkg, "./internal/git") {
				t.Errorf("%s imports %s, which only internal/git may", pkg, dep)
			}
			if under(dep, "./policy/sign", "./runner/sandbox/plain") && pkg != "./cmd/sluice" {
				t.Errorf("%s imports %s, which only the commands may", pkg, dep)
			}
			if under(dep, "./internal/loopforge") && pkg != "./internal/demo" {
				t.Errorf("%s imports the loopback forge, which only the demo may", pkg)
			}
		}
	}
}
