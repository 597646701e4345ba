package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice-ci/sluice/internal/loopforge"
	"github.com/sluice-ci/sluice/policy"
)

var _ = register(map[string]command{"handmade": handmade, "public": public})

// handmade KEY [FIELD=VALUE...] puts into the work tree, as grants/handmade.json,
// the decision of the newest open pull request with those fields changed, and
// closes that pull request. Stock ssh-keygen signs it with the account KEY's key;
// "old" keeps the signature that it had. A time is written as a duration from now.
func handmade(ts *testscript.TestScript, _ bool, args []string) {
	need(ts, false, []string{"ssh-keygen"})
	number, branch := lastPull(ts)
	runGit(ts, "fetch", "-q", "origin")
	path := "origin/" + branch + ":" + policy.Path(filepath.Base(branch))
	data, signature := []byte(runGit(ts, "show", path)), runGit(ts, "show", path+policy.SignatureSuffix)
	call(ts, "PATCH", "/pulls/"+strconv.Itoa(number), `{"state": "closed"}`)

	if len(args) > 1 {
		var fields map[string]json.RawMessage
		ts.Check(json.Unmarshal(data, &fields))
		for _, change := range args[1:] {
			field, value, _ := strings.Cut(change, "=")
			if d, err := time.ParseDuration(value); err == nil && strings.HasSuffix(field, "_at") {
				value = `"` + time.Now().UTC().Add(d).Format(time.RFC3339) + `"`
			}
			fields[field] = json.RawMessage(value)
		}
		var err error
		data, err = json.MarshalIndent(fields, "", "  ")
		ts.Check(err)
	}
	file := ts.MkAbs("grants/handmade.json")
	ts.Check(os.RemoveAll(filepath.Dir(file)))
	writeFile(ts, file, string(data))
	if args[0] == "old" {
		writeFile(ts, file+policy.SignatureSuffix, signature)
		return
	}
	ts.Check(ts.Exec("ssh-keygen", "-q", "-Y", "sign", "-n", "sluice-grant", "-f", filepath.Join(ts.Getenv("WORK"), "home", args[0], ".ssh", "id_ed25519"), file))
}

// public makes the repository on the stand-in public.
func public(ts *testscript.TestScript, _ bool, _ []string) {
	hubOf(ts).loopRepo.Configure(func(s *loopforge.Settings) { s.Private = false })
}
