package policy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
)

func TestGateAllows(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"a second approver's merge":  func(*scene) {},
		"a second approver's review": func(s *scene) { s.reviewed(review(bo, policy.Approved, 1)) },
		"a review, and an outsider's merge": func(s *scene) {
			s.reviewed(review(bo, policy.Approved, 1))
			s.evidence.Merge.MergedBy = eve
		},
		"an objection withdrawn":  func(s *scene) { s.reviewed(review(bo, policy.Objected, 1), review(bo, policy.Approved, 2)) },
		"an outsider's objection": func(s *scene) { s.reviewed(review(bo, policy.Approved, 1), review(eve, policy.Objected, 2)) },
		"a review after a force-push": func(s *scene) {
			s.reviewed(review(bo, policy.Approved, 2))
			s.evidence.Merge.ForcePushedAt = noon.Add(time.Minute)
		},
		"a lone approver's merge": func(s *scene) { s.reviewed(); s.gate.Policy.Quorum, s.evidence.Before.Quorum = 1, 1 },
		"a renamed repository":    func(s *scene) { s.gate.Repository.Name = "example/renamed" },
		"a renamed account":       func(s *scene) { s.evidence.Merge.MergedBy.Login = "bo2" },
		"the last second":         func(s *scene) { s.gate.Now = s.decision.ExpiresAt.Add(-time.Second) },
		"23 hours":                func(s *scene) { s.lasts(23 * time.Hour) },
		"30 days, long":           func(s *scene) { s.decision.Long = true; s.lasts(30 * day) },
		"90 days, inbound": func(s *scene) {
			s.decision.Long, s.effect().Reversible, s.effect().Outbound = true, true, false
			s.lasts(90 * day)
		},
		"one start under the cap": func(s *scene) { s.subject.Starts["mail"] = 19 },
		"content":                 func(s *scene) { s.content() },
		"content, after its writer changed": func(s *scene) {
			s.content()
			s.upstream = map[string]string{"write": "new"}
		},
		"content, approved again after it was sent": func(s *scene) { s.content(); s.subject.SentDrafts = map[string]int64{s.subject.Draft: 7} },
		"a graduate": func(s *scene) { s.graduated() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			change(s)
			if r := s.rule(t); r.Permit == nil {
				t.Fatalf("%s: %s", r.Reason, r.Cause)
			}
		})
	}
}

