package cue

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ci/sluice/internal/keys"
)

// Each case is the rest of job "a", which has a run, then further jobs. An
// empty want means that it is valid.
func TestJobRules(t *testing.T) {
	const (
		up       = "\njobs: up: {run: [\"x\"], outputs: \"data.json\": {}}"
		trigger  = `trigger: {signal: issues: "bug", priority: 50}`
		sends    = `effects: ["mail"], `
		answered = "\njobs: up: {run: [\"x\"], answer: {}}\njobs: mid: {run: [\"x\"], needs: [\"up\"]}"
	)
	hourly := func(name string) string { return "\njobs: " + name + `: {run: ["x"], schedule: "0 0-11 * * *"}` }
	for _, tc := range []struct{ job, more, want string }{
		{`autonomy: "supervized"`, "", `jobs/a/job.cue:1:23: jobs.a.autonomy: "supervized" is not allowed here` + "\nhint: did you mean \"supervised\""},
		{`Shedule: "@daily"`, "", `did you mean "schedule"`},
		{`timeout: 10`, "", `a duration such as`},
		{`timeout: "0s"`, "", "longer than zero"},
		{`timeout: "1h2d"`, "", "days first"},
		{`timeout: string`, "", "no definite value"},
		{`timeout: "1h" | "2h"`, "", "no definite value"},
		{`timeout!: string`, "", "required"},
		{`timeout: "1h", timeout: "2h"`, "", "conflicting values"},
		{`timeout: '1h'`, "", "single quotes"},
		{`retries: -1`, "", "from 0 to 100"},
		{`inputs: list: [1, 2 & 3]`, "", "jobs.a.inputs.list[1]: conflicting"},
		{`inputs: big: "` + strings.Repeat("x", maxInputBytes) + `"`, "", "over the limit"},
		{`schedule: "0 0 30 2 *"`, "", "never fires"},
		{`schedule: ""`, "", "5 fields"},
		{`timezone: "Berlin"`, "", "not a time zone"},
		{`pauseWhenIdle: "3d"`, "", `"14d"`},
		{`env: PATH: "/x"`, "", "Sluice sets"},
		{`env: SLUICE_OUT: "x"`, "", "Sluice sets"},
		{`env: "A=B": "x"`, "", "variable name"},
		{`env: A: "\u0000"`, "", "NUL"},
		{sends + `env: SMTP_PASSWORD: "x"`, "", "also a secret"},
		{sends + `reads: ["docs/**"]`, "", "cannot have reads"},
		{sends + `catchUp: "all"`, "", "irreversible"},
		{`effects: ["web"], catchUp: "all"`, "", ""},
		{sends + `timeout: "6h"`, "", "runBudget"},
		{`timeout: "6h"`, "", ""},
		{`effects: ["mail", "web"]`, "", "cannot hold a secret"},
		{`sources: ["../x"]`, "", "out of the repository"},
		{`sources: ["{a,..}/x"]`, "", "out of the repository"},
		{`reads: ["/etc/*"]`, "", "out of the repository"},
		{`reads: [".GIT/config"]`, "", "git's own"},
		{`reads: ["docs/"]`, "", "a directory"},
		{`reads: ["docs/[a"]`, "", "malformed"},
		{`proposes: paths: ["Policy/**"]`, "", "protected"},
		{`proposes: paths: ["**/*.md"]`, "", ""},
		{`proposes: paths: []`, "", "empty list"},
		{`outputs: "a/.git/x": {}`, "", "starts with a dot"},
		{`outputs: "\u200c.git": {}`, "", "starts with a dot"},
		{`outputs: "../x": {}`, "", "starts with a dot"},
		{`outputs: {"a.txt": {}, "A.txt": {}}`, "", "same file"},
		{`outputs: {"a": {}, "a/b": {}}`, "", "which is a file"},
		{`judges: "up", approval: "content"`, up, "cannot pin the handoff"},
		{`outputs: answer: {}`, "", "kept for the answer"},
		{`outputs: x: schema: int & string`, "", "conflicting values"},
		{`checks: [{}]`, "", "exactly one"},
		{`checks: [{exists: "a", run: ["x"]}]`, "", "exactly one"},
		{`checks: [{exists: "/a"}]`, "", "not a name"},
		{`checks: [{run: [""]}]`, "", "no program"},
		{`checks: [{notIncreased: "cuont"}], outputs: count: {}`, "", `did you mean "count"`},
		{"", "\njobs: b: {}", "run is missing"},
		{`needs: ["upp"]`, up, `did you mean "up"`},
		{`needs: ["up/date.json"]`, up, `did you mean "data.json"`},
		{`needs: ["up/"]`, up, "has no output"},
		{`needs: ["a"]`, "", "cycle"},
		{`judges: "a"`, "", "cycle"},
		{`judges: "nobody"`, "", "no job"},
		{`judges: "up"`, up + "\njobs: b: {run: [\"x\"], judges: \"up\"}", "one judge"},
		{`judges: "up", needs: ["up"], effects: ["web"]`, up, ""},
		{sends + `needs: ["mid"]`, answered, `approval: "content"`},
		{sends + `needs: ["up/answer"]`, up, `approval: "content"`},
		{sends + `needs: ["up"]`, up + "\njobs: b: {run: [\"x\"], judges: \"up\"}", `approval: "content"`},
		{sends + `needs: ["mid"], approval: "session"`, answered, ""},
		{sends + trigger, "", "a template cannot have effects"},
		{sends + `needs: ["mid"]`, "\njobs: t: {run: [\"x\"], " + trigger + "}\njobs: mid: {run: [\"x\"], needs: [\"t\"]}", `the template "t"`},
		{`schedule: "@daily", ` + trigger, "", "initiative cycle"},
		{`ask: "Well?"`, "", "only a template"},
		{"", "\njobs: b: {ask: \"?\", checks: [{exists: \"x\"}], " + trigger + "}", "nothing to run"},
		{trigger + `, trigger: signal: failing: "a"`, "", "exactly one"},
		{trigger + `, trigger: signal: match: "x"`, "", "together with lines"},
		{`trigger: {signal: {lines: "a", match: "("}, priority: 1}`, "", "regular expression"},
		{`trigger: {signal: sinceChange: "../a", priority: 1}`, "", "plain path"},
		{`trigger: {signal: sinceSuccess: "upp", priority: 1}`, up, `did you mean "up"`},
		{`trigger: {signal: {output: "up/x", field: "n"}, priority: 1}`, up, "has no output"},
		{`trigger: {signal: {output: "up/data.json", field: "n"}, priority: 1}`, up, ""},
		{sends + `schedule: "@hourly"`, "", "set maxPerDay: 24"},
		{sends + `schedule: "@hourly", fresh: "2h"`, "", ""},
		{sends + `schedule: "@hourly", autonomy: "manual"`, "", ""},
		{sends + `fresh: "30m"`, "", "set maxPerDay: 48"},
		{sends + `needs: ["up"]`, up + "\njobs: up: fresh: \"1h\"", "set maxPerDay: 24"},
		{sends + `needs: ["b", "c"]`, hourly("b") + hourly("c"), ""},
		{sends + `needs: ["b"]`, hourly("b") + "\njobs: b: effects: [\"mail\"]", "set maxPerDay: 24"},
		{sends + `schedule: "0 0-11 * * mon"`, "\njobs: b: {run: [\"x\"], " + sends + `schedule: "0 0-11 * * tue"}`, ""},
	} {
		t.Run(fmt.Sprintf("%.40s", tc.job), func(t *testing.T) {
			c := mustLoad(t, repo("jobs/a/job.cue", `jobs: a: {run: ["x"], `+tc.job+"}"+tc.more))
			if tc.want != "" {
				mustSay(t, c.Problems, tc.want)
			}
			if broken := len(c.Job("a").Problems) > 0; broken != (tc.want != "") || len(c.Problems) > 2 {
				t.Errorf("problems: %v", c.Problems)
			}
		})
	}
}

