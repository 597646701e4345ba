package audit_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/stop"
)

// A forgery builds on an honest ledger, and returns the commit to blame.
type forgery struct {
	name, cause string
	commit      func(r *repo) string
}

func catches(t *testing.T, forgeries []forgery) {
	for _, f := range forgeries {
		t.Run(f.name, func(t *testing.T) {
			r := newRepo(t)
			r.failsAt(f.commit(r), f.cause)
		})
	}
}

// Each forgery below differs from one of these in one fact.
func TestTheRogueCanWriteWhatIsAllowed(t *testing.T) {
	r := newRepo(t)
	r.forge(r.again(r.granted("send", 2), nil))
	r.forge(r.honour(r.merged("post")))
	r.forge(nothing)
	r.rewrite("state/head.json", `"format": 1`, `"format":  1`)
	if report := r.passes(); len(report.Jobs) != 2 || report.Decisions != 2 {
		t.Fatalf("%+v", report)
	}
}

func TestTheChain(t *testing.T) {
	head := func(old, new string) func(*repo) string {
		return func(r *repo) string { r.forge(nothing); return r.rewrite("state/head.json", old, new) }
	}
	catches(t, []forgery{
		{"a gap in the sequence", "sequence number 3 where 2", head(`"sequence": 2`, `"sequence": 3`)},
		{"another first commit", "belongs to the ledger that began with", head(`"first_commit": "`, `"first_commit": "0`)},
		{"another repository", "repository with id 43", head(`"repository": 42`, `"repository": 43`)},
		{"no format", "incomplete", head(`"format": 1`, `"format": 0`)},
		{"no receipt", "cannot be read", head(`rogue-1.json`, `rogue-2.json`)},
		{"a receipt of another kind", "not a statement", func(r *repo) string {
			r.forge(nothing)
			return r.rewrite("receipts/2027/01/04/rogue-1.json", "receipt/v1", "other/v1")
		}},
		{"a receipt of another repository", "name different repositories", func(r *repo) string {
			r.forge(nothing)
			return r.rewrite("receipts/2027/01/04/rogue-1.json", `"id": 0`, `"id": 7`)
		}},
		{"a missing state file", "state/books.json cannot be read", func(r *repo) string { r.forge(nothing); return r.rewrite("state/books.json", "", "") }},
		{"a job in two files", "does not belong", func(r *repo) string {
			r.forge(nothing)
			r.rewrite("state/jobs-0.json", "{", `{"twin": {}`)
			return r.rewrite("state/jobs-1.json", "{", `{"twin": {}`)
		}},
		{"a commit dated back", "after a commit of", func(r *repo) string {
			return r.forge(nothing, func(w *receipts.Write) { w.Now = w.Now.Add(-6 * time.Minute) })
		}},
		{"a key that no policy lists", "not signed by a runner key", func(r *repo) string { return r.forge(nothing, signedBy(1)) }},
		{"a key that was listed only later", "not signed by a runner key", func(r *repo) string {
			defer r.listKeys(inUse(0), inUse(1))
			return r.forge(nothing, signedBy(1))
		}},
		{"a key that only a pull request lists", "cannot be shown", func(r *repo) string {
			side, err := r.Git.Store().Write(git.NewCommit{Parent: r.Git.Branch(sim.Main), Changes: map[string]git.Change{"policy/people.cue": {Data: []byte(sim.People(inUse(1)))}}})
			check(r.t, err)
			return r.forge(nothing, signedBy(1), at(side))
		}},
		{"a key that came and went inside a merged pull request", "cannot be shown", func(r *repo) string {
			people := func(key int) sim.Files { return sim.Files{"policy/people.cue": sim.People(inUse(key))} }
			side := r.child(r.Git.Branch(sim.Main), "", people(1))
			r.Forge.Force(sim.Main, r.child(r.Git.Branch(sim.Main), r.child(side, "", people(0)), nil))
			r.forge(nothing, signedBy(1), at(side))
			defer r.forge(nothing)
			return r.tip()
		}},
		{"a pull request's commit, after a run on the other side", "cannot be shown", func(r *repo) string {
			side := r.child(r.Git.Branch(sim.Main), "", sim.Files{"notes.md": "side"})
			r.granted("send", 0)
			r.Forge.Force(sim.Main, r.child(r.Git.Branch(sim.Main), side, nil))
			return r.forge(nothing, at(side))
		}},
		{"a key retired by then", "had already retired", func(r *repo) string {
			r.listKeys(retired(0, r.tip()), inUse(1))
			defer r.listKeys(inUse(0))
			return r.forge(nothing)
		}},
		{"a retired key under the old policy", "has retired the key", func(r *repo) string {
			old := r.Git.Branch(sim.Main)
			r.listKeys(retired(0, r.tip()), inUse(1))
			return r.forge(nothing, at(old))
		}},
		{"a key retired on another history", "has retired the key", func(r *repo) string {
			r.listKeys(retired(0, strings.Repeat("a", 40)), inUse(1))
			return r.tip()
		}},
		{"a key that today's policy has dropped", "today's policy does not list", func(r *repo) string {
			r.listKeys(inUse(1))
			return r.tip()
		}},
		{"a return to an older policy", "goes back", func(r *repo) string {
			old := r.Git.Branch(sim.Main)
			r.listKeys(inUse(1))
			r.forge(nothing, signedBy(1))
			return r.forge(nothing, at(old))
		}},
		{"a source with a broken policy", "no valid policy", func(r *repo) string {
			r.Push(sim.Files{"policy/broken.cue": "package policy\nquorum: 99"})
			defer r.Push(sim.Files{"policy/broken.cue": ""})
			return r.forge(nothing)
		}},
		{"a receipt that shrinks", "lost part", func(r *repo) string {
			run := receipts.Receipt{Run: "rogue"}
			r.forgeAs(run, func(tx *receipts.Tx) { tx.Note(receipts.Event{Kind: "answer"}) })
			return r.forgeAs(run, nothing)
		}},
	})
}

