package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice-ci/sluice/policy"
)

var _ = register(map[string]command{"diff-token": diffToken, "diff-comments": diffComments, "diff-jobs": diffJobs})

// diff-token [-read-only] takes the token that Actions gives a workflow; on Gitea, the runner's.
func diffToken(ts *testscript.TestScript, _ bool, args []string) {
	const login = "github-actions[bot]"
	h := hubOf(ts)
	switch {
	case h.loop == nil:
		ts.Setenv("SLUICE_TOKEN", h.users["runner"].Token)
	case len(args) > 0:
		ts.Setenv("SLUICE_TOKEN", h.loop.ReadOnlyToken(login))
	default:
		ts.Setenv("SLUICE_TOKEN", h.loop.AddUser(login, 41898282, true))
	}
}

// diff-comments N checks that the newest open pull request has N comments, each
// within the forge's limit, and prints them.
func diffComments(ts *testscript.TestScript, _ bool, args []string) {
	number, _ := lastPull(ts)
	var comments []struct{ Body string }
	ts.Check(json.Unmarshal([]byte(call(ts, "GET", fmt.Sprintf("/issues/%d/comments", number), "")), &comments))
	if strconv.Itoa(len(comments)) != args[0] {
		ts.Fatalf("%d comments, want %s: %.2000v", len(comments), args[0], comments)
	}
	for _, c := range comments {
		if len(c.Body) > 65_000 {
			ts.Fatalf("a comment has %d bytes", len(c.Body))
		}
		fmt.Fprintln(ts.Stdout(), c.Body)
	}
}

// diff-jobs N NAME FIELDS writes N jobs. In NAME and FIELDS, NUMBER stands for
// the job's number and HASH for 48 characters that share nothing with the others'.
func diffJobs(ts *testscript.TestScript, _ bool, args []string) {
	n, err := strconv.Atoi(args[0])
	ts.Check(err)
	var file strings.Builder
	for i := 1; i <= n; i++ {
		number := fmt.Sprintf("%04d", i)
		each := strings.NewReplacer("NUMBER", number, "HASH", policy.Hash([]byte(number))[:48])
		file.WriteString(each.Replace(fmt.Sprintf("jobs: %q: {%s}\n", args[1], args[2])))
	}
	writeFile(ts, ts.MkAbs(filepath.Join("jobs", "many", "jobs.cue")), "package jobs\n\n"+file.String())
}
