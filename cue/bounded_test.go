package cue

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOnlyLightCUEStaysInThisProcess(t *testing.T) {
	lib := &library{Packages: map[string]*source{}}
	for dir, src := range map[string]string{"lib": benchLib, "lib/loop": "package loop\nx: [for i in [1] {i}]", "lib/string": "package string"} {
		lib.Packages[dir] = &source{Dir: dir, Files: []sourceFile{{dir + "/l.cue", []byte(src)}}}
	}
	for src, want := range map[string]bool{
		"import \"m.example/lib\"\njobs: a: (lib.#Named & {name: \"a\"}).job": true,
		`s: {n: int & >0, tags: *[] | [...string], [=~"^x"]: bool}`:           true,
		`_on: true, if _on {a: "\(_on)"}`:                                     true,

		"import \"m.example/lib/loop\"\na: loop.x":      false,
		"import \"m.example/lib/string\"\na: string":    false,
		"import \"list\"\na: list.Range":                false,
		"@experiment(try)\na: 1":                        false,
		`a: [for x in [1] {x}]`:                         false,
		`a: "x" * 9`:                                    false,
		`a: and([1])`:                                   false,
		`a: {b: 1} | {c: 1}`:                            false,
		`a: [string]: {b: 1, c: 1}`:                     false,
		`a: [...[1, 2] & [...[1, 2]]]`:                  false,
		`X=a: 1`:                                        false,
		`int: [1, 2], a: [int, int]`:                    false,
		"a: 1, b: [" + strings.Repeat("a, ", 11) + "]":  false,
		"a: " + strings.Repeat("(>1 | <9) & ", 9) + "_": false,
		"a: [" + strings.Repeat("1, ", 500) + "]":       false,
		`a: "` + strings.Repeat("x", 20_000) + `"`:      false,
	} {
		s := &source{Dir: "jobs/a", Files: []sourceFile{{"jobs/a/job.cue", []byte(src)}}}
		files, problems := s.parse()
		if got := (&scale{lib, map[string]weight{}}).weigh(s, files).light(); got != want || problems != nil {
			t.Errorf("%.60q: light is %v (%v)", src, got, problems)
		}
	}
}

func TestTheChildGivesTheSameJobs(t *testing.T) {
	for _, shape := range []string{"template", "schema"} {
		fsys := repo(append(benchFiles(shape, 3*batch), "jobs/bad/job.cue", "jobs: bad: run: [1 & 2]")...)
		t.Setenv("CUE_DEBUG", "")
		here := mustLoad(t, fsys)
		t.Setenv("CUE_DEBUG", "nonsense") // It keeps everything from this process.
		if diff := cmp.Diff(here.Jobs, mustLoad(t, fsys).Jobs); diff != "" || len(here.Jobs) != 3*batch+1 {
			t.Error(shape, len(here.Jobs), diff)
		}
	}
}

// Whatever is let into this process must end without harming it.
func FuzzLightCUE(f *testing.F) {
	for _, seed := range []string{
		`a: b, b: a`, `a: b: a`, `a: {b: a & {c: b}}`, `a: b + 1, b: a - 1`, `#A: {x?: #A}, jobs: a: answer: schema: #A`, `a: {a, b: [a]}`,
		`if a.b {a: b: true}, a: {}`, `f: {i: _, o: [i, i]}, g: {I: _, o: (f & {i: (f & {i: I}).o}).o}, h: (g & {I: h}).o`, `"\(a)": 1, a: "a"`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, src string) {
		s := &source{Dir: "jobs/a", Files: []sourceFile{{"jobs/a/job.cue", []byte(src)}}}
		out, err := new(worker).outcomes(t.Context(), []*source{s}, func() (*library, error) { return &library{}, nil })
		if err != nil || out[0].Root == nil && len(out[0].Problems) == 0 {
			t.Fatalf("neither a value nor a problem: %v", err)
		}
		link([]*directory{newDirectory(s, out[0], &Policy{})}).config(nil)
	})
}
