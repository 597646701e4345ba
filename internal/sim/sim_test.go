package sim_test

import (
	"testing"

	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

func TestAMergedGrantReleasesAJob(t *testing.T) {
	files := sim.Files{
		"policy/effects.cue": `package policy
effects: mail: {kind: "sends_email", hosts: ["smtp.example.com:587"]}`,
		"jobs/digest/job.cue": `package jobs
jobs: write: {run: ["write"], fresh: "7d", outputs: "mail.txt": {}}
jobs: send: {run: ["send"], needs: ["write"], effects: ["mail"], approval: "content"}`,
	}
	loop := func(t *testing.T, r *sim.Repo) {
		r.Scripts["write"] = sim.Leave(sim.Files{"mail.txt": "hello"})
		if e := sim.Entry(r.Run(), "send"); e.Reason != policy.Unapproved {
			t.Fatalf("without a grant: %+v", e)
		}
		r.Approve(runner.Approval{Jobs: []string{"send"}})
		if e := sim.Entry(r.Run(), "send"); e.Status != receipts.Completed {
			t.Fatalf("with a grant: %+v", e)
		}
		if sends := r.Starts("send"); len(sends) != 1 || string(sends[0].In["needs/write/mail.txt"].Data) != "hello" {
			t.Fatalf("sends: %+v", sends)
		}
	}
	loop(t, sim.New(t, files))
	sim.Bubble(t, files, loop)
}