func TestRulesAcrossDirectories(t *testing.T) {
	job := func(name, rest string) string { return fmt.Sprintf("jobs: %s: {run: [\"x\"], %s}\n", name, rest) }
	c := mustLoad(t, repo(
		"jobs/1/j.cue", job("twin", ""), "jobs/2/j.cue", job("twin", "")+job("sibling", ""),
		"jobs/3/j.cue", job("hen", `needs: ["egg"]`), "jobs/4/j.cue", job("egg", `needs: ["hen"]`),
		"jobs/5/j.cue", job("after", `needs: ["hen", "twin"]`),
		"jobs/6/j.cue", job("flood", `effects: ["mail"], schedule: "@hourly"`),
		"jobs/7/j.cue", job("modest", `effects: ["mail"], schedule: "@daily"`)))
	if got := invalid(c); got != "egg flood hen sibling twin" {
		t.Errorf("invalid: %s", got)
	}
	mustSay(t, c.Problems, "also defined at jobs/1/j.cue:1:7", "also defined at jobs/2/j.cue:1:7", "hen, egg")
	seen := map[string]bool{}
	for _, j := range c.Jobs {
		for _, name := range j.After {
			if !seen[name] {
				t.Errorf("%s comes before %s", j.Name, name)
			}
		}
		seen[j.Name] = true
	}
}

