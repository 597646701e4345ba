package runner_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/runner"
)

// coverage returns what approve prints for a grant of job.
func (s scene) coverage(a runner.Approval, job string) string {
	s.t.Helper()
	a.Jobs = []string{job}
	world := s.Open()
	request, err := world.Approve(s.t.Context(), a)
	s.must(err)
	return render.Doc{Sections: world.Explain(&request.Decision)}.Terminal(false)
}

func TestCoverageWarnsAndSuggests(t *testing.T) {
	jobs := []string{`write: schedule: "0 11 * * *", reads: ["news/*"]`, `send: needs: ["write"], effects: ["mail"]`,
		`friday: schedule: "0 9 * * fri", effects: ["mail"]`, `each: schedule: "0 9 * * fri", approval: "each-run"`}
	playScene(t, jobs, func(s scene) {
		s.Run()
		for _, c := range []struct {
			job   string
			terms runner.Approval
			want  string
		}{
			{"send", runner.Approval{}, "Data that can change under it for send: write reads news/*."},
			{"send", runner.Approval{}, "11:00 UTC only just falls inside, and hosted cron can be hours late. To cover it: sluice approve send --ttl 10h\n"},
			{"friday", runner.Approval{}, "sluice approve friday --ttl 4d8h --long\n"},
			// A suggestion allows no more runs than were asked for.
			{"friday", runner.Approval{Uses: 2}, "sluice approve friday --uses 2 --ttl 4d8h --long\n"},
			{"each", runner.Approval{}, "sluice approve each --ttl 4d8h --long\n"},
		} {
			if got := s.coverage(c.terms, c.job); !strings.Contains(got, c.want) {
				s.t.Errorf("want %q in:\n%s", c.want, got)
			}
		}
		for job, terms := range map[string]runner.Approval{"send": {TTL: 10 * time.Hour}, "friday": {TTL: 104 * time.Hour, Long: true}} {
			if got := s.coverage(terms, job); strings.Contains(got, "Warnings") {
				s.t.Errorf("the suggested terms do not cover a run:\n%s", got)
			}
		}

		s.Push(sim.Files{"policy/short.cue": "package policy\nlifetimes: window: \"2h\"\n"})
		if got := s.coverage(runner.Approval{}, "send"); !strings.Contains(got, "until 2027-01-04 10:00 UTC") {
			s.t.Errorf("the policy did not shorten the grant:\n%s", got)
		}
	})
}

func TestStatusShowsAGrantThatExpiresBeforeItsRun(t *testing.T) {
	playScene(t, []string{`friday: schedule: "0 9 * * fri", effects: ["mail"]`}, func(s scene) {
		for _, long := range []bool{false, true} {
			s.grant(runner.Approval{Long: long}, "friday")
			_, board, err := s.Open().Board(s.t.Context())
			if s.must(err); strings.Contains(board.Markdown(), "expires before its next run") == long {
				s.t.Errorf("with long %v:\n%s", long, board.Markdown())
			}
		}
	})
}