func TestGateRefuses(t *testing.T) {
	bot := policy.Person{ID: bo.ID, Bot: true}
	for _, c := range []struct {
		name, want string
		change     func(*scene)
	}{
		{"revoked", "unapproved.*gone", func(s *scene) { s.after = func(g *policy.Signed) { s.gate.Dead[g.ID] = "gone" } }},

		{"an unknown key", "not from a key of ada", func(s *scene) { s.key = "eve" }},
		{"another approver's key", "not from a key of ada", func(s *scene) { s.key = "cy" }},
		{"a signature made for git", "not from a key of ada", func(s *scene) { s.namespace = "git" }},
		{"no signature", "no signature", func(s *scene) { s.after = func(g *policy.Signed) { g.Signature = nil } }},
		{"edited bytes", "the file was edited", func(s *scene) { s.after = func(g *policy.Signed) { g.Bytes = append(g.Bytes, ' ') } }},
		{"a signer who has left", "is not an approver", func(s *scene) { delete(s.gate.Policy.Approvers, "ada") }},
		{"a signer added by its pull request", "was not an approver before", func(s *scene) { delete(s.evidence.Before.Approvers, "ada") }},
		{"a key added by its pull request", "was not an approver before", func(s *scene) {
			s.key, s.gate.Policy.Approvers["ada"] = "bo", cue.Approver{ID: ada.ID, Keys: []string{publicKey("bo")}}
		}},

		{"another repository", "another repository", func(s *scene) { s.decision.Repository.ID = 43 }},
		{"no repository", "no forge here", func(s *scene) { s.decision.Repository.ID, s.gate.Repository.ID = 0, 0 }},
		{"another ledger", "another ledger", func(s *scene) { s.decision.Ledger.First = "d" }},
		{"no ledger", "another ledger", func(s *scene) { s.decision.Ledger.First, s.gate.Ledger.First = "", "" }},
		{"a ledger that is behind it", "has not reached", func(s *scene) { s.decision.Ledger.Sequence = 8 }},
		{"another job", "does not grant this job", func(s *scene) { s.scope().Name = "*" }},
		{"an accept", "does not grant this job", func(s *scene) { s.decision.Kind, s.scope().Result, s.scope().Upstream = policy.Accept, "r", nil }},
		{"changed code", "code changed", func(s *scene) { s.subject.Digest = "new" }},
		{"changed upstream code", "upstream job write", func(s *scene) { s.upstream = map[string]string{"write": "new"} }},
		{"an upstream job that is gone", "upstream jobs", func(s *scene) { s.upstream = nil }},
		{"hidden effects", "are not the job's", func(s *scene) { s.scope().Effects = nil }},
		{"hidden hosts", "are not the job's", func(s *scene) { s.scope().Hosts = nil }},
		{"hidden secrets", "are not the job's", func(s *scene) { s.scope().Secrets = nil }},

		{"no merge", "no merged pull request", func(s *scene) { s.evidence = nil }},
		{"a self-merge", "quorum 1 of 2", func(s *scene) { s.reviewed() }},
		{"the signer's own review", "quorum 1 of 2", func(s *scene) { s.reviewed(review(ada, policy.Approved, 1)) }},
		{"a bot's review", "quorum 1 of 2", func(s *scene) { s.reviewed(review(bot, policy.Approved, 1)) }},
		{"a bot's merge", "quorum 1 of 2", func(s *scene) { s.evidence.Merge.MergedBy = bot }},
		{"an approver's login on another account", "quorum 1 of 2", func(s *scene) { s.evidence.Merge.MergedBy.ID = 77 }},
		{"a deleted account", "quorum 1 of 2", func(s *scene) {
			s.evidence.Merge.MergedBy.ID, s.gate.Policy.Approvers["bo"] = 0, cue.Approver{}
		}},
		{"a dismissed review", "quorum 1 of 2", func(s *scene) { s.reviewed(review(bo, policy.Approved, 1), review(bo, policy.Dismissed, 2)) }},
		{"a review after the merge", "quorum 1 of 2", func(s *scene) { s.reviewed(review(bo, policy.Approved, 11)) }},
		{"a review of other bytes", "came before a change", func(s *scene) {
			s.reviewed(review(bo, policy.Approved, 1))
			s.evidence.Merge.Reviews[0].SameBytes = false
		}},
		{"a force-push in the second of the review", "came before a change", func(s *scene) {
			s.reviewed(review(bo, policy.Approved, 1))
			s.evidence.Merge.ForcePushedAt = noon.Add(time.Minute)
		}},
		{"an objection", "cy objected", func(s *scene) { s.evidence.Merge.Reviews = []policy.Review{review(cy, policy.Objected, 1)} }},
		{"an objector whom it removes", "cy objected", func(s *scene) {
			s.evidence.Merge.Reviews = []policy.Review{review(cy, policy.Objected, 1)}
			delete(s.gate.Policy.Approvers, "cy")
		}},
		{"a signature alone", "no approver approved or merged", func(s *scene) {
			s.evidence.Merge.MergedBy, s.gate.Policy.Quorum, s.evidence.Before.Quorum = eve, 1, 1
		}},
		{"a quorum raised since", "quorum 2 of 3", func(s *scene) { s.gate.Policy.Quorum = 3 }},
		{"a quorum that it lowers", "before its pull request, quorum 1 of 2", func(s *scene) { s.reviewed(); s.gate.Policy.Quorum = 1 }},
		{"a merger whom it adds", "before its pull request, quorum 1 of 2", func(s *scene) { delete(s.evidence.Before.Approvers, "bo") }},

		{"post-dated", "later than its merge", func(s *scene) { s.decision.IssuedAt = noon.Add(15*time.Minute + time.Second) }},
		{"the instant of expiry", "expired at 2027-01-04 16:00 UTC", func(s *scene) { s.gate.Now = s.decision.ExpiresAt }},
		{"over 23 hours", "ceiling of 23h", func(s *scene) { s.lasts(23*time.Hour + time.Second) }},
		{"a year", "ceiling of 30d", func(s *scene) { s.decision.Long = true; s.lasts(365 * day) }},
		{"a thousand years", "ceiling of 30d", func(s *scene) { s.decision.Long, s.decision.ExpiresAt = true, noon.AddDate(1000, 0, 0) }},
		{"reversible but outbound", "ceiling of 30d", func(s *scene) { s.decision.Long, s.effect().Reversible = true, true; s.lasts(31 * day) }},
		{"single-use for 8 days", "ceiling of 7d", func(s *scene) { s.decision.Long, s.decision.Uses = true, 1; s.lasts(8 * day) }},
		{"a ceiling that the policy lowers", "ceiling of 2h", func(s *scene) { s.gate.Policy.Lifetimes.Window = 2 * time.Hour }},

		{"no uses left", "no uses left", func(s *scene) {
			s.decision.Uses, s.after = 2, func(g *policy.Signed) { s.subject.Uses[g.ID] = 2 }
		}},
		{"denied", "denied: no", func(s *scene) { s.subject.Denial = "no" }},
		{"halted", "halted: stop", func(s *scene) { s.subject.Halt = "stop" }},
		{"at its cap", "cap: effect mail", func(s *scene) { s.subject.Starts["mail"] = 20 }},

		{"each-run", "only single-use", func(s *scene) { s.subject.Job.Approval = cue.EachRun }},
		{"money", "only single-use", func(s *scene) { s.effect().Kind, s.decision.Uses = cue.MovesMoney, 2 }},
		{"content with nothing pinned", "pins no content", func(s *scene) { s.content(); s.scope().Draft = "" }},
		{"content for a job that would ignore it", "pins content", func(s *scene) { s.scope().Draft = "x-y" }},
		{"a denied draft", "denied: this draft", func(s *scene) { s.content(); s.subject.DeniedBytes = []string{policy.DraftBytes(s.subject.Draft)} }},
		{"an edit into denied bytes", "its draft was denied", func(s *scene) {
			s.content()
			s.scope().Content = map[string]string{"write/mail.txt": "other"}
			s.subject.DeniedBytes = []string{policy.Fingerprint(s.scope().Content)}
		}},
		{"a second grant for a sent draft", "already sent", func(s *scene) { s.content(); s.subject.SentDrafts = map[string]int64{s.subject.Draft: 8} }},
		{"graduation after nine", "the ledger counts 9", func(s *scene) { s.graduated(); s.streak = 9 }},
		{"graduation of deletion", "can never graduate", func(s *scene) { s.graduated(); s.effect().Kind = cue.DeletesData }},
		{"graduation that the policy bars", "neverGraduate", func(s *scene) { s.graduated(); s.gate.Policy.NeverGraduate = []string{"sends_email"} }},
		{"graduation of each-run", "only a job with approval", func(s *scene) { s.graduated(); s.subject.Job.Approval = cue.EachRun }},
		{"a graduate whose writer changed", "upstream job write", func(s *scene) { s.graduated(); s.upstream = map[string]string{"write": "new"} }},
		{"a graduate with a notice owed", "blocked: the notice", func(s *scene) { s.graduated(); s.subject.NoticeOwed = true }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene()
			c.change(s)
			r := s.rule(t)
			got := string(r.Reason) + ": " + r.Cause
			for part := range strings.SplitSeq(c.want, ".*") {
				if r.Permit != nil || !strings.Contains(got, part) {
					t.Fatalf("got permit %v, %q; want a refusal with %q", r.Permit != nil, got, c.want)
				}
			}
		})
	}
}