func TestAllMistakesAtOnce(t *testing.T) {
	const src = "jobs: a: {\nrun: \"sh x\"\nshedule: \"x\"\nautonomy: \"supervized\"\neffects: [\"mial\"]\nneeds: [\"nobody\"]\n}\n"
	lines := func(src string) (lines []int, all Problems) {
		all = mustLoad(t, repo("jobs/a/job.cue", src)).Problems
		for _, p := range all {
			lines = append(lines, p.Line)
		}
		return lines, all
	}
	if got, all := lines("\n" + src); !cmp.Equal(got, []int{3, 4, 5, 6, 7}) {
		t.Error(all)
	}
	// With the schema imported the evaluator objects first, and the hints must survive that.
	got, all := lines("import \"" + schemaImport + "\"\n" + src + "jobs: schema.#Jobs")
	if len(got) < 4 || !cmp.Equal(got[:4], []int{3, 4, 5, 6}) {
		t.Error(all)
	}
	mustSay(t, all, `did you mean "schedule"`, `"supervised"`)
}

func newKey(t *testing.T) string {
	t.Helper()
	_, public, err := keys.GenerateRunner()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(public)
}

func TestPolicyRules(t *testing.T) {
	fill := strings.NewReplacer("KEY1", newKey(t), "KEY2", newKey(t))
	const ada = "approvers: ada: {id: 1, keys: [\"KEY1\"]}\n"
	host := func(h string) string { return `effects: e: {kind: "writes_db", hosts: ["` + h + `"]}` }
	secret := func(s string) string { return `effects: e: {kind: "writes_db", secrets: ["` + s + `"]}` }
	for src, want := range map[string]string{
		ada + `approvers: bo: {id: 1, keys: ["KEY2"]}`:         "id is also",
		ada + `approvers: bo: {id: 2, keys: ["KEY1 comment"]}`: "key is also",
		ada + `runnerKeys: [{key: "KEY1"}]`:                    `also that of approver "ada"`,
		ada + `quorum: 2`:                                      "never be met",
		ada + `quorum: 0`:                                      "from 1",
		`approvers: ada: {id: 1, keys: ["ssh-ed25519 AAAA"]}`:  "public key",
		`approvers: ada: {id: "1"}`:                            "whole number",
		`runnerKeys: [{key: "KEY1", lastCommit: "abc"}]`:       "40 hex",
		`effects: e: {kind: "send_email"}`:                     `did you mean "sends_email"`,
		`effects: e: {hosts: []}`:                              "kind is missing",
		`effects: e: {kind: "publishes", outbound: false}`:     "always outbound",
		`effects: e: {kind: "sends_email", reversible: true}`:  "always irreversible",
		`effects: e: {kind: "deletes_data", reversible: true}`: "always irreversible",
		`effects: e: {kind: "writes_db", maxPerDay: 0}`:        "from 1",
		`effects: web: secrets: ["TOKEN"]`:                     "any host",
		host("example.com"):                                    "host:port",
		host("https://example.com:443"):                        "is a URL",
		host("example.com:65536"):                              "its port",
		host("*:80"):                                           "only as *:443",
		host("*.com:443"):                                      "top-level",
		host("a*.example.com:443"):                             "not a name",
		host("bücher.example:443"):                             "xn--",
		host("127.1:80"):                                       "usual form",
		host("0x7f000001:80"):                                  "usual form",
		host("0.0.0.0:80"):                                     "one host",
		secret("github_token"):                                 "reserved",
		secret("SLUICE_RUNNER_KEY"):                            "reserved",
		secret("ACTIONS_RUNTIME_TOKEN"):                        "reserved",
		secret("GITEA_TOKEN"):                                  "reserved",
		secret("FORGEJO_TOKEN"):                                "reserved",
		secret("PATH"):                                         "reserved",
		`notify: [{secret: "GH_TOKEN"}]`:                       "reserved",
		`notify: ["slack"]`:                                    "service URL",
		`heartbeat: "example.com"`:                             "https://",
		`lifetimes: window: "24h"`:                             "only shorten",
		`toolPaths: ["/opt/.."]`:                               "absolute path",
		`limits: memory: "lots"`:                               "a size",
		`tick: "1m"`:                                           "5m",
		`quietHours: {from: "7:00", to: "07:00"}`:              "different times",
		`quietHours: {from: "22:00", to: "24:00"}`:             "time of day",
		`graduateAfter: 9`:                                     "from 10",
		`neverGraduate: ["send_email"]`:                        `did you mean "sends_email"`,
		`initiative: askAbove: 70`:                             "higher than askAbove",
		`initiative: schedule: "daily"`:                        "5 fields",
		`jobs: a: run: ["x"]`:                                  "unknown field",
		"import \"sluice.local/config/lib\"\nquorum: lib.n":    "evaluated alone",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := Load(t.Context(), repo("policy/p.cue", fill.Replace(src), "lib/l.cue", "package lib\nn: 1"))
			mustSay(t, err, "policy/", want)
		})
	}
}

