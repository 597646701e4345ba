package cue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestMain(m *testing.M) {
	Main()
	os.Exit(m.Run())
}

const catalogue = `package policy
effects: mail: {kind: "sends_email", hosts: ["SMTP.example.com:587"], secrets: ["SMTP_PASSWORD"]}
effects: web: {kind: "external_api", hosts: ["*:443"], reversible: true, outbound: false}
`

// repo makes a config repo of the catalogue, the module files and pairs of path and text.
func repo(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{"policy/effects.cue": {Data: []byte(catalogue)}}
	for path, data := range ModuleFiles() {
		fsys[path] = &fstest.MapFile{Data: data}
	}
	for pair := range slices.Chunk(pairs, 2) {
		fsys[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	return fsys
}

func mustLoad(t testing.TB, fsys fs.FS) *Config {
	t.Helper()
	c, err := Load(t.Context(), fsys)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func loadSound(t testing.TB, fsys fs.FS) *Config {
	t.Helper()
	c := mustLoad(t, fsys)
	if len(c.Problems) > 0 {
		t.Fatal(c.Problems)
	}
	return c
}

func mustSay(t *testing.T, err error, wants ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", wants)
	}
	for _, want := range wants {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("want %q in:\n%v", want, err)
		}
	}
}

func invalid(c *Config) string {
	return strings.Join(slices.DeleteFunc(c.Names(), func(name string) bool { return len(c.Job(name).Problems) == 0 }), " ")
}

func TestEveryFieldArrives(t *testing.T) {
	const jobs = `package jobs
jobs: write: {
	run: ["sh", "write.sh"], description: "d", owner: "o"
	schedule: "0 9 * * 1", timezone: "Europe/Berlin", catchUp: "all", lateness: "1h", fresh: "1d12h"
	autonomy: "supervised", timeout: "30s", retries: 0, blockAfter: 5, pauseWhenIdle: true
	inputs: {z: [1, 2.5, null], a: {y: true, x: "é"}}
	env: A: "b"
	sources: ["./lib/*.sh"], reads: ["docs/**"], proposes: paths: ["docs/**"]
	outputs: {"mail.txt": {private: true}, "n/count": {optional: true}}
	checks: [{run: ["true"]}, {exists: "mail.txt"}, {notIncreased: "n/count"}]
}
jobs: send: {run: ["true"], needs: ["write/mail.txt", "write/answer"], effects: ["mail"], approval: "content"}
jobs: think: {run: ["true"], judges: "write", effects: ["web"]}
jobs: nag: {trigger: {signal: {lines: "TODO.md", section: "Now", match: "^- "}, above: 2, priority: 45.5}, ask: "Well?"}
`
	// As plain data, through the evaluator, and through the child.
	for _, src := range []string{jobs, jobs + "_helper: 1 + 1\n", jobs + "_helper: 2 * 2\n"} {
		c := loadSound(t, repo("jobs/a/job.cue", src))
		mail := &Effect{Name: "mail", Kind: SendsEmail, Hosts: []string{"smtp.example.com:587"}, Secrets: []string{"SMTP_PASSWORD"}, Outbound: true, MaxPerDay: 20}
		web := &Effect{Name: "web", Kind: "external_api", Hosts: []string{"*:443"}, Reversible: true}
		usual := func(line int, j Job) *Job {
			j.Dir, j.Pos = "jobs/a", Position{"jobs/a/job.cue", line, 7}
			j.Timezone, j.Autonomy, j.Timeout, j.Retries, j.Inputs = "UTC", Autonomous, 10*time.Minute, 1, json.RawMessage("{}")
			return &j
		}
		want := []*Job{
			usual(14, Job{Name: "nag", Approval: Session, Ask: "Well?",
				Trigger: &Trigger{Signal: Signal{Lines: "TODO.md", Section: "Now", Match: "^- "}, Above: 2, Priority: 45.5}}),
			{
				Name: "write", Dir: "jobs/a", Pos: Position{"jobs/a/job.cue", 2, 7}, Description: "d", Owner: "o", Run: []string{"sh", "write.sh"},
				Schedule: "0 9 * * 1", Timezone: "Europe/Berlin", CatchUpAll: true, Lateness: time.Hour, Fresh: 36 * time.Hour,
				Autonomy: Supervised, Approval: Session, Timeout: 30 * time.Second, BlockAfter: 5, PauseWhenIdle: 7 * day,
				Inputs: json.RawMessage(`{"a":{"x":"é","y":true},"z":[1,2.5,null]}`), Env: map[string]string{"A": "b"},
				Sources: []string{"lib/*.sh"}, Reads: []string{"docs/**"}, Proposes: []string{"docs/**"},
				Outputs: map[string]Output{"mail.txt": {Private: true}, "n/count": {Optional: true}},
				Checks:  []Check{{Run: []string{"true"}}, {Exists: "mail.txt"}, {NotIncreased: "n/count"}},
			},
			usual(13, Job{Name: "think", Run: []string{"true"}, Approval: Session, Judges: "write", After: []string{"write"},
				Effects: []*Effect{web}, Outputs: map[string]Output{"answer": {}}}),
			usual(12, Job{Name: "send", Run: []string{"true"}, Approval: Content, StatesApproval: true, After: []string{"think", "write"}, BlockAfter: 3,
				Needs: []Need{{"write", "answer"}, {"write", "mail.txt"}}, Effects: []*Effect{mail}}),
		}
		if diff := cmp.Diff(want, c.Jobs); diff != "" {
			t.Error(diff)
		}
	}
}

func TestTemplatesKeepTheirOwnDefaults(t *testing.T) {
	fsys := repo(
		"lib/t/t.cue", `package t
import ("strings", "github.com/sluice-ci/sluice/schema", "sluice.local/config/lib:base")
#Job: schema.#Job & {_word: string, run: [base.echo, strings.ToUpper(_word)], timeout: *"5m" | string}
Make: {word: string, out: #Job & {_word: word}}`,
		"lib/base.cue", "package base\necho: \"echo\"",
		"jobs/a/job.cue", `package jobs
import "sluice.local/config/lib/t"
for w in ["x", "y"] {jobs: "say-\(w)": (t.Make & {word: w}).out}
jobs: "say-y": timeout: "1h"`)
	for range 2 {
		c := loadSound(t, fsys)
		if x, y := c.Job("say-x"), c.Job("say-y"); x.Timeout != 5*time.Minute || y.Timeout != time.Hour || !slices.Equal(y.Run, []string{"echo", "Y"}) {
			t.Errorf("got %+v and %+v", x, y)
		}
		delete(fsys, moduleFile)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const src = "package jobs\n// é\njobs: a: {\n\trun: [\"sh\", \"-c\", \"\"\"\n\t\tone\n\t\ttwo é\n\t\t\"\"\"]\n}\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(src)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := loadSound(t, repo("jobs/a/job.cue", src)).Jobs
	for _, variant := range []string{"\ufeff" + src, strings.ReplaceAll(src, "\n", "\r\n"), string(wide), strings.TrimSpace(src)} {
		if diff := cmp.Diff(want, loadSound(t, repo("jobs/a/job.cue", variant, "jobs/a/._job.cue", "\x00", "jobs/README.md", "x")).Jobs); diff != "" {
			t.Errorf("%q: %s", variant, diff)
		}
	}
	for _, variant := range []string{string(wide[2:]), strings.ReplaceAll(src, "é", "\xe9")} {
		mustSay(t, mustLoad(t, repo("jobs/a/job.cue", variant)).Problems, "save it as UTF-8")
	}
}

const okJob = `jobs: ok: run: ["true"]`

func TestOneBrokenDirectoryLeavesTheOthers(t *testing.T) {
	const job = `jobs: bad: run: ["true"]`
	link := func(path string, mode fs.FileMode) fstest.MapFS {
		fsys := repo()
		fsys[path] = &fstest.MapFile{Data: []byte("../ok/job.cue"), Mode: mode}
		return fsys
	}
	importing := func(path string, pairs ...string) fstest.MapFS {
		return repo(append(pairs, "jobs/d/job.cue", "import x \""+path+"\"\njobs: bad: x.job")...)
	}
	for _, tc := range []struct {
		fsys          fstest.MapFS
		invalid, want string
	}{
		{repo("jobs/d/job.cue", "jobs: bad: {run: [\"x\"]\n"), "bad", "jobs/d/job.cue:1"},
		{repo("jobs/d/job.cue", "}{"), "d", "correct the syntax"},
		{repo("jobs/d/job.cue", "package jobs\n\njobs: send-digest: run: [\"x\"]"), "d", `write "send-digest"`},
		{repo("jobs/d/job.cue", "jobs: bad: {\n\toutputs: {mail.txt: {}}\n}"), "bad", `write "mail.txt"`},
		{repo("jobs/d/job.cue", `jobs: bad: {run: ["host.name: x" 1]}`), "bad", "correct the syntax"},
		{repo("jobs/d/job.cue", ""), "d", "jobs is missing"},
		{repo("jobs/d/job.cue", `job: bad: run: ["x"]`), "d", `did you mean "jobs"`},
		{repo("jobs/d/job.cue", job+"\nquorum: 1"), "bad", "quorum: unknown field"},
		{repo("jobs/d/job.cue", job+"\n_x: 1 & 2"), "bad", "conflicting values"},
		{repo("jobs/d/job.cue", job+"\n_n: int\nif _n > 1 {jobs: more: run: [\"x\"]}"), "bad", "jobs/d/job.cue"},
		{repo("jobs/d/job.cue", job+"\n_n: int\njobs: bad: {if _n > 1 {autonomy: \"manual\"}}"), "bad", "jobs/d/job.cue"},
		{repo("jobs/d/job.cue", job+"\njobs: sibling: run: 1"), "bad sibling", "jobs.sibling.run"},
		{repo("jobs/d/job.cue", `jobs: "Bad Name": run: ["x"]`), "d", "lower-case"},
		{repo("jobs/d/job.cue", `jobs: bad: run: [missing]`), "bad", `reference "missing" not found`},
		{repo("jobs/d/job.CUE", job), "d", "lower case"},
		{repo("jobs/d/job.cue.txt", job), "d", "does not end in .cue"},
		{repo("jobs/d/_job.cue", job), "d", "rename"},
		{repo("jobs/d/deep/job.cue", job), "d", "not read this deep"},
		{repo("jobs/d.cue", job), "d", "jobs/NAME/*.cue"},
		{repo("jobs/ok.cue", job), "ok-invalid-2", "jobs/NAME/*.cue"},
		{repo("jobs/d/a.cue", "package a\n"+job, "jobs/d/b.cue", "package b\n"), "bad", "one package name"},
		{repo("jobs/d/job.cue", "@extern(embed)\npackage jobs\n"+job), "bad", "@extern is not supported"},
		{repo("jobs/d/job.cue", "@if(prod)\npackage jobs\n"+job), "bad", "@if is not supported"},
		{repo("jobs/d/job.cue", job+" @tag(x)"), "bad", "@tag is not supported"},
		{repo("jobs/d/job.cue", job+strings.Repeat(" ", maxFileBytes)), "d", "over the limit"},
		{repo("jobs/d/job.cue", job+"\njobs: bad: inputs: "+strings.Repeat("a: ", 80)+"1"), "bad", "nested more than"},
		{repo("jobs/d/job.cue", "x: "+strings.Repeat("[", 200_000)), "d", "jobs/d/job.cue"},
		{link("jobs/d/job.cue", fs.ModeSymlink), "d", "symbolic link"},
		{link("jobs/d", fs.ModeSymlink), "d", "symbolic link"},
		{link("jobs/d", fs.ModeIrregular), "d", "submodule"},
		{importing("sluice.local/config/jobs/ok"), "bad", "outside lib/"},
		{importing("sluice.local/config/policy"), "bad", "outside lib/"},
		{importing("sluice.local/config/lib/../policy"), "bad", "jobs/d/job.cue:1"},
		{importing("x.example/p", "cue.mod/pkg/x.example/p/p.cue", "package p\njob: run: [\"x\"]"), "bad", "outside lib/"},
		{importing("sluice.local/config/lib/none"), "bad", "no directory"},
		{importing("nosuch"), "bad", "nosuch"},
		{importing("sluice.local/config/lib", "lib/x.cue", "package other"), "bad", "in package lib"},
		{importing("sluice.local/config/lib", "lib/x.cue", "package lib\njob: {"), "bad", "lib/x.cue:2"},
		{importing("sluice.local/config/lib", "lib/x.cue", "package lib\njob: nothing"), "bad", "lib/x.cue:2"},
		{importing("sluice.local/config/lib", "lib/x.cue", "package lib\nimport l \"sluice.local/config/lib\"\njob: l.job"), "bad", "import each other"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			tc.fsys["jobs/ok/job.cue"] = &fstest.MapFile{Data: []byte(okJob + "\njobs: waits: {run: jobs.ok.run, needs: [\"bad\"]}")}
			c := mustLoad(t, tc.fsys)
			mustSay(t, c.Problems, tc.want)
			if got := invalid(c); got != tc.invalid || c.Job("waits") == nil {
				t.Errorf("invalid: %q, want %q\n%v", got, tc.invalid, c.Problems)
			}
		})
	}
}

func TestRunawayEvaluationIsStopped(t *testing.T) {
	for want, bomb := range map[string]string{
		"longer than the limit": `_r: list.Range(0, 999, 1), _n: [for a in _r for b in _r for c in _r if a < 0 {a}]`,
		"MiB of memory":         `_s: strings.Repeat("x", 1000000), _n: strings.Join([for _ in list.Range(0, 9000, 1) {""}], _s)`,
	} {
		ctx := t.Context()
		if !strings.Contains(want, "memory") {
			ctx = context.WithValue(ctx, timeLimitKey{}, 500*time.Millisecond)
		}
		c, err := Load(ctx, repo(
			"jobs/a/job.cue", "jobs: before: run: [for x in [\"x\"] {x}]",
			"jobs/b/job.cue", "import (\"list\", \"strings\")\n_u: strings.ToUpper(\"\")\njobs: bomb: run: [\"x\"]\n"+bomb,
			"jobs/c/job.cue", "jobs: after: run: [for x in [\"x\"] {x}]"))
		if err != nil {
			t.Fatal(err)
		}
		mustSay(t, c.Problems, want)
		if invalid(c) != "bomb" || len(c.Jobs) != 3 {
			t.Errorf("invalid: %q of %v", invalid(c), c.Names())
		}
	}
}

func TestTooManyJobs(t *testing.T) {
	jobs := func(prefix string, n int) string {
		var b strings.Builder
		for i := range n {
			fmt.Fprintf(&b, "jobs: %s%d: {}\n", prefix, i)
		}
		return b.String()
	}
	c := mustLoad(t, repo("jobs/a/job.cue", jobs("a", maxJobs+1), "jobs/ok/job.cue", okJob))
	if mustSay(t, c.Problems, "more than the limit"); invalid(c) != "a" || len(c.Jobs) != 2 {
		t.Errorf("invalid: %q of %d", invalid(c), len(c.Jobs))
	}
	_, err := Load(t.Context(), repo("jobs/a/job.cue", jobs("a", maxJobs/2), "jobs/b/job.cue", jobs("b", maxJobs/2+1)))
	mustSay(t, err, "more than the limit")
}

func TestBrokenPolicyStopsEverything(t *testing.T) {
	_, err := Load(t.Context(), repo("policy/p.cue", "package policy\nqourum: 2", "jobs/a/job.cue", `jobs: a: {run: ["x"], effects: ["mial"]}`))
	if problems, _ := errors.AsType[Problems](err); len(problems) != 2 {
		t.Fatalf("got %v", err)
	}
	mustSay(t, err, "policy/p.cue:2:1: qourum: unknown field", `"quorum"`, `did you mean "mail"`)
}

func TestMissingDirectories(t *testing.T) {
	if _, err := Load(t.Context(), fstest.MapFS{"README.md": {}}); !errors.Is(err, ErrNoRepo) {
		t.Errorf("got %v", err)
	}
	_, err := Load(t.Context(), fstest.MapFS{"Jobs/a/job.cue": {}})
	mustSay(t, err, "lower case")
	c := loadSound(t, fstest.MapFS{"jobs/ok/job.cue": {Data: []byte(okJob)}, "jobs/gone/x.pyc": {}})
	want := &Policy{
		Quorum: 1, RunBudget: 330 * time.Minute, Tick: 6 * time.Hour, GraduateAfter: 10,
		Lifetimes:  Lifetimes{4 * time.Hour, 23 * time.Hour, 30 * day, 90 * day, 23 * time.Hour, 7 * day},
		Limits:     Limits{4 << 30, 1024, 16 << 20, 4 << 20},
		Initiative: Initiative{Schedule: "0 6 * * *", Timezone: "UTC", ActAbove: 70, AskAbove: 40, MaxOpenIssues: 3, MaxActs: 1, Cooldown: 7 * day},
	}
	if diff := cmp.Diff(want, c.Policy, cmpopts.EquateEmpty()); diff != "" || len(c.Jobs) != 1 {
		t.Error(diff, c.Names())
	}
}

// failing is a file system in which one path is listed but cannot be read.
type failing struct {
	files fs.FS
	path  string
}

func (f failing) Open(name string) (fs.File, error) {
	if name == f.path {
		return nil, fs.ErrNotExist
	}
	return f.files.Open(name)
}

func TestUnreadableIsNeverEmpty(t *testing.T) {
	fsys := repo("jobs/a/job.cue", "import \"sluice.local/config/lib\"\njobs: a: lib.job", "lib/l.cue", "package lib\njob: run: [\"x\"]")
	for _, path := range []string{".", "policy", "policy/effects.cue", "jobs", "jobs/a", "jobs/a/job.cue", "lib", "lib/l.cue", moduleFile} {
		if _, err := Load(t.Context(), failing{fsys, path}); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %v", path, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Load(ctx, fsys); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
