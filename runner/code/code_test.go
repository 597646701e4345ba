package code

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sluice-ci/sluice/cue"
)

func TestMain(m *testing.M) {
	cue.Main()
	os.Exit(m.Run())
}

const (
	manifestPath = "jobs/send/job.cue"
	policyPath   = "policy/effects.cue"
)

func repo() fstest.MapFS {
	return fstest.MapFS{
		policyPath:          {Data: []byte(`package policy` + "\n" + `effects: mail: {kind: "sends_email", hosts: ["smtp.example.com:587"]}`)},
		manifestPath:        {Data: []byte(`package jobs` + "\n" + `jobs: send: {run: ["sh", "send.sh"], effects: ["mail"], sources: ["lib/*.sh"]}`)},
		"jobs/send/send.sh": {Data: []byte("echo hello\n"), Mode: 0o755},
		"lib/shared.sh":     {Data: []byte("true\n")},
		"lib/unused.py":     {},
	}
}

func load(t *testing.T, fsys fs.FS) *Set {
	t.Helper()
	set, err := Load(t.Context(), fsys)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func edit(path, old, new string) func(fstest.MapFS) {
	return func(r fstest.MapFS) { r[path].Data = []byte(strings.Replace(string(r[path].Data), old, new, 1)) }
}

func field(source string) func(fstest.MapFS) { return edit(manifestPath, "{run:", "{"+source+", run:") }

func add(path string) func(fstest.MapFS) { return func(r fstest.MapFS) { r[path] = &fstest.MapFile{} } }

// Grants that users hold name this digest, so it must never change.
func TestVector(t *testing.T) {
	set := load(t, repo())
	files, err := set.hashFiles(set.Job("send"))
	if err != nil {
		t.Fatal(err)
	}
	form, err := canonical(set.Job("send"), files)
	if err != nil {
		t.Fatal(err)
	}
	doc, err := os.ReadFile("../../docs/formats.md")
	if err != nil || !strings.Contains(string(doc), string(form)+"\n") || !strings.Contains(string(doc), set.Digest("send")) {
		t.Fatalf("docs/formats.md has another vector (%v) than\n%s\n%s", err, form, set.Digest("send"))
	}
}

func TestDigestChanges(t *testing.T) {
	seen := map[string]string{load(t, repo()).Digest("send"): "the original"}
	changes := map[string]func(fstest.MapFS){
		"a byte":             edit("jobs/send/send.sh", "hello", "hullo"),
		"line endings":       edit("jobs/send/send.sh", "\n", "\r\n"),
		"a source":           edit("lib/shared.sh", "true", "false"),
		"the executable bit": func(r fstest.MapFS) { r["jobs/send/send.sh"].Mode = 0o644 },
		"an empty file":      add("jobs/send/deep/.hidden"),
		"a new source":       add("lib/more.sh"),
		"a name":             func(r fstest.MapFS) { r["lib/moved.sh"] = r["lib/shared.sh"]; delete(r, "lib/shared.sh") },
		"arguments":          edit(manifestPath, `"sh", "send.sh"`, `"sh send.sh"`),
		"a host":             edit(policyPath, "587", "25"),
		"a secret":           edit(policyPath, "{kind", `{secrets: ["PASSWORD"], kind`),
		"a cap":              edit(policyPath, "{kind", `{maxPerDay: 21, kind`),
		"idempotence":        edit(policyPath, "{kind", `{idempotent: true, kind`),
		"internal":           edit(policyPath, "{kind", `{internal: true, kind`),
	}
	for _, source := range []string{
		`schedule: "0 9 * * 1"`, `schedule: "0 9 * * 1", timezone: "Asia/Tokyo"`, `schedule: "0 9 * * 1", lateness: "1h"`, `fresh: "1d"`,
		`autonomy: "manual"`, `approval: "each-run"`, `inputs: a: ""`, `inputs: a: null`, `inputs: a: 9007199254740993`, `inputs: a: 9007199254740992`,
		`env: A: ""`, `outputs: a: {}`, `outputs: a: private: true`, `outputs: a: optional: true`, `outputs: a: schema: n: int`, `outputs: a: schema: n: >0`,
		`checks: [{run: ["true"]}]`, `timeout: "9m"`, `retries: 0`, `blockAfter: 4`, `pauseWhenIdle: "2d"`, `answer: schema: string`, `proposes: paths: ["docs/**"]`,
	} {
		changes[source] = field(source)
	}
	for name, change := range changes {
		r := repo()
		change(r)
		set := load(t, r)
		if len(set.Problems) > 0 {
			t.Errorf("%s: %v", name, set.Problems)
		} else if twin, same := seen[set.Digest("send")]; same {
			t.Errorf("%s has the digest of %s", name, twin)
		}
		seen[set.Digest("send")] = name
	}
}

func TestDigestStays(t *testing.T) {
	want := load(t, repo()).Digest("send")
	for name, change := range map[string]func(fstest.MapFS){
		"a comment":       edit(manifestPath, "\n", "\n// A comment.\n"),
		"CRLF and a BOM":  edit(manifestPath, "package jobs\n", "\ufeffpackage jobs\r\n"),
		"field order":     edit(manifestPath, `run: ["sh", "send.sh"], effects: ["mail"]`, `effects: ["mail"], run: ["sh", "send.sh"]`),
		"words":           field(`description: "Send", owner: "ops"`),
		"stated defaults": field(`timeout: "600s", retries: 1, autonomy: "autonomous", inputs: {}, env: {}, needs: []`),
		"another job":     edit(manifestPath, "\n", "\njobs: other: run: [\"true\"]\n"),
		"another file":    add("lib/other.py"),
		"a budget":        edit(policyPath, "{kind", `{budget: 5, kind`),
	} {
		r := repo()
		change(r)
		if got := load(t, r).Digest("send"); got != want {
			t.Errorf("%s changed the digest", name)
		}
	}
}

func TestAJobSeesWhatWasDigested(t *testing.T) {
	set := load(t, repo())
	files, err := set.Files(set.Job("send"))
	if got := slices.Sorted(maps.Keys(files)); err != nil || !slices.Equal(got, []string{"jobs/send/send.sh", "lib/shared.sh"}) || !files["jobs/send/send.sh"].Executable {
		t.Fatalf("%v, %v", got, err)
	}
}

func TestFilesThatMakeAJobInvalid(t *testing.T) {
	for want, change := range map[string]func(fstest.MapFS){
		"symbolic link": func(r fstest.MapFS) {
			r["lib/link.sh"] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("shared.sh")}
		},
		"matches no file": edit(manifestPath, "lib/*.sh", "Lib/*.sh"),
		"more than":       func(r fstest.MapFS) { r["jobs/send/big"] = &fstest.MapFile{Data: make([]byte, maxBytes+1)} },
	} {
		r := repo()
		change(r)
		set := load(t, r)
		if problems := set.Job("send").Problems; set.Digest("send") != "" || !strings.Contains(problems.Error(), want) || !strings.HasPrefix(problems.Error(), manifestPath+":2") {
			t.Errorf("%s: %v", want, problems)
		}
	}
}

func TestLoadForReadsOnlyWhatItMustAndDigestsAlike(t *testing.T) {
	r := repo()
	for dir, jobs := range map[string]string{
		"last":  `jobs: last: {run: ["true"], needs: ["send"]}`,
		"team":  `jobs: hidden: run: ["true"]`,
		"after": `jobs: after: {run: ["true"], needs: ["hidden"]}`,
		"asks":  `jobs: asks: {run: ["true"], answer: schema: string}`,
		"uses":  `jobs: uses: {run: ["true"], needs: ["asks"]}`,
	} {
		r["jobs/"+dir+"/job.cue"] = &fstest.MapFile{Data: []byte("package jobs\n" + jobs)}
	}
	all := load(t, r)
	for job, want := range map[string]int{"send": 1, "last": 2, "hidden": 6, "after": 6, "uses": 6, "typo": 6} {
		set, err := LoadFor(t.Context(), r, job)
		if err != nil || len(set.Jobs) != want || len(set.Problems) > 0 || set.Digest(job) != all.Digest(job) {
			t.Errorf("%s: %v, jobs %v, %v", job, err, set.Names(), set.Problems)
		}
	}
}