func TestPolicyFieldsArrive(t *testing.T) {
	ada, runner := newKey(t), newKey(t)
	p, err := LoadPolicy(t.Context(), repo("policy/effects.cue", fmt.Sprintf(`package policy
approvers: {ada: {id: 1041, keys: [%q]}, bo: id: 2210, cy: id: 3}
runnerKeys: [{key: %q, lastCommit: %q}]
effects: db: {kind: "writes_db", hosts: ["DB.example.com.:05432", "[0::1]:5432", "*.example.com:443"], idempotent: true, internal: true, maxPerDay: 2, budget: 9}
publicLedger: true, toolPaths: ["/opt/tools/"], runBudget: "1h", tick: "1d", heartbeat: "https://example.com/beat"
lifetimes: {window: "2h", singleUseLong: "1h"}
limits: {memory: "2GB", processes: 9, output: 1Mi, log: "3 KiB"}
notify: ["ntfy://example.com/t", {secret: "SLACK"}]
quietHours: {from: "22:30", to: "7:00", timezone: "Europe/Berlin"}
graduateAfter: 12, neverGraduate: ["db"]
initiative: {fresh: "12h", maxActs: 0}`, ada, runner, strings.Repeat("A", 40))))
	if err != nil {
		t.Fatal(err)
	}
	berlin, _ := time.LoadLocation("Europe/Berlin")
	want := &Policy{
		Approvers: map[string]Approver{"ada": {1041, []string{ada}}, "bo": {ID: 2210}, "cy": {ID: 3}}, Quorum: 2,
		RunnerKeys: []RunnerKey{{runner, strings.Repeat("a", 40)}},
		Effects: map[string]*Effect{"db": {Name: "db", Kind: "writes_db", Hosts: []string{"*.example.com:443", "[::1]:5432", "db.example.com:5432"},
			Outbound: true, Idempotent: true, Internal: true, MaxPerDay: 2, Budget: 9}},
		PublicLedger: true, ToolPaths: []string{"/opt/tools"}, RunBudget: time.Hour, Tick: day, Heartbeat: "https://example.com/beat",
		Lifetimes:     Lifetimes{2 * time.Hour, 2 * time.Hour, 30 * day, 90 * day, time.Hour, time.Hour},
		Limits:        Limits{2e9, 9, 1 << 20, 3 << 10},
		Notify:        []NotifyTarget{{URL: "ntfy://example.com/t"}, {Secret: "SLACK"}},
		QuietHours:    &QuietHours{22*time.Hour + 30*time.Minute, 7 * time.Hour, berlin},
		GraduateAfter: 12, NeverGraduate: []string{"db"},
		Initiative: Initiative{Timezone: "UTC", Fresh: 12 * time.Hour, ActAbove: 70, AskAbove: 40, MaxOpenIssues: 3, Cooldown: 7 * day},
	}
	if diff := cmp.Diff(want, p, cmp.Transformer("zone", (*time.Location).String)); diff != "" {
		t.Error(diff)
	}
}

func TestProtected(t *testing.T) {
	for _, path := range []string{
		"policy/p.cue", "GRANTS/x", "answers", "jobs./a", "lib /a", "cue.mod/x", ".github/workflows/a.yml", ".gitea/x", ".forgejo/x",
		"docs/CODEOWNERS", "a/.git/config", "a/.G\u200cit/x", "GITHUB~1/x", "ｐolicy/x", "grantſ/x", "polıcy/x", "policy::$INDEX_ALLOCATION/x",
		`policy\x`, `docs\..\policy\x`, "docs/../policy/x", "./policy/x", "/docs/x", "C:/x", "docs//x", "docs/.. /x", "docs／..／lib", "", ".", "a\nb", "a\xff",
		".gitmodules", "docs/.gitattributes",
	} {
		if !Protected(path) {
			t.Errorf("%q is not protected", path)
		}
	}
	for _, path := range []string{"README.md", "docs/policy/x.md", "library/x", "policy.md", "docs/.keep", "posts/größe 1.md", "a~b"} {
		if Protected(path) {
			t.Errorf("%q is protected", path)
		}
	}
}

func TestDurations(t *testing.T) {
	for s, want := range map[string]time.Duration{"7d": 7 * day, "1d12h": 36 * time.Hour, "5h30m": 330 * time.Minute, "1m1.5s": 61500 * time.Millisecond, "0s": 0} {
		if got, err := ParseDuration(s); got != want || err != nil || FormatDuration(want) != s {
			t.Errorf("%s: got %v, %v, and back %s", s, got, err, FormatDuration(want))
		}
	}
	for _, s := range []string{"", "7", "d", "1w", "1h2d", "1d2d", "-1d", "1d-1h", "200000d", "1d 2h"} {
		if d, err := ParseDuration(s); err == nil {
			t.Errorf("%q gave %v", s, d)
		}
	}
}
