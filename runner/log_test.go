package runner_test

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

func (s scene) logged(q runner.Query, want ...string) []runner.Logged {
	s.t.Helper()
	log, err := s.Open().Log(s.t.Context(), q)
	s.must(err)
	var got []string
	for _, e := range log.Jobs {
		got = append(got, e.Name+" "+string(e.Status))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("%+v finds %q; want %q", q, got, want)
	}
	return log.Jobs
}

func TestLogFilters(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`, `broken:`}, func(s scene) {
		s.Scripts["broken"] = func(context.Context, *sim.Start) sandbox.Result {
			return sandbox.Result{ExitCode: 3, LogTail: "no such file"}
		}
		s.grant(runner.Approval{Long: true}, "send")
		s.Run("send")
		s.Advance(10 * 24 * time.Hour)
		s.Run("broken")
		s.Advance(time.Hour)
		s.crash("send")
		s.logged(runner.Query{Status: receipts.Running}, "send running")
		s.Advance(time.Hour)
		s.Resolve("send", policy.Sent, "")
		s.Run()

		s.logged(runner.Query{}, "send indeterminate", "broken failed", "send completed")
		s.logged(runner.Query{Since: 24 * time.Hour}, "send indeterminate", "broken failed")
		s.logged(runner.Query{Limit: 1}, "send indeterminate")
		s.logged(runner.Query{Job: "broken"}, "broken failed")
		failed := s.logged(runner.Query{Status: "FAILED"}, "broken failed")[0]
		if failed.LogTail != "no such file" || failed.URL != s.Starts("broken")[0].Process.URL {
			s.t.Errorf("%+v", failed)
		}
		sends := s.logged(runner.Query{Effects: true}, "send indeterminate", "send completed")
		if !strings.Contains(sends[0].Cause, "ada resolved it as sent") || !slices.Equal(sends[1].Authority.Approvers, []string{"ada", "bo"}) {
			s.t.Errorf("%+v", sends)
		}
		for _, q := range []runner.Query{{Job: "sned"}, {Status: "done"}} {
			if _, err := s.Open().Log(s.t.Context(), q); err == nil {
				s.t.Errorf("%+v is accepted", q)
			}
		}
	})
}

func (s scene) tipSize() (files, size int) {
	s.must(fs.WalkDir(s.Ledger(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(s.Ledger(), path)
		files, size = files+1, size+len(data)
		return err
	}))
	return files, size
}

func TestTheTipDoesNotGrowWithAge(t *testing.T) {
	playScene(t, []string{`write: outputs: text: {}`, `send: needs: ["write"], effects: ["mail"], approval: "content"`}, func(s scene) {
		const rounds = 20
		var want []string
		live := func() (files, size int) {
			for range rounds {
				s.Scripts["write"] = sim.Leave(sim.Files{"text": s.Now().String()})
				s.Run("write")
				s.Push(sim.Files{policy.Dir: ""})
				s.grant(runner.Approval{}, "send")
				s.Run()
				s.Advance(3 * 24 * time.Hour)
				want = append(want, "send completed")
			}
			return s.tipSize()
		}
		files, size := live()
		if laterFiles, laterSize := live(); laterFiles != files || laterSize > size+size/50 {
			s.t.Errorf("the tip grew from %d files of %d bytes to %d of %d", files, size, laterFiles, laterSize)
		}
		s.logged(runner.Query{Effects: true}, want...)
	})
}

func TestALargeOutputLeavesTheTipAndIsStillRead(t *testing.T) {
	playScene(t, []string{`export: fresh: "7d", outputs: dump: {}`, `load: needs: ["export"], autonomy: "manual"`, `tick: schedule: "@hourly"`}, func(s scene) {
		dump := strings.Repeat(fmt.Sprintln("a row of the export"), 50_000)
		s.Scripts["export"] = sim.Leave(sim.Files{"dump": dump})
		for range 3 {
			s.Run()
			s.Advance(time.Hour)
		}
		if _, size := s.tipSize(); size > len(dump)/10 {
			s.t.Errorf("the tip holds %d bytes", size)
		}
		world := s.Open()
		output := world.Ledger.State().Job("export").Result.Outputs["dump"]
		if _, err := world.Git.Blob(output.Blob); err == nil {
			s.t.Error("it was fetched by a reader that did not need it")
		}
		read, err := world.ReadOutput(s.t.Context(), output, nil)
		s.must(err)
		s.expect(s.Run("load"), "load", "completed")
		if string(read) != dump || string(s.Starts("load")[0].In["needs/export/dump"].Data) != dump {
			s.t.Error("its bytes differ")
		}
	})
}
