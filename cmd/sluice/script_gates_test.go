package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

var _ = register(map[string]command{"texts": texts, "pasted": pasted})

// texts PATH... prints the title, state and body of all that those API paths list.
func texts(ts *testscript.TestScript, _ bool, paths []string) {
	out := ts.Stdout() // Taking it clears the last output, even if nothing is listed.
	for _, path := range paths {
		var items []struct{ Title, State, Body string }
		ts.Check(json.Unmarshal([]byte(call(ts, "GET", path, "")), &items))
		for _, item := range items {
			fmt.Fprintf(out, "== %s (%s)\n%s\n", item.Title, item.State, item.Body)
		}
	}
}

// pasted REGEXP [WORD...] gives a shell the first match in stdout, as a person would, with those words added.
func pasted(ts *testscript.TestScript, _ bool, args []string) {
	command := regexp.MustCompile("(?m)" + args[0]).FindString(ts.ReadFile("stdout"))
	if command == "" {
		ts.Fatalf("stdout holds no %s", args[0])
	}
	ts.Check(ts.Exec("sh", "-c", command+" "+strings.Join(args[1:], " ")))
}
