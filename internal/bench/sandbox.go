//go:build unix

package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"time"

	"github.com/sluice-ci/sluice/runner/sandbox"
)

// timeSandbox prints what the sandbox adds to a job, and what a granted connection carries.
func (b *bench) timeSandbox() {
	const jobs, megabytes = 500, 1000
	box := must(sandbox.Start(sandbox.Options{Path: os.Getenv("PATH")}))
	defer box.Close()
	confined := func(spec sandbox.Spec) {
		spec.Timeout, spec.Limits = time.Minute, sandbox.Limits{Memory: 1 << 30, Processes: 100, Output: 1 << 20, Log: 1 << 20}
		if result := must(box.Run(context.Background(), spec)); result.ExitCode != 0 || result.Fault != "" {
			log.Panicf("%v: %+v", spec.Argv, result)
		}
	}
	each := func(n int, run func()) time.Duration {
		start := time.Now()
		for range n {
			run()
		}
		return time.Since(start) / time.Duration(n)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		chunk := make([]byte, 1e6)
		for range megabytes {
			must(w.Write(chunk))
		}
	}))
	defer server.Close()
	allow := []sandbox.Destination{{Address: server.Listener.Addr().String()}}

	header("Sandbox", "Result")
	bare := each(jobs, func() { check(exec.Command("/bin/true").Run()) })
	added := func(spec sandbox.Spec) string {
		return fmt.Sprintf("%.1f ms", (each(jobs, func() { confined(spec) })-bare).Seconds()*1000)
	}
	row("Cost per job, over a bare process", added(sandbox.Spec{Argv: []string{"/bin/true"}}))
	row("The same for a job with a destination", added(sandbox.Spec{Argv: []string{"/bin/true"}, Allow: allow}))
	download := each(b.runs, func() {
		confined(sandbox.Spec{Argv: []string{"curl", "-sS", "-o", "/dev/null", server.URL}, Allow: allow})
	})
	row("One granted connection", fmt.Sprintf("%.0f MB/s", megabytes/download.Seconds()))
}
