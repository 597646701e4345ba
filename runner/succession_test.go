package runner_test

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/audit"
	"github.com/sluice-ci/sluice/runner/sandbox"
	"github.com/sluice-ci/sluice/runner/stop"
)

// overwrite adds a commit to the ledger, signed with that runner key.
func (s scene) overwrite(key int, path string, change git.Change) {
	commit, err := s.Git.Store().Write(git.NewCommit{Parent: s.Git.Branch(receipts.Branch), Changes: map[string]git.Change{path: change},
		Message: "Edit", Author: "eve", Email: "eve@example.com", Time: s.Now(), Sign: sim.RunnerKey(key).SignCommit})
	s.must(err)
	s.Git.SetBranch(receipts.Branch, commit)
}

// startOver follows receipts.Recovery.
func (s scene) startOver() {
	s.Advance(time.Minute)
	s.Forge.Force(receipts.Branch, "")
	s.Push(sim.Files{policy.Dir: ""})
}

func TestDamagedStateRunsNothing(t *testing.T) {
	for _, c := range []struct{ path, data, want string }{
		{"state/books.json", `{"decisions": {`, "state/books.json cannot be read"},
		{"state/jobs-3.json", "", "state/jobs-3.json cannot be read"},
		{"state/head.json", `{}`, "incomplete"},
		{"state/head.json", `{"format": 2, "sequence": "another shape"}`, "upgrade Sluice"},
	} {
		playOneSend(t, func(s scene) {
			s.overwrite(0, c.path, git.Change{Data: []byte(c.data), Delete: c.data == ""})
			s.faults(c.want)
		})
	}
}

func TestADamagedRecordOfAGrantRunsNothing(t *testing.T) {
	playScene(t, []string{`send: effects: ["mail"]`}, func(s scene) {
		id := s.grant(runner.Approval{}, "send")
		s.expect(s.Run("send"), "send", "completed")
		s.overwrite(0, "decisions/"+id+".json", git.Change{Data: []byte("{")})
		s.faults(id+".json cannot be read", "send")
		s.started("send", 1)
	})
}

func TestRecoveryRestoresNoSpentUse(t *testing.T) {
	for want, damage := range map[string]func(s scene, earlier string){
		"is missing":                    func(s scene, _ string) { s.Forge.Force(receipts.Branch, "") },
		"was rewound":                   func(s scene, earlier string) { s.Forge.Force(receipts.Branch, earlier) },
		"is not signed by a runner key": func(s scene, _ string) { s.overwrite(1, "README.md", git.Change{Data: []byte("Hello")}) },
	} {
		playScene(t, []string{`send: effects: ["mail"]`}, func(s scene) {
			path := policy.Path(s.grant(runner.Approval{Uses: 1}, "send"))
			earlier, old := s.Git.Branch(receipts.Branch), sim.Files{}
			for _, name := range []string{path, path + policy.SignatureSuffix} {
				data, err := fs.ReadFile(s.Open().Tree, name)
				s.must(err)
				old[name] = string(data)
			}
			s.expect(s.Run("send"), "send", "completed")
			damage(s, earlier)
			s.faults(want, "send")
			s.faults(receipts.Recovery, "send")

			s.startOver()
			s.expect(s.Run("send"), "send", "skipped unapproved: no grant")
			s.Push(old)
			s.expect(s.Run("send"), "send", "skipped unapproved: another ledger")
			recovered := s.Git.Branch(receipts.Branch)
			s.Git.SetBranch(receipts.Branch, earlier) // The copy that was kept, or a part of it.
			s.faults("was rewound", "send")
			s.Git.SetBranch(receipts.Branch, recovered)
			s.grant(runner.Approval{}, "send")
			s.expect(s.Run("send"), "send", "completed")
			s.started("send", 2)
		})
	}
}

func TestARewindDuringARunRestoresNoUse(t *testing.T) {
	playScene(t, []string{`slow:`, `send: needs: ["slow"], effects: ["mail"]`}, func(s scene) {
		s.grant(runner.Approval{Uses: 1}, "send")
		s.Scripts["slow"] = func(context.Context, *sim.Start) sandbox.Result {
			delete(s.Scripts, "slow")
			earlier := s.Git.Branch(receipts.Branch)
			s.Run("slow", "send")
			s.Forge.Force(receipts.Branch, earlier)
			s.Advance(time.Minute)
			return sandbox.Result{}
		}
		if _, err := s.Process("slow", "send").Run(s.t.Context()); err == nil || !strings.Contains(err.Error(), "was rewound") {
			s.t.Error(err)
		}
		s.started("send", 1)
	})
}