func TestANewerFormatSaysToUpgrade(t *testing.T) {
	r := newRepo(t)
	r.forge(nothing)
	r.rewrite("state/head.json", `"format": 1`, `"format": 2`)
	_, err := r.verify()
	if fault, ok := errors.AsType[*receipts.Fault](err); !ok || fault.Next != "upgrade Sluice" {
		t.Fatal(err)
	}
}

type (
	entry = receipts.Entry
	claim = receipts.Claim
)

func TestStartsThatTheGateRefuses(t *testing.T) {
	// after runs a job under a grant, lets something happen, and starts it again.
	after := func(job string, uses int, happen func(*repo, entry)) func(*repo) string {
		return func(r *repo) string {
			e := r.granted(job, uses)
			happen(r, e)
			return r.forge(r.again(e, nil))
		}
	}
	altered := func(alter func(*entry, *claim)) func(*repo) string {
		return func(r *repo) string { return r.forge(r.again(r.granted("send", 0), alter)) }
	}
	catches(t, []forgery{
		{"no such grant", "has not honoured", altered(func(e *entry, _ *claim) { e.Authority.Grant = policy.Hash(nil) })},
		{"another job's grant", "does not grant this job", altered(func(e *entry, _ *claim) { e.Name = "post" })},
		{"no such job", "missing or invalid", altered(func(e *entry, _ *claim) { e.Name = "ghost" })},
		{"expired", "it expired", after("send", 0, func(r *repo, _ entry) { r.Advance(4 * time.Hour) })},
		{"used up", "no uses left", after("send", 1, func(*repo, entry) {})},
		{"changed code", "code changed", after("send", 0, func(r *repo, _ entry) { r.Push(sim.Files{"jobs/send/send.sh": "sand"}) })},
		{"halted", "(halted)", after("send", 0, func(r *repo, _ entry) { r.stop(stop.Stop{Kind: stop.Halt}) })},
		{"denied", "(denied)", after("send", 0, func(r *repo, _ entry) { r.stop(stop.Stop{Kind: stop.Deny, Job: "send"}) })},
		{"revoked", "revoked by ada", after("send", 0, func(r *repo, e entry) { r.stop(stop.Stop{Kind: stop.Revoke, Grants: []string{e.Authority.Grant}}) })},
		{"over a cap that the state forgot", "maxPerDay", after("post", 0, func(r *repo, _ entry) { r.forge(func(tx *receipts.Tx) { clear(tx.Starts) }) })},
		{"its signer has left", "not an approver", after("send", 0, func(r *repo, _ entry) {
			r.Push(sim.Files{"policy/people.cue": strings.Replace(sim.People(inUse(0)), "approvers: ada", "approvers: al", 1)})
		})},
		{"its signature was deleted", "no signature", after("send", 0, func(r *repo, e entry) { r.Push(sim.Files{policy.Path(e.Authority.Grant) + ".sig": ""}) })},
		{"deleted and put back", "removed from the default branch", after("send", 0, func(r *repo, e entry) {
			path := policy.Path(e.Authority.Grant)
			data, err := fs.ReadFile(r.Open().Tree, path)
			check(r.t, err)
			r.Push(sim.Files{path: ""})
			r.Push(sim.Files{path: string(data)})
		})},
		{"a window of renewals has closed", "window of renewals closed", func(r *repo) string {
			r.Approve(runner.Approval{Jobs: []string{"send"}, TTL: 22 * time.Hour})
			r.Run()
			r.Advance(21 * time.Hour)
			e := r.granted("send", 0)
			r.Advance(2 * time.Hour)
			return r.forge(r.again(e, nil))
		}},
		{"under code that has since been replaced", "goes back", func(r *repo) string {
			e, old := r.granted("send", 0), r.Git.Branch(sim.Main)
			r.Push(sim.Files{"jobs/send/send.sh": "sand"})
			r.Run()
			return r.forge(r.again(e, func(e *entry, _ *claim) { e.Authority.Source = old }), at(old))
		}},
		{"judged at an earlier time", "says that the gate judged", func(r *repo) string {
			e := r.granted("send", 0)
			r.Advance(5 * time.Hour)
			return r.forge(r.again(e, func(late *entry, c *claim) { late.Authority.At, c.At = e.Authority.At, e.Authority.At }))
		}},
		{"judged at a later time", "says that the gate judged", altered(func(e *entry, c *claim) { c.At = c.At.Add(time.Hour); e.Authority.At = c.At })},
		{"a slot twice", "a second time for slot", func(r *repo) string {
			e := r.granted("send", 0)
			return r.forge(r.again(e, func(twice *entry, c *claim) { twice.Slot, c.Slot = e.Slot, *e.Slot }))
		}},
		{"a slot that was resolved as sent", "a second time for slot", func(r *repo) string {
			e := r.unknown()
			r.Resolve("send", policy.Sent, "")
			r.Run()
			return r.forge(r.again(e, func(twice *entry, c *claim) { twice.Slot, c.Slot = e.Slot, *e.Slot }))
		}},
		{"over an open claim", "still open", func(r *repo) string { return r.forge(r.again(r.unknown(), nil)) }},
		{"a draft twice", "already sent", func(r *repo) string {
			r.Run("write")
			first := r.merged("reply")
			r.Advance(time.Minute)
			second := r.merged("reply")
			e := sim.Entry(r.Run(), "reply")
			r.forge(func(tx *receipts.Tx) { clear(tx.Edit("reply").Drafts) })
			return r.forge(r.again(e, func(e *entry, c *claim) {
				e.Authority.Grant, e.Authority.Pull, c.Grant, c.Draft = second.ID, second.Evidence.Merge.Pull, second.ID, first.Jobs[0].Draft
			}))
		}},
		{"graduated on a streak that a denial ended", "the ledger counts 0", func(r *repo) string {
			r.sendVerbatim(10)
			r.Approve(runner.Approval{Jobs: []string{"reply"}, Graduate: true})
			e := r.ran("reply", receipts.Completed)
			r.stop(stop.Stop{Kind: stop.Deny, Job: "reply", Draft: "a-b"})
			return r.forge(r.again(e, nil))
		}},
		{"after other upstream code has run", "write has since run as other code", func(r *repo) string {
			const job = "package jobs\njobs: relay: {run: [\"send\"], needs: [\"write\"], effects: [\"mail\"]}"
			r.Push(sim.Files{"jobs/relay/job.cue": job})
			r.Run("write")
			e := r.granted("relay", 0)
			r.Push(sim.Files{"jobs/more/extra.sh": "other"})
			r.Run("write")
			r.Push(sim.Files{"jobs/more/extra.sh": ""})
			return r.forge(r.again(e, nil))
		}},
		{"other approvers", "who allowed it", altered(func(e *entry, _ *claim) { e.Authority.Approvers = []string{"ada", "cy"} })},
		{"another digest", "what job send ran", altered(func(e *entry, _ *claim) { e.Digest = policy.Hash(nil) })},
		{"another source", "who allowed it", altered(func(e *entry, _ *claim) { e.Authority.Source = strings.Repeat("a", 40) })},
		{"passed off as repeatable", "claim of job send misstates", altered(func(_ *entry, c *claim) { c.Repeatable = true })},
		{"finished, and never claimed", "without a claim", altered(func(e *entry, _ *claim) { e.Status = receipts.Completed })},
		{"a claim that the state lacks", "without a claim", altered(func(_ *entry, c *claim) { c.ID = "other" })},
	})
}

