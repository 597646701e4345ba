//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/receipts"
)

const addedDelay = 50 * time.Millisecond

// timeCommands prints a row for each command on one project.
func (b *bench) timeCommands(shape string, n int) {
	p := generate(shape, n)
	s := b.host(p)
	defer s.forge.Close()
	checkout, local, changed := s.clone(), s.clone(), s.clone()
	for _, dir := range []string{local, changed} {
		process{dir: dir, argv: []string{"git", "remote", "remove", "origin"}}.run()
	}
	check(os.WriteFile(filepath.Join(changed, p.script), []byte("echo changed\n"), 0o644))

	dry := process{dir: local, argv: []string{"task", "--dry"}, want: jobName(n - 1)}
	bare := process{dir: local, argv: []string{"task"}, want: jobName(n - 1)}
	all := s.command(checkout, s.runner, "Receipt of run", "run")
	all.before = func() { s.repo.Git().SetBranch(receipts.Branch, "") }
	all.run()
	approve := s.command(checkout, s.approver, "Signed grant", "approve", gatedJob, "--yes", "--key", s.approverKey, "--reason", "")
	approve.before = func() { approve.argv[len(approve.argv)-1] = time.Now().String() }

	for _, c := range []struct {
		name         string
		sluice, peer process
		delay        time.Duration
	}{
		{"check", s.command(local, nil, "ok: ", "check"), dry, 0},
		{"plan", s.command(local, nil, jobName(n-1), "plan"), dry, 0},
		{"try", s.command(local, nil, "completed", "try", p.leaf), dry, 0},
		{"diff", s.command(changed, nil, p.leaf, "diff", "--base", "HEAD"), dry, 0},
		{"run-all", all, bare, 0},
		{"run-idle", s.idle(checkout), dry, 0},
		{"run-idle-50ms", s.idle(checkout), dry, addedDelay},
		{"plan-remote", s.command(checkout, s.approver, jobName(n-1), "plan"), dry, 0},
		{"status", s.command(checkout, s.approver, p.leaf, "status"), dry, 0},
		{"log", s.command(checkout, s.approver, "completed", "log"), dry, 0},
		{"approve", approve, dry, 0},
	} {
		if len(b.commands) > 0 && !slices.Contains(b.commands, c.name) {
			continue
		}
		s.delay.Store(int64(c.delay))
		times := b.compare(c.sluice, c.peer)
		requests := ""
		if c.sluice.dir == checkout {
			requests = s.requests(c.sluice)
		}
		row(shape, fmt.Sprint(n), c.name, times[0].time(), times[0].memory(), "`"+strings.Join(c.peer.argv, " ")+"`", times[1].time(), times[0].over(times[1]), requests)
	}
}
