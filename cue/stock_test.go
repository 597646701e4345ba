package cue

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sluice-ci/sluice/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite docs/fields.md")

func TestReferenceIsCurrent(t *testing.T) {
	const page = "../docs/fields.md"
	if *update {
		if err := os.WriteFile(page, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(page); err != nil || string(got) != reference() {
		t.Errorf("%s is stale (%v); run go test ./cue -run Reference -update", page, err)
	}
	if strings.Contains(reference(), "|  |\n") {
		t.Error("a field in schema.cue has no comment")
	}
}

func writeRepo(t testing.TB, files fstest.MapFS) string {
	t.Helper()
	dir := t.TempDir()
	for name, file := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, file.Data, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// The loader checks the schema in Go. Stock cue, given the schema itself, must
// come to the same verdict on each construct that the schema uses.
func TestStockCueAgrees(t *testing.T) {
	stock := testenv.Need(t, "cue")
	const signal = `trigger: signal: issues: "x", trigger: `
	for _, tc := range []struct {
		dir, fields string
		valid       bool
	}{
		{"jobs/a", `timeout: "1d12h", retries: 0, inputs: {a: [{b: null}]}, env: A_1: "", pauseWhenIdle: false, outputs: x: private: true`, true},
		{"jobs/a", signal + `{priority: 99.5, above: -1}, checks: [{exists: "x"}], answer: schema: "yes"`, true},
		{"jobs/a", `shedule: "@daily"`, false},
		{"jobs/a", `autonomy: "supervized"`, false},
		{"jobs/a", `timeout: "1w"`, false},
		{"jobs/a", `retries: 101`, false},
		{"jobs/a", `retries: 1.0`, false},
		{"jobs/a", `description: null`, false},
		{"jobs/a", `inputs: []`, false},
		{"jobs/a", `env: "1": "x"`, false},
		{"jobs/a", `env: A: 1`, false},
		{"jobs/a", `outputs: x: secret: true`, false},
		{"jobs/a", `checks: [{run: []}]`, false},
		{"jobs/a", `checks: [{exists: ""}]`, false},
		{"jobs/a", `pauseWhenIdle: "3d"`, false},
		{"jobs/a", signal + `above: 1`, false},
		{"jobs/a", signal + `priority: 100.5`, false},
		{"policy", `approvers: "Zoë B": id: 7, limits: {memory: "1GiB", log: 4096}, notify: ["a://b", {secret: "S"}], effects: e: kind: "publishes"`, true},
		{"policy", `quorom: 1`, false},
		{"policy", `approvers: ada: {}`, false},
		{"policy", `effects: E: kind: "publishes"`, false},
		{"policy", `limits: memory: 0`, false},
		{"policy", `limits: memory: "1TB"`, false},
		{"policy", `notify: [{url: "a://b"}]`, false},
	} {
		t.Run(tc.fields, func(t *testing.T) {
			t.Parallel()
			const imports = "package p\nimport \"" + schemaImport + "\"\n"
			data, binding := "package p\n"+tc.fields, imports+"schema.#Policy"
			if tc.dir != policyDir {
				data, binding = "package p\njobs: a: {run: [\"x\"], "+tc.fields+"}", imports+"jobs: schema.#Jobs"
			}
			files := repo(tc.dir+"/data.cue", data)
			delete(files, "policy/effects.cue")
			for range 2 { // Without the import, then with it.
				if c, err := Load(t.Context(), files); (err == nil && len(c.Problems) == 0) != tc.valid {
					t.Errorf("the loader disagrees: %v, %v", c, err)
				}
				files[tc.dir+"/schema.cue"] = &fstest.MapFile{Data: []byte(binding)}
			}
			if tc.dir == policyDir { // Unlike an embedding, this keeps the policy closed.
				files = repo("policy/effects.cue", imports+"p: schema.#Policy & {"+tc.fields+"}")
			}
			vet := exec.Command(stock, "vet", "-c", "./"+tc.dir)
			vet.Dir, vet.Env = writeRepo(t, files), []string{"CUE_REGISTRY=none", "HOME=" + t.TempDir()}
			if out, err := vet.CombinedOutput(); (err == nil) != tc.valid {
				t.Errorf("stock cue disagrees: %v\n%s", err, out)
			}
		})
	}
}

// Whatever is read as plain data must be what the evaluator makes of it.
func FuzzPlainData(f *testing.F) {
	for _, seed := range []string{
		"package jobs\njobs: a: {run: [\"sh\", #\"a\\b\"#], inputs: {n: 1, f: 0.25, z: null, \"_q\": true}}\njobs: a: env: A: \"\\u00e9\"",
		"jobs: a: description: \"\"\"\n\tx\n\t\"\"\" @note(x)", "a: 1, a: 2", "a: {b: 1}, a: {c: [{}]}", "a: 1.50, b: 0x10, c: 1K", "a?: 1", "X=a: 1", "_a: 1, #b: 2", "a: 'x'",
		`a: "e\u0301", "e\u0301": 1`, `"": 1, "0": 2, "#a": 3`, "__a: 1", "if: 1, for: 2, null: 3, true: 4", "@experiment(try)\na: 1", `jobs: a: answer: schema: {}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, src string) {
		s := &source{Dir: "jobs/a", Files: []sourceFile{{"jobs/a/job.cue", []byte(src)}}}
		plain, _ := s.settle()
		if plain == nil || plain.Root == nil {
			return
		}
		files, _ := s.parse()
		evaluated := (&evaluator{lib: &library{}}).evaluate(s, files)
		if diff := cmp.Diff(evaluated, plain, cmpopts.IgnoreUnexported(value{}), cmpopts.IgnoreTypes(Position{}), cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
		link([]*directory{newDirectory(s, plain, &Policy{})}).config(nil)
	})
}
