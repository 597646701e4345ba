package main

import (
	"encoding/json"
	"net"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"
)

var _ = register(map[string]command{"listed": listed, "closed": closed})

// listed N FIELD... checks that stdout is one object, with N jobs that each have the common fields and these.
func listed(ts *testscript.TestScript, _ bool, args []string) {
	var printed struct{ Jobs []map[string]json.RawMessage }
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &printed))
	if printed.Jobs == nil || strconv.Itoa(len(printed.Jobs)) != args[0] {
		ts.Fatalf("jobs is not a list of %s", args[0])
	}
	for _, entry := range printed.Jobs {
		for _, field := range append([]string{"name", "digest", "reason"}, args[1:]...) {
			if entry[field] == nil || string(entry[field]) == "null" {
				ts.Fatalf("%s has no %s", entry["name"], field)
			}
		}
	}
}

// closed sets $CLOSED to the address of a loopback server that has stopped.
func closed(ts *testscript.TestScript, _ bool, _ []string) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Setenv("CLOSED", server.Addr().String())
	ts.Check(server.Close())
}