func TestAnAnswerHasACeilingToo(t *testing.T) {
	s := newScene()
	s.decision.Kind, s.decision.Jobs, s.decision.Lifts = policy.Resolve, nil, []int{3}
	if _, err := s.gate.Admit(s.sign(t)); err != nil {
		t.Fatal(err)
	}
	s.lasts(8 * day)
	if _, err := s.gate.Admit(s.sign(t)); err == nil {
		t.Fatal("a resolve that lasts 8 days was admitted")
	}
}

func TestGrantsAddUp(t *testing.T) {
	s := newScene()
	unlimited := s.sign(t)
	s.decision.Uses = 1
	s.lasts(9 * time.Hour)
	counted := s.sign(t)
	s.key = "eve"
	s.lasts(10 * time.Hour)
	grants := []*policy.Signed{unlimited, counted, s.sign(t)}
	if p := s.gate.Rule(s.subject, grants).Permit; p == nil || p.Grant != unlimited {
		t.Fatal("a counted use was spent, or a bad grant got in the way, while a grant without a limit was live")
	}
	s.gate.Now = noon.Add(5 * time.Hour)
	if p := s.gate.Rule(s.subject, grants).Permit; p == nil || p.Grant != counted {
		t.Fatal("the remaining grant was not used")
	}
}

func TestRenewalsCloseAfter23Hours(t *testing.T) {
	for _, keepFiles := range []bool{true, false} {
		s := newScene()
		var grants []*policy.Signed
		for hour := range 30 {
			s.gate.Now = noon.Add(time.Duration(hour) * time.Hour)
			if hour%3 == 0 {
				s.decision.IssuedAt, s.evidence.Merge.MergedAt = s.gate.Now, s.gate.Now
				if s.lasts(4 * time.Hour); !keepFiles {
					grants = nil
				}
				grants = append(grants, s.sign(t))
			}
			s.subject.Windows = s.gate.Windows(s.subject.Windows, grants)
			r := s.gate.Rule(s.subject, grants)
			if closed := hour == 23; closed != (r.Permit == nil) || closed && !strings.Contains(r.Cause, "window") {
				t.Fatalf("files kept %v, hour %d: permit %v, %s", keepFiles, hour, r.Permit != nil, r.Cause)
			}
		}
	}
}