func TestRecoveryKeepsHaltsAndDenials(t *testing.T) {
	jobs := []string{`halted: effects: ["mail"]`, `lifted: effects: ["mail"]`, `denied:`, `open:`,
		`write: fresh: "7d", outputs: text: {}`, `send: needs: ["write"], effects: ["mail"], approval: "content"`}
	playScene(t, jobs, func(s scene) {
		s.Scripts["write"] = sim.Leave(sim.Files{"text": "wrong figures"})
		s.Run()
		draft, err := s.Open().Denial("send")
		s.must(err)
		s.Stop(draft)
		s.Stop(stop.Stop{Kind: stop.Halt, Job: "lifted"})
		s.Stop(stop.Stop{Kind: stop.Deny, Job: "open"})
		closed := []int{s.Stop(stop.Stop{Kind: stop.Halt, Job: "halted"}), s.Stop(stop.Stop{Kind: stop.Deny, Job: "denied"})}
		s.Resolve("lifted", "", "")
		s.Run()
		for _, issue := range closed {
			s.must(s.Forge.As(sim.Ada).SetIssueOpen(s.t.Context(), issue, false))
		}

		s.startOver()
		unreadable := func(_ context.Context, call sim.Call, do func() error) error {
			if call.Op == "ClosedIssues" {
				return forge.ErrUnreachable
			}
			return do()
		}
		_, err = s.through(unreadable)
		s.must(err)
		s.grant(runner.Approval{}, "halted", "lifted")
		summary, err := s.through(unreadable, "halted")
		s.must(err)
		s.expect(summary, "halted", "skipped halted: from before this ledger")

		summary = s.Run("halted", "lifted", "denied", "open", "send")
		s.expect(summary, "halted", "skipped halted: issue #")
		s.expect(summary, "lifted", "completed")
		s.expect(summary, "denied", "skipped denied")
		s.expect(summary, "open", "skipped denied")
		s.expect(summary, "send", "skipped denied: this draft was denied")
		s.Resolve("halted", "", "")
		s.expect(s.Run("halted"), "halted", "completed")
	})
}

func (s scene) listKeys(lastCommit string) {
	old := fmt.Sprintf("{key: %q}", sim.RunnerKey(0).Line)
	if lastCommit != "" {
		old = fmt.Sprintf("{key: %q, lastCommit: %q}", sim.RunnerKey(0).Line, lastCommit)
	}
	s.Push(sim.Files{"policy/people.cue": sim.People(old, fmt.Sprintf("{key: %q}", sim.RunnerKey(1).Line))})
}

func (s scene) runWithKey(key int, names ...string) (*runner.Summary, error) {
	p := s.Process(names...)
	p.Key = sim.RunnerKey(key).Runner
	return p.Run(s.t.Context())
}

func TestRotatingTheRunnerKey(t *testing.T) {
	playScene(t, []string{`write: fresh: "7d", outputs: text: private: true`, `send: needs: ["write"], effects: ["mail"]`}, func(s scene) {
		s.Scripts["write"] = sim.Leave(sim.Files{"text": "for your eyes only"})
		s.grant(runner.Approval{Uses: 1}, "send")
		if _, err := s.runWithKey(1); err == nil || !strings.Contains(err.Error(), "not among the policy's runnerKeys") {
			s.t.Fatalf("with a key that is not listed: %v", err)
		}
		s.listKeys("")
		s.Run("write")
		s.Run()
		s.started("send", 1)
		s.listKeys(s.Git.Branch(receipts.Branch))
		if _, err := s.runWithKey(0); err == nil || !strings.Contains(err.Error(), "retired") {
			s.t.Fatalf("with the retired key: %v", err)
		}
		summary, err := s.runWithKey(1, "write", "send")
		s.must(err)
		s.expect(summary, "write", "completed")
		s.expect(summary, "send", "skipped unapproved: no uses left")
		_, err = audit.Verify(s.t.Context(), audit.Request{Store: s.Git.Store(), Branch: s.Git.Branch(sim.Main), Ledger: s.Git.Branch(receipts.Branch)})
		s.must(err)
		s.overwrite(0, "README.md", git.Change{Data: []byte("Hello")})
		s.faults("is not signed by a runner key")
	})
}

func TestPrivateOutputsFollowANewRunnerKey(t *testing.T) {
	playScene(t, []string{`write: fresh: "7d", outputs: text: private: true`}, func(s scene) {
		s.Scripts["write"] = sim.Leave(sim.Files{"text": "for your eyes only"})
		s.Run()
		s.listKeys("")
		s.expect(s.Run(), "write", "skipped not-due")
		if s.Run().Commit != "" {
			s.t.Error("they were encrypted anew a second time")
		}
		summary, err := s.runWithKey(1, "write")
		s.must(err)
		s.expect(summary, "write", "completed")
		if got := s.Starts("write")[1].In["previous/text"].Data; string(got) != "for your eyes only" {
			s.t.Errorf("its previous output is %q", got)
		}
	})
}

func TestARunWhoseKeyIsRetiredUnderItWritesNoMore(t *testing.T) {
	playScene(t, []string{`slow:`, `send: needs: ["slow"], effects: ["mail"]`}, func(s scene) {
		s.grant(runner.Approval{}, "send")
		s.Scripts["slow"] = func(context.Context, *sim.Start) sandbox.Result {
			s.listKeys(s.Git.Branch(receipts.Branch))
			return sandbox.Result{}
		}
		if _, err := s.runWithKey(0, "slow", "send"); err == nil {
			s.t.Error("the run ended well")
		}
		_, err := s.runWithKey(1)
		s.must(err)
	})
}
