package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice-ci/sluice/internal/loopforge"
	"github.com/sluice-ci/sluice/skills"
)

var _ = register(map[string]command{
	"forms": forms, "model": startModel, "request-of": requestOf, "follow-skill": followSkill, "installable": installable,
	"ci-pulls": ciPulls, "lose-ledger-push": loseLedgerPush, "pull-calls": pullCalls, "close-pull": closePull,
})

// A form is what a job does after writing ctx.json, and what must come of it.
// Every refused value holds HUSH, which must then show nowhere.
type form struct{ name, script, status, want string }

func handoffForms() []form {
	says := func(result string) string { return "cat >$SLUICE_RESULT <<END\n" + result + "\nEND" }
	field := func(path string) string {
		return says(`{"status": "skipped", "needs_llm": {"task": "Pick", "context_path": "` + path + `"}}`)
	}
	summary := func(path string) string {
		return says(`{"status": "skipped", "summary": "[needs-llm] Pick. Context: ` + path + `"}`)
	}
	const both = `"summary": "[needs-llm] Pick. Context: ctx.json", "needs_llm": {"task": "Pick", "context_path": "ctx.json"}}`
	const shape, left, link = `"needs_llm.context_path" must be a relative path`, "a file that the job left", "must stay inside SLUICE_OUT"
	return []form{
		{"field", field("ctx.json"), "delegated", "ctx.json"},
		{"field-dot", field("./ctx.json"), "delegated", "ctx.json"},
		{"field-dots-in-name", "cp ctx.json a..b\n" + field("a..b"), "delegated", "a..b"},
		{"field-link-inside", "ln -s ctx.json in\n" + field("in"), "delegated", "in"},
		{"string", summary("ctx.json"), "delegated", "ctx.json"},
		{"string-absolute", summary("$SLUICE_OUT/ctx.json"), "delegated", "ctx.json"},
		{"both", says(`{"status": "skipped", ` + both), "delegated", "ctx.json"},
		{"command", "sluice handoff --task Pick --context ctx.json", "delegated", "ctx.json"},
		{"command-absolute", "sluice handoff --task Pick --context $SLUICE_OUT/ctx.json", "delegated", "ctx.json"},

		{"success", says(`{"status": "success", ` + both), "completed", ""},
		{"partial", says(`{"status": "partial", ` + both), "partial", ""},
		{"failed", says(`{"status": "failed", ` + both), "failed", "reported a failure"},
		{"no-status", says(`{` + both), "completed", ""},
		{"marker-late", says(`{"status": "skipped", "summary": "no [needs-llm] today"}`), "skipped", ""},
		{"exit-1", field("ctx.json") + "\nexit 1", "failed", "status 1"},

		{"absolute", field("/HUSH/x"), "failed", shape},
		{"absolute-inside", "cp ctx.json HUSH\n" + field("$SLUICE_OUT/HUSH"), "failed", shape},
		{"backslash-root", field(`\\\\HUSH`), "failed", shape},
		{"drive", field("C:HUSH"), "failed", shape},
		{"parent", field("../HUSH"), "failed", shape},
		{"parent-and-back", "mkdir HUSH\n" + field("HUSH/../ctx.json"), "failed", shape},
		{"parent-backslash", field(`HUSH\\\\..\\\\x`), "failed", shape},
		{"no-path", says(`{"status": "skipped", "needs_llm": {"task": "HUSH"}}`), "failed", shape},
		{"inline", field("HUSH, to be judged"), "failed", left},
		{"inline-key", says(`{"status": "skipped", "needs_llm": {"task": "Pick", "context": "HUSH"}}`), "failed", "not a known key"},
		{"link-outside", "echo HUSH >$HOME/HUSH; ln -s $HOME/HUSH HUSH\n" + field("HUSH"), "failed", link},
		{"link-directory", "echo HUSH >$HOME/x; ln -s $HOME HUSH\n" + field("HUSH/x"), "failed", link},
		{"link-loop", "ln -s HUSH HUSH\n" + field("HUSH"), "failed", link},
		{"string-outside", summary("/HUSH"), "failed", `"summary" ` + link},
		{"string-parent", summary("$SLUICE_OUT/../HUSH"), "failed", link},
		{"string-inline", summary("HUSH, to be judged"), "failed", left},
		{"command-parent", "sluice handoff --task Pick --context ../HUSH || true", "failed", "reported a failure"},
	}
}

