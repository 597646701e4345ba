package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice-ci/sluice/internal/loopforge"
	"github.com/sluice-ci/sluice/internal/setup"
)

var _ = register(map[string]command{"settings": changeSettings, "secret": forgeSecret, "finding": finding, "faults": faults, "ruleset": editRuleset, "source": copySource, "act": act})

// settings JSON changes those of the stand-in's repository.
func changeSettings(ts *testscript.TestScript, _ bool, args []string) {
	hubOf(ts).loopRepo.Configure(func(s *loopforge.Settings) { ts.Check(json.Unmarshal([]byte(args[0]), s)) })
}

// secret ENVIRONMENT NAME [VALUE] stores one on the stand-in, or prints it.
func forgeSecret(ts *testscript.TestScript, _ bool, args []string) {
	if repo := hubOf(ts).loopRepo; len(args) > 2 {
		repo.SetSecret(args[0], args[1], args[2])
	} else {
		fmt.Fprint(ts.Stdout(), repo.Secret(args[0], args[1]))
	}
}

// ruleset NAME JSON changes some fields of one.
func editRuleset(ts *testscript.TestScript, _ bool, args []string) {
	var sets []struct {
		ID   int64
		Name string
	}
	ts.Check(json.Unmarshal([]byte(call(ts, "GET", "/rulesets", "")), &sets))
	for _, set := range sets {
		if set.Name == args[0] {
			call(ts, "PUT", fmt.Sprint("/rulesets/", set.ID), args[1])
			return
		}
	}
	ts.Fatalf("no ruleset %q among %v", args[0], sets)
}

func findings(ts *testscript.TestScript) []setup.Finding {
	var report doctorReport
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &report))
	return report.Checks
}

// finding CHECK STATUS [REGEXP] checks one in doctor's JSON, matching its detail and remedy.
func finding(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(strings.Join(args[2:], ""))
	if !slices.ContainsFunc(findings(ts), func(f setup.Finding) bool {
		return f.Check == args[0] && string(f.Status) == args[1] && pattern.MatchString(f.Detail+"; "+f.Remedy)
	}) {
		ts.Fatalf("no such finding")
	}
}

// faults CHECK... runs doctor, which must find exactly those faults, each with a remedy.
func faults(ts *testscript.TestScript, _ bool, args []string) {
	need(ts, false, []string{"sandbox"})
	exits(ts, false, []string{fmt.Sprint(min(len(args), 1)), "sluice", "doctor", "--json"})
	var found []string
	for _, f := range findings(ts) {
		if f.Status == setup.Fault && f.Remedy == "" {
			ts.Fatalf("%s has no remedy", f.Check)
		} else if f.Status == setup.Fault {
			found = append(found, f.Check)
		}
	}
	if !slices.Equal(found, args) {
		ts.Fatalf("faults: %q", found)
	}
}

// source commits a copy of Sluice in $WORK/source, as $COMMIT, and lets go
// build it from this machine's caches.
func copySource(ts *testscript.TestScript, _ bool, _ []string) {
	need(ts, false, []string{"git", "go", "tar"})
	for _, name := range []string{"GOCACHE", "GOMODCACHE"} {
		dir, err := exec.Command("go", "env", name).Output()
		ts.Check(err)
		ts.Setenv(name, strings.TrimSpace(string(dir)))
	}
	ts.Setenv("GOPROXY", "off")
	ts.Check(ts.Exec("sh", "-ec", `mkdir "$WORK/source"; cd "$WORK/source"
		tar -C "$SOURCE" --exclude=./.git --exclude=./dist --exclude=./sluice -cf - . | tar -xf -
		git init -q -b main; git add -A; git -c user.name=ada -c user.email=ada@example.com commit -qm Source; git rev-parse HEAD`))
	ts.Setenv("COMMIT", strings.TrimSpace(ts.ReadFile("stdout")))
}

// The stand-ins for other people's actions. The cache is $WORK/cache, and Go is this machine's.
const (
	// They are not composite, since act would then fix their inputs before the first step.
	stubAction   = "inputs: {key: {}, path: {}}\nruns: {using: node20, main: main.js}\n"
	stubProgram  = "require('child_process').execSync(%q, {stdio: 'inherit'})\n"
	restoreCache = `if [ -d "$WORK/cache/$INPUT_KEY" ]; then cp -a "$WORK/cache/$INPUT_KEY" "$INPUT_PATH"; echo cache-hit=true >>"$GITHUB_OUTPUT"; fi`
	saveCache    = `mkdir -p "$WORK/cache"; cp -aT "$INPUT_PATH" "$WORK/cache/$INPUT_KEY"`
)

// [!] act EVENT ARG... runs the checkout's workflows on this machine, against the
// stand-in and with the secrets that it holds. acme/sluice@$COMMIT is $WORK/source.
func act(ts *testscript.TestScript, fails bool, args []string) {
	need(ts, false, []string{"act", "bash", "node", "sandbox"})
	h, stubs := hubOf(ts), filepath.Join(ts.Getenv("WORK"), "actions")
	for path, run := range map[string]string{"cache/restore": restoreCache, "cache/save": saveCache, "setup-go": "go version"} {
		writeFile(ts, filepath.Join(stubs, path, "action.yml"), stubAction)
		writeFile(ts, filepath.Join(stubs, path, "main.js"), fmt.Sprintf(stubProgram, run))
	}
	args = append(args, "-P", "ubuntu-24.04=-self-hosted", "--action-offline-mode", "--no-cache-server", "--container-daemon-socket", "-", "--use-gitignore=false",
		"--github-instance", strings.TrimPrefix(h.loop.URL, "http://"), "--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1",
		"--env", "GITHUB_SERVER_URL="+h.loop.URL, "--env", "GITHUB_API_URL="+h.apiURL, "--env", "GITHUB_REPOSITORY="+h.name,
		"--local-repository", "acme/sluice@"+ts.Getenv("COMMIT")+"="+filepath.Join(ts.Getenv("WORK"), "source"),
		"-s", "GITHUB_TOKEN="+h.users["runner"].Token)
	for _, name := range []string{"SLUICE_RUNNER_KEY", "API_TOKEN"} {
		args = append(args, "-s", name+"="+h.loopRepo.Secret("sluice", name))
	}
	action := ts.ReadFile(filepath.Join(ts.Getenv("SOURCE"), ".github/actions/sluice/action.yml"))
	for _, pin := range regexp.MustCompile(`uses: actions/([\w-]+)\S*(@\w+)`).FindAllStringSubmatch(action, -1) {
		args = append(args, "--local-repository", "actions/"+pin[1]+pin[2]+"="+filepath.Join(stubs, pin[1]))
	}
	// A workflow gets nothing of the person's, not even the sluice that scripts run.
	_, path, _ := strings.Cut(ts.Getenv("PATH"), ":")
	err := ts.Exec("env", append([]string{"-u", "SLUICE_TOKEN", "-u", "SLUICE_FORGE", "PATH=" + path, "NO_COLOR=1", "ACT_DISABLE_VERSION_CHECK=1", "act"}, args...)...)
	if fails != (err != nil) {
		ts.Fatalf("act: %v", err)
	}
}
