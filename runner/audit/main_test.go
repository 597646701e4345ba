package audit_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/audit"
	"github.com/sluice-ci/sluice/runner/sandbox"
	"github.com/sluice-ci/sluice/runner/stop"
)

func TestMain(m *testing.M) {
	cue.Main()
	os.Exit(m.Run())
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func config() sim.Files {
	return sim.Files{
		"policy/effects.cue": `package policy
effects: mail: {kind: "sends_email", hosts: ["smtp.example.com:587"], maxPerDay: 100}
effects: post: {kind: "publishes", hosts: ["blog.example.com:443"], maxPerDay: 1}
effects: feeds: {kind: "external_api", hosts: ["feeds.example.com:443"], reversible: true, outbound: false}`,
		"jobs/send/send.sh": "send",
		"jobs/send/job.cue": `package jobs
jobs: send: {run: ["send"], effects: ["mail"], retries: 0}`,
		"jobs/more/job.cue": `package jobs
jobs: post: {run: ["post"], effects: ["post"]}
jobs: poll: {run: ["poll"], effects: ["feeds"], retries: 0}
jobs: careful: {run: ["careful"], approval: "each-run"}
jobs: study: {run: ["study"], autonomy: "supervised", outputs: "notes.txt": {}}
jobs: write: {run: ["write"], outputs: "mail.txt": {}}
jobs: reply: {run: ["reply"], needs: ["write"], effects: ["mail"], approval: "content"}`,
	}
}

// A repo is a simulated repository, with a rogue who holds its runner key.
type repo struct {
	*sim.Repo
	t      *testing.T
	serial int
}

// newRepo returns one whose ledger has its first commit.
func newRepo(t *testing.T) *repo { return wrap(t, sim.New(t, config())) }

func wrap(t *testing.T, s *sim.Repo) *repo {
	r := &repo{Repo: s, t: t}
	r.Scripts["study"] = sim.Leave(sim.Files{"notes.txt": "notes"})
	r.Scripts["write"] = func(ctx context.Context, s *sim.Start) sandbox.Result {
		return sim.Leave(sim.Files{"mail.txt": "draft " + s.Process.WorkflowRun})(ctx, s)
	}
	r.Run()
	return r
}

func (r *repo) tip() string { return r.Git.Branch(receipts.Branch) }

func (r *repo) verify(contains ...string) (*audit.Report, error) {
	return audit.Verify(r.t.Context(), audit.Request{Store: r.Git.Store(), Branch: r.Git.Branch(sim.Main), Ledger: r.tip(), Contains: contains})
}

func (r *repo) passes() *audit.Report {
	r.t.Helper()
	report, err := r.verify()
	check(r.t, err)
	return report
}

// failsAt checks that the audit names that commit, for that cause.
func (r *repo) failsAt(commit, cause string) {
	r.t.Helper()
	_, err := r.verify()
	bad, ok := errors.AsType[*receipts.BadCommit](err)
	if _, fault := errors.AsType[*receipts.Fault](err); !ok || !fault || bad.Commit != commit || !strings.Contains(bad.Cause, cause) {
		r.t.Fatalf("want %q at %s, got: %v", cause, commit, err)
	}
}

// ran makes a run that names job, which must end so.
func (r *repo) ran(job string, want receipts.Status) receipts.Entry {
	r.t.Helper()
	e := sim.Entry(r.Run(job), job)
	if e.Status != want {
		r.t.Fatalf("want %s: %+v", want, e)
	}
	return e
}

// granted approves job and runs it once.
func (r *repo) granted(job string, uses int) receipts.Entry {
	r.t.Helper()
	r.Approve(runner.Approval{Jobs: []string{job}, Uses: uses})
	return r.ran(job, receipts.Completed)
}

// sendVerbatim has a new draft written, approved and sent, n times.
func (r *repo) sendVerbatim(n int) (last receipts.Entry) {
	r.t.Helper()
	for range n {
		r.Run("write")
		r.Approve(runner.Approval{Jobs: []string{"reply"}})
		if last = sim.Entry(r.Run(), "reply"); last.Status != receipts.Completed {
			r.t.Fatalf("not sent: %+v", last)
		}
	}
	return last
}

// unknown leaves send indeterminate.
func (r *repo) unknown() receipts.Entry {
	r.t.Helper()
	r.Approve(runner.Approval{Jobs: []string{"send"}})
	r.Scripts["send"] = connectAndFail
	defer delete(r.Scripts, "send")
	return r.ran("send", receipts.Indeterminate)
}

func connectAndFail(ctx context.Context, s *sim.Start) sandbox.Result {
	result := sim.Succeed(ctx, s)
	result.ExitCode = 1
	return result
}

func (r *repo) stop(s stop.Stop) {
	r.Stop(s)
	r.Run()
}

// forge appends what decide does, asking no gate, and signs it with the real key.
func (r *repo) forge(decide func(*receipts.Tx), alter ...func(*receipts.Write)) string {
	r.t.Helper()
	r.serial++
	return r.forgeAs(receipts.Receipt{Run: fmt.Sprint("rogue-", r.serial), StartedAt: r.Now()}, decide, alter...)
}

func (r *repo) forgeAs(run receipts.Receipt, decide func(*receipts.Tx), alter ...func(*receipts.Write)) string {
	r.t.Helper()
	ledger := receipts.New(git.NewRemote(r.Git, git.NewStore()), run)
	check(r.t, ledger.Follow(r.t.Context(), r.tip(), []cue.RunnerKey{{Key: sim.RunnerKey(0).Line}, {Key: sim.RunnerKey(1).Line}}))
	w := receipts.Write{Key: sim.RunnerKey(0).Runner, Now: r.Now(), Source: r.Git.Branch(sim.Main), Subject: "Record",
		Decide: func(tx *receipts.Tx) { tx.Touch(); decide(tx) }}
	for _, change := range alter {
		change(&w)
	}
	check(r.t, ledger.Commit(r.t.Context(), w, func(context.Context, time.Duration) {}))
	return r.tip()
}

func nothing(*receipts.Tx) {}

// again claims as e once did, now and for a new slot, and then lets alter at it.
func (r *repo) again(e receipts.Entry, alter func(*receipts.Entry, *receipts.Claim)) func(*receipts.Tx) {
	return func(tx *receipts.Tx) {
		e, said := e, *e.Authority
		said.Claim, said.At, said.Source = tx.Receipt.Run, r.Now(), r.Git.Branch(sim.Main)
		e.Status, e.Reached, e.Authority, e.Slot = receipts.Running, nil, &said, &receipts.Slot{Key: "run:" + tx.Receipt.Run}
		claim := &receipts.Claim{ID: said.Claim, Run: tx.Receipt.Run, Slot: *e.Slot, Digest: e.Digest, Grant: said.Grant,
			Effects: e.Effects, At: said.At, Deadline: said.At.Add(time.Minute)}
		if alter != nil {
			alter(&e, claim)
		}
		state := tx.Edit(e.Name)
		if state.Claim = claim; state.Uses == nil {
			state.Uses = map[string]int{}
		}
		state.Uses[said.Grant]++
		tx.Enter(e)
	}
}

// merged merges a grant for job, and returns it with true evidence. No run has seen it.
func (r *repo) merged(job string) *policy.Signed {
	r.t.Helper()
	id := r.Approve(runner.Approval{Jobs: []string{job}})
	for _, d := range r.Open().Decisions() {
		if d.ID == id {
			return d.Signed
		}
	}
	r.t.Fatal("the grant is not on the default branch")
	return nil
}

// honour records a decision as a run does.
func (r *repo) honour(s *policy.Signed) func(*receipts.Tx) {
	return func(tx *receipts.Tx) {
		tx.Decisions[s.ID] = &receipts.Known{Expires: s.ExpiresAt}
		tx.Honour(s)
		tx.Note(receipts.Event{Kind: string(s.Kind), At: r.Now(), By: s.Signer, Decision: s.ID, Issue: s.Evidence.Merge.Pull})
		if s.Kind == policy.Grant {
			tx.Edit(s.Jobs[0].Name).Windows = []policy.Window{{Start: s.IssuedAt, Until: s.ExpiresAt}}
		}
	}
}

// rewrite makes the tip a copy of itself with old replaced in one file, signed with the real key.
func (r *repo) rewrite(path, old, new string) string {
	r.t.Helper()
	store := r.Git.Store()
	tip, err := store.Commit(r.tip())
	check(r.t, err)
	tree, changes := r.Ledger(), map[string]git.Change{}
	paths, err := store.Diff(tip.Parents[0], tip.Hash)
	check(r.t, err)
	for _, name := range paths {
		blob, err := tree.Hash(name)
		changes[name] = git.Change{Blob: blob, Delete: err != nil}
	}
	data, err := fs.ReadFile(tree, path)
	if check(r.t, err); !strings.Contains(string(data), old) {
		r.t.Fatalf("%s does not hold %q:\n%s", path, old, data)
	}
	changes[path] = git.Change{Data: []byte(strings.Replace(string(data), old, new, 1)), Delete: old == ""}
	commit, err := store.Write(git.NewCommit{Parent: tip.Parents[0], Changes: changes, Message: tip.Message, Time: tip.Time, Sign: sim.RunnerKey(0).SignCommit})
	check(r.t, err)
	r.Git.SetBranch(receipts.Branch, commit)
	return commit
}

// child writes a commit on parent, or with merged on that one's files, and moves no branch.
func (r *repo) child(parent, merged string, files sim.Files) string {
	r.t.Helper()
	changes := map[string]git.Change{}
	for path, content := range files {
		changes[path] = git.Change{Data: []byte(content)}
	}
	commit, err := r.Git.Store().Write(git.NewCommit{Parent: parent, Merge: merged, Changes: changes, Time: r.Now()})
	check(r.t, err)
	return commit
}

// listKeys makes those the policy's runner keys.
func (r *repo) listKeys(entries ...string) {
	r.Push(sim.Files{"policy/people.cue": sim.People(entries...)})
}

func inUse(key int) string { return fmt.Sprintf("{key: %q}", sim.RunnerKey(key).Line) }

func retired(key int, last string) string {
	return fmt.Sprintf("{key: %q, lastCommit: %q}", sim.RunnerKey(key).Line, last)
}

func signedBy(key int) func(*receipts.Write) {
	return func(w *receipts.Write) { w.Key = sim.RunnerKey(key).Runner }
}

func at(source string) func(*receipts.Write) { return func(w *receipts.Write) { w.Source = source } }
