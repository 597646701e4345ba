package sim

import (
	"bytes"
	"fmt"
	"strings"
	"sync"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/stop"
)

// The accounts on the forge. Every run acts as Bot.
var (
	Ada = policy.Person{ID: 1001, Login: "ada"}
	Bo  = policy.Person{ID: 1002, Login: "bo"}
	Bot = policy.Person{ID: 1003, Login: "runner", Bot: true}
)

// A Key is a key pair. Line is its public half, as a policy lists it.
type Key struct {
	*keys.Runner
	Line   string
	signer ssh.Signer
}

// keyring holds ada's key, bo's, and then the runners'.
var keyring = sync.OnceValue(func() (ring [5]Key) {
	for i := range ring {
		private, public, err := keys.GenerateRunner()
		if ring[i].Line = strings.TrimSpace(public); err == nil {
			ring[i].Runner, err = keys.ParseRunner(private)
		}
		if err == nil {
			ring[i].signer, err = ssh.ParsePrivateKey([]byte(private))
		}
		if err != nil {
			panic(err)
		}
	}
	return ring
})

// RunnerKey returns one of three keys. A new repository lists only number 0.
func RunnerKey(i int) Key { return keyring()[2+i] }

// People returns policy/people.cue, with those entries as its runnerKeys.
func People(runnerKeys ...string) string {
	return fmt.Sprintf("package policy\n\napprovers: ada: {id: %d, keys: [%q]}\napprovers: bo: {id: %d, keys: [%q]}\nrunnerKeys: [%s]\n",
		Ada.ID, keyring()[0].Line, Bo.ID, keyring()[1].Line, strings.Join(runnerKeys, ", "))
}

// Unseal opens a private output with ada's key.
func Unseal(sealed []byte) ([]byte, error) { return keyring()[0].Unseal(sealed) }

// Open reads the world as a person's command does.
func (r *Repo) Open() *runner.World {
	r.t.Helper()
	world, err := runner.Open(r.t.Context(), r.Process().Source())
	r.check(err)
	return world
}

// Approve merges the grant that `sluice approve` would make, and returns its identity.
func (r *Repo) Approve(a runner.Approval) string {
	r.t.Helper()
	a.Unseal = Unseal
	request, err := r.Open().Approve(r.t.Context(), a)
	r.check(err)
	return r.Decide(request)
}

// Accept merges the decision of `sluice accept`.
func (r *Repo) Accept(job string) string {
	r.t.Helper()
	request, err := r.Open().Accept(r.t.Context(), job, Unseal)
	r.check(err)
	return r.Decide(request)
}

// Resolve merges the decision of `sluice resolve`.
func (r *Repo) Resolve(job string, outcome policy.Outcome, reply string) string {
	r.t.Helper()
	request, err := r.Open().Resolve(job, outcome, reply)
	r.check(err)
	return r.Decide(request)
}

// Decide has ada sign request and bo merge it, and returns its identity.
func (r *Repo) Decide(request *runner.Request) string {
	r.t.Helper()
	id, pull := r.Offer(request)
	r.Merge(pull)
	return id
}

// Offer has ada sign request and open its pull request.
func (r *Repo) Offer(request *runner.Request) (id string, pull int) {
	r.t.Helper()
	request.Decision.Signer = Ada.Login
	data, err := request.Decision.Encode()
	r.check(err)
	signature, err := sshsig.Sign(bytes.NewReader(data), keyring()[0].signer, sshsig.HashSHA512, keys.GrantNamespace)
	r.check(err)
	id = policy.Hash(data)
	changes := map[string]git.Change{policy.Path(id): {Data: data}, policy.Path(id) + policy.SignatureSuffix: {Data: sshsig.Armor(signature)}}
	for _, draft := range request.Shown {
		if request.Decision.Kind != policy.Grant {
			break
		}
		if draft.Private {
			draft.Data, err = runner.Seal(r.Open().Policy, draft.Data)
			r.check(err)
		}
		changes[policy.ContentPath(id, draft.Job, draft.Name, draft.Private)] = git.Change{Data: draft.Data}
	}
	branch := runner.DecisionBranch(id)
	r.Git.SetBranch(branch, r.commit(Main, request.Title(), changes))
	opened, err := r.Forge.As(Ada).CreatePull(r.t.Context(), branch, Main, request.Title(), "")
	r.check(err)
	return id, opened.Number
}

// Merge has bo squash a pull request of one commit onto the default branch.
func (r *Repo) Merge(number int) {
	r.t.Helper()
	pull, err := r.Forge.As(Bo).Pull(r.t.Context(), number)
	r.check(err)
	store := r.Git.Store()
	head, err := store.Commit(pull.Head)
	r.check(err)
	paths, err := store.Diff(head.Parents[0], head.Hash)
	r.check(err)
	tree, err := store.Tree(head.Hash)
	r.check(err)
	changes := map[string]git.Change{}
	for _, path := range paths {
		blob, err := tree.Hash(path)
		changes[path] = git.Change{Blob: blob, Delete: err != nil}
	}
	commit := r.commit(Main, fmt.Sprintf("%s (#%d)", pull.Title, number), changes)
	r.Forge.merged(number, commit)
	r.Forge.advance(commit, true)
	r.Git.SetBranch(pull.Branch, "")
}

// Stop has ada file a halt, a denial or a revocation, and returns its issue.
func (r *Repo) Stop(s stop.Stop) int {
	r.t.Helper()
	issue, err := stop.File(r.t.Context(), r.Forge.As(Ada), s, string(s.Kind), "", "")
	r.check(err)
	return issue.Number
}
