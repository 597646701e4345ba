package cue

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const benchLib = `package lib
#Job: {
	_name: string
	run: ["sh", "job.sh", "--name=\(_name)"]
	schedule: *"0 9 * * *" | string
	timeout: *"5m" | string
	needs?: [...string]
	outputs: "out.txt": {}
}
#Named: {name: string, job: #Job & {_name: name}}
`

// benchFiles returns pairs of path and text for n jobs.
func benchFiles(shape string, n int) []string {
	const imports = "package jobs\nimport \"sluice.local/config/lib\"\n"
	files := []string{"lib/lib.cue", benchLib}
	if shape == "generated" {
		return append(files, "jobs/all/job.cue", imports+fmt.Sprintf(
			"import \"list\"\nfor i in list.Range(0, %d, 1) {jobs: \"j\\(i)\": (lib.#Named & {name: \"j\\(i)\"}).job}", n))
	}
	for i := range n {
		src := "package jobs\njobs: NAME: {run: [\"sh\", \"job.sh\"], schedule: \"0 9 * * *\", outputs: \"out.txt\": {}}\n"
		switch {
		case shape == "template":
			src = imports + "jobs: NAME: (lib.#Named & {name: \"NAME\"}).job\n"
		case shape == "looping": // too heavy to evaluate without the child
			src = imports + "for n in [\"NAME\"] {jobs: (n): (lib.#Named & {name: n}).job}\n"
		case shape == "schema":
			src += "jobs: NAME: outputs: \"out.txt\": schema: {n: int & >0, tags: [...string]}\n"
		case shape == "chain" && i > 0:
			src = fmt.Sprintf("package jobs\njobs: NAME: {run: [\"true\"], needs: [\"j%d\"]}\n", i-1)
		}
		name := fmt.Sprint("j", i)
		files = append(files, "jobs/"+name+"/job.cue", strings.ReplaceAll(src, "NAME", name))
	}
	return files
}

func BenchmarkLoad(b *testing.B) {
	for _, shape := range []string{"plain", "chain", "template", "looping", "generated", "schema"} {
		for _, n := range []int{10, 1000, 10_000} {
			b.Run(fmt.Sprint(shape, "/", n), func(b *testing.B) {
				fsys := os.DirFS(writeRepo(b, repo(benchFiles(shape, n)...)))
				for b.Loop() {
					if c := loadSound(b, fsys); len(c.Jobs) != n {
						b.Fatalf("got %d jobs", len(c.Jobs))
					}
				}
			})
		}
	}
}
