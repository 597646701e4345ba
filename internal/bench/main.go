//go:build unix

// Bench times Sluice's commands as whole processes, beside go-task on the same
// graph of jobs. docs/performance.md gives the method and the results.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// A bench is the settings of one series of measurements.
type bench struct {
	dir, sluice string
	runs        int
	commands    []string
}

func main() {
	sandbox.Main()
	cue.Main()
	log.SetFlags(0)
	if len(os.Args) > 3 && os.Args[1] == stopwatchArg {
		stopwatch(os.Args[2], os.Args[3:])
		return
	}
	sizes := flag.String("sizes", "10,100,1000", "numbers of jobs")
	shapeNames := flag.String("shapes", "dirs", "shapes of repository: dirs, template, chain, mixed")
	parts := flag.String("parts", "commands,sandbox", "what to measure: commands, sandbox, age")
	commands := flag.String("commands", "", "measure only these rows of the part commands")
	runs := flag.Int("runs", 5, "runs of each, of which the median counts")
	ledger := flag.Int("ledger", 100_000, "past runs, for the part age")
	history := flag.Int("history", 1024, "MiB of history on the default branch, for the part age")
	variables := flag.Int("variables", 40, "size of the environment that every process gets, which go-task copies for each task")
	keep := flag.Bool("keep", false, "keep the generated repositories")
	binary := flag.String("sluice", "", "time this binary, instead of building one")
	flag.Parse()

	dir := must(os.MkdirTemp("", "sluice-bench-"))
	if *keep {
		fmt.Println("Repositories are kept in", dir)
	} else {
		defer os.RemoveAll(dir)
	}
	b := &bench{dir: dir, sluice: cmp.Or(*binary, filepath.Join(dir, "sluice")), runs: *runs, commands: strings.FieldsFunc(*commands, func(r rune) bool { return r == ',' })}
	for i := range *variables {
		environment = append(environment, fmt.Sprintf("SOME_VARIABLE_%d=/some/value/of/a/usual/length", i))
	}
	if *binary == "" {
		build := exec.Command("go", "build", "-o", b.sluice, "github.com/sluice-ci/sluice/cmd/sluice")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		check(build.Run())
	}

	wanted := func(part string) bool { return slices.Contains(strings.Split(*parts, ","), part) }
	if wanted("commands") {
		if _, err := exec.LookPath("task"); err != nil {
			log.Panic("go-task, the peer, is not on PATH as task")
		}
		header("Shape", "Jobs", "Command", "Sluice", "Peak", "Peer", "Peer's time", "Ratio", "Requests (API)")
		for shape := range strings.SplitSeq(*shapeNames, ",") {
			for size := range strings.SplitSeq(*sizes, ",") {
				b.timeCommands(shape, must(strconv.Atoi(size)))
			}
		}
	}
	if wanted("sandbox") {
		b.timeSandbox()
	}
	if wanted("age") {
		b.timeAge(*ledger, *history)
	}
}

func header(columns ...string) {
	fmt.Println()
	row(columns...)
	fmt.Println("|" + strings.Repeat("---|", len(columns)))
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

// check ends the benchmark: no figure is worth printing after a failure.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
