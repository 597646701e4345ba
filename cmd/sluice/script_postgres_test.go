package main

import (
	"fmt"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice-ci/sluice/internal/testenv/postgres"
)

var _ = register(map[string]command{"sql": sql})

var databases sync.Map

// sql QUERY prints rows from a real PostgreSQL at $DB, which it starts on first use.
func sql(ts *testscript.TestScript, _ bool, args []string) {
	db, started := databases.Load(ts)
	if !started {
		server := postgres.Start(testOf(ts))
		databases.Store(ts, server)
		ts.Setenv("DB", server.Address)
		db = server
	}
	fmt.Fprintln(ts.Stdout(), db.(*postgres.Server).Query(testOf(ts), args[0]))
}