func TestJobsThatRanWithoutAuthority(t *testing.T) {
	enter := func(job string, alter func(*entry)) func(*repo) string {
		return func(r *repo) string {
			e := entry{Name: job, Digest: r.Open().Code.Digest(job), Status: receipts.Completed, Attempts: 1}
			alter(&e)
			return r.forge(func(tx *receipts.Tx) { tx.Enter(e) })
		}
	}
	catches(t, []forgery{
		{"with effects", "with effects and without a grant", enter("send", func(e *entry) { e.Effects = []string{"mail"} })},
		{"with traffic", "with effects and without a grant", enter("write", func(e *entry) { e.Reached = []receipts.Traffic{{Address: "example.com:443"}} })},
		{"hiding its effects", "needs a grant", enter("send", func(*entry) {})},
		{"gated without effects, and failed", "needs a grant", enter("careful", func(e *entry) { e.Status = receipts.Failed })},
		{"with code from elsewhere", "never had on the default branch", enter("write", func(e *entry) { e.Digest = policy.Hash(nil) })},
	})
}

func TestDecisionsThatWereNotEarned(t *testing.T) {
	evidence := func(alter func(*repo, *policy.Evidence)) func(*repo) string {
		return func(r *repo) string {
			grant := r.merged("send")
			alter(r, grant.Evidence)
			return r.forge(r.honour(grant))
		}
	}
	catches(t, []forgery{
		{"short of the quorum", "quorum 1 of 2", evidence(func(_ *repo, e *policy.Evidence) { e.Merge.MergedBy = sim.Ada })},
		{"a lower quorum before", "misstates the approvers", evidence(func(_ *repo, e *policy.Evidence) { e.Before.Quorum = 1 })},
		{"another approver before", "misstates the approvers", evidence(func(_ *repo, e *policy.Evidence) { e.Before.Approvers["eve"] = cue.Approver{ID: 9} })},
		{"another pull request's merge", "had not brought", evidence(func(r *repo, e *policy.Evidence) {
			e.Merge.Before, e.Merge.After = e.Merge.After, r.Push(sim.Files{"notes.md": "later"})
		})},
		{"a merge off the branch", "cannot be shown", evidence(func(_ *repo, e *policy.Evidence) { e.Merge.Before = strings.Repeat("a", 40) })},
		{"before its merge", "had not brought", func(r *repo) string {
			grant := r.merged("send")
			return r.forge(r.honour(grant), at(grant.Evidence.Merge.Before))
		}},
		{"a record of other bytes", "holds other bytes", func(r *repo) string {
			grant := r.merged("send")
			grant.ID = policy.Hash(nil)
			return r.forge(r.honour(grant))
		}},
		{"in another's name", "misstates the kind, the signer", func(r *repo) string {
			grant := r.merged("send")
			grant.Signer = "bo"
			return r.forge(r.honour(grant))
		}},
		{"twice", "a second time", func(r *repo) string {
			grant := r.merged("send")
			r.Run()
			return r.forge(r.honour(grant))
		}},
		{"in no window", "missing from the window", func(r *repo) string {
			honour := r.honour(r.merged("send"))
			return r.forge(func(tx *receipts.Tx) { honour(tx); tx.Edit("send").Windows = nil })
		}},
		{"an accept short of the quorum", "quorum 1 of 2", func(r *repo) string {
			r.ran("study", receipts.Gated)
			r.Accept("study")
			accept := r.Open().Decisions()[0].Signed
			accept.Evidence.Merge.MergedBy = sim.Ada
			return r.forge(r.honour(accept))
		}},
		{"an expired resolve", "it expired", func(r *repo) string {
			r.stop(stop.Stop{Kind: stop.Halt, Job: "send"})
			r.Resolve("send", "", "")
			resolve := r.Open().Decisions()[0].Signed
			r.Advance(resolve.ExpiresAt.Sub(r.Now()))
			return r.forge(r.honour(resolve))
		}},
	})
}

