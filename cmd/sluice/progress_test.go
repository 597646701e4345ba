package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-ci/sluice/receipts"
)

func TestALongRunSaysWhichJobsStillRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var said strings.Builder
		p := newProgress(&env{stderr: &said}, &said)
		p.Started("quick")
		p.Started("slow")
		p.Ended(receipts.Entry{Name: "quick", Status: receipts.Completed})
		time.Sleep(2*quietFor + time.Second)
		p.close()
		if got := said.String(); !strings.HasSuffix(got, "still running: slow (30s)\nstill running: slow (1m0s)\n") {
			t.Error(got)
		}
	})
}