// forms write|try|ran writes a job for each form, tries each, or checks the run on stdout.
func forms(ts *testscript.TestScript, _ bool, args []string) {
	for _, f := range handoffForms() {
		switch dir := filepath.Join(ts.Getenv("WORK"), "repo", "jobs", f.name); args[0] {
		case "write":
			writeFile(ts, filepath.Join(dir, "job.cue"), fmt.Sprintf("package jobs\njobs: %q: {run: [\"sh\", \"job.sh\"], fresh: \"1d\", retries: 3}\n", f.name))
			writeFile(ts, filepath.Join(dir, "job.sh"), "cd $SLUICE_OUT; echo '[1]' >ctx.json\n"+f.script+"\n")
			continue
		case "try":
			exits(ts, false, []string{map[bool]string{false: "0", true: "1"}[f.status == "failed"], "sluice", "try", "--json", f.name})
		}
		want := []string{f.name, "status=" + f.status, "attempts=1", "needs_llm=", "cause~" + regexp.QuoteMeta(f.want)}
		if f.status == "delegated" {
			want = append(want[:3], "summary=[needs-llm] Pick. Context: "+f.want, fmt.Sprintf(`needs_llm={ "task": "Pick", "context_path": %q }`, f.want))
		}
		job(ts, false, want)
		if strings.Contains(ts.ReadFile("stdout")+ts.ReadFile("stderr"), "HUSH") {
			ts.Fatalf("%s: a refused value was printed", f.name)
		}
	}
}

// model starts a stand-in for a chat-completions API at $MODEL, which wants
// $MODEL_API_KEY. It picks the first item of the context that it is sent.
func startModel(ts *testscript.TestScript, _ bool, _ []string) {
	const key = "model-key-for-this-test"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var ask struct{ Messages [2]struct{ Content string } }
		var items []struct{ Title, URL string }
		if json.NewDecoder(r.Body).Decode(&ask) != nil || json.Unmarshal([]byte(ask.Messages[1].Content), &items) != nil || len(items) == 0 ||
			!strings.Contains(ask.Messages[0].Content, `"picks"`) || r.Header.Get("Authorization") != "Bearer "+key {
			http.Error(w, "bad request", http.StatusBadRequest)
			return
		}
		picks := fmt.Sprintf(`{"picks": [{"title": %q, "url": %q, "why": "It came first."}]}`, items[0].Title, items[0].URL)
		fmt.Fprintf(w, `{"choices": [{"message": {"content": %q}}]}`, picks)
	}))
	ts.Defer(server.Close)
	ts.Setenv("MODEL", server.Listener.Addr().String())
	ts.Setenv("MODEL_API_KEY", key)
}

// request-of JOB VAR sets VAR to the id of the job's open handoff.
func requestOf(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec("sluice", "handoffs", "--json"))
	var printed struct {
		Jobs []struct{ Name, Request string }
	}
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &printed))
	for _, j := range printed.Jobs {
		if j.Name == args[0] {
			ts.Setenv(args[1], j.Request)
			return
		}
	}
	ts.Fatalf("%s has no open handoff", args[0])
}

// installable DIR writes the skills that init installs.
func installable(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(args[0]), skills.Installable()))
}

// follow-skill FILE runs a skill's commands in order, as an agent would: with the
// request that they printed as $REQUEST, and the skill's sample answer in $FILE.
func followSkill(ts *testscript.TestScript, _ bool, args []string) {
	blocks := regexp.MustCompile("(?s)```(sh|json)\n(.*?)```").FindAllStringSubmatch(ts.ReadFile(args[0]), -1)
	if len(blocks) == 0 {
		ts.Fatalf("%s has no commands", args[0])
	}
	for _, block := range blocks {
		if block[1] == "json" {
			writeFile(ts, ts.Getenv("FILE"), block[2])
			continue
		}
		ts.Check(ts.Exec("sh", "-ec", block[2]))
		if request := regexp.MustCompile(`"request": "(\w+)"`).FindStringSubmatch(ts.ReadFile("stdout")); request != nil {
			ts.Setenv("REQUEST", request[1])
		}
	}
}

// [!] ci-pulls allows CI to open pull requests; with ! it forbids that.
func ciPulls(ts *testscript.TestScript, forbid bool, _ []string) {
	hubOf(ts).loopRepo.Configure(func(s *loopforge.Settings) { s.NoActionsPulls = forbid })
}

// lose-ledger-push makes the forge refuse pushes from when the next pull request
// is opened until one is edited, as if the run that opened it had died there.
func loseLedgerPush(ts *testscript.TestScript, _ bool, _ []string) {
	const armed, down, over = 0, 1, 2
	var phase atomic.Int32
	hubOf(ts).loop.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch path := r.URL.Path; {
			case r.Method == http.MethodPost && strings.HasSuffix(path, "/pulls"):
				phase.CompareAndSwap(armed, down)
			case r.Method == http.MethodPatch && strings.Contains(path, "/pulls/"):
				phase.CompareAndSwap(down, over)
			case phase.Load() == down && strings.HasSuffix(path, "git-receive-pack"):
				http.Error(w, "refused", http.StatusForbidden)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
}

// [!] pull-calls checks that the forge was asked about pull requests since this was last called.
func pullCalls(ts *testscript.TestScript, none bool, _ []string) {
	if requests := fmt.Sprint(hubOf(ts).loop.Requests()); strings.Contains(requests, "/pulls") == none {
		ts.Fatalf("the forge was asked %s", requests)
	}
}

// close-pull closes the newest open pull request without merging it.
func closePull(ts *testscript.TestScript, _ bool, _ []string) {
	number, _ := lastPull(ts)
	call(ts, http.MethodPatch, fmt.Sprint("/pulls/", number), `{"state": "closed"}`)
}