func TestStateThatAllowsTooMuch(t *testing.T) {
	after := func(honest func(*repo), decide func(*receipts.Tx)) func(*repo) string {
		return func(r *repo) string { honest(r); return r.forge(decide) }
	}
	sent := func(r *repo) { r.granted("send", 1) }
	unknown := func(r *repo) { r.unknown() }
	revoked := func(r *repo) {
		r.stop(stop.Stop{Kind: stop.Revoke, Grants: []string{r.granted("send", 0).Authority.Grant}})
	}
	catches(t, []forgery{
		{"a claim with no entry", "no receipt accounts for", after(sent, func(tx *receipts.Tx) { tx.Edit("send").Claim = &claim{ID: "c"} })},
		{"a claim cleared", "vanishes or changes", after(unknown, func(tx *receipts.Tx) { tx.Edit("send").Claim = nil })},
		{"a job dropped with its claim", "vanishes or changes", after(unknown, func(tx *receipts.Tx) { delete(tx.Jobs, "send") })},
		{"a use returned", "a use that job send spent", after(sent, func(tx *receipts.Tx) { clear(tx.Edit("send").Uses) })},
		{"a revocation undone", "revocation of grant", after(revoked, func(tx *receipts.Tx) { clear(tx.Dead) })},
		{"a revocation not kept", "revocation of grant", func(r *repo) string {
			e := r.granted("send", 0)
			return r.forge(func(tx *receipts.Tx) { tx.Note(receipts.Event{Kind: "revoke", Decision: e.Authority.Grant}) })
		}},
		{"a halt lifted", "without a resolve", after(func(r *repo) { r.stop(stop.Stop{Kind: stop.Halt}) }, func(tx *receipts.Tx) { tx.Stops = nil })},
		{"a halt not kept", "lacks the halt", after(sent, func(tx *receipts.Tx) { tx.Note(receipts.Event{Kind: "halt", Issue: 9}) })},
		{"a streak padded", "counts 10 verbatim sends of job reply, and the receipts show 2",
			after(func(r *repo) { r.sendVerbatim(2) }, func(tx *receipts.Tx) { tx.Edit("reply").Streak = 10 })},
		{"a streak kept through an edit", "the receipts show 0", after(func(r *repo) {
			r.sendVerbatim(1)
			r.Run("write")
			r.Approve(runner.Approval{Jobs: []string{"reply"}, Edit: func(runner.Shown) ([]byte, error) { return []byte("edited"), nil }})
			r.Run()
		}, func(tx *receipts.Tx) { tx.Edit("reply").Streak = 1 })},
		{"a denied draft forgotten", "denial of a draft",
			after(func(r *repo) { r.stop(stop.Stop{Kind: stop.Deny, Job: "reply", Draft: "a-b"}) }, func(tx *receipts.Tx) { tx.Edit("reply").DeniedBytes = nil })},
		{"a window forgotten", "window of renewals", after(func(r *repo) { r.granted("send", 0) }, func(tx *receipts.Tx) { tx.Edit("send").Windows = nil })},
		{"a result released", "without an accept", after(func(r *repo) { r.ran("study", receipts.Gated) }, func(tx *receipts.Tx) {
			state := tx.Edit("study")
			state.Result, state.Pending = state.Pending, nil
		})},
		{"a claim expired early", "not overdue", func(r *repo) string {
			r.forge(r.again(r.granted("send", 0), nil))
			return r.forge(func(tx *receipts.Tx) {
				tx.Edit("send").Claim.Unknown = true
				tx.Note(receipts.Event{Kind: "claim-expired", Job: "send", Claim: "rogue-1", At: r.Now()})
			})
		}},
		{"an outcome changed", "changes the outcome", func(r *repo) string {
			e, last := r.unknown(), r.lastReceipt()
			e.Status, e.Reached = receipts.Failed, nil
			return r.forgeAs(last, func(tx *receipts.Tx) { tx.Enter(e) })
		}},
		{"another run's start settled", "misstates what job", func(r *repo) string {
			e := r.unknown()
			return r.forge(func(tx *receipts.Tx) { tx.Enter(e) })
		}},
	})
}

func (r *repo) lastReceipt() (last receipts.Receipt) {
	check(r.t, r.Open().Ledger.History(r.t.Context(), time.Time{}, func(receipt receipts.Receipt) bool { last = receipt; return false }))
	return last
}

func TestACheckpointShowsARewind(t *testing.T) {
	r := newRepo(t)
	first := r.tip()
	r.granted("send", 1)
	last := r.tip()
	_, err := r.verify(first, last[:12])
	check(t, err)
	r.Git.SetBranch(receipts.Branch, first)
	r.passes()
	_, err = r.verify(first, last)
	if fault, ok := errors.AsType[*receipts.Fault](err); !ok || !strings.Contains(fault.Cause, fmt.Sprint("does not contain commit ", last)) {
		t.Fatal(err)
	}
}
