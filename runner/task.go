package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/code"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// An Executor runs one program. Outside tests and the demo it is the sandbox.
type Executor interface {
	// Run returns an error only if the program never started.
	Run(ctx context.Context, spec sandbox.Spec) (sandbox.Result, error)
}

// A task is one job at one slot, with all that it will be given. It holds no
// reference into the ledger's state, so that it can run beside the planner.
type task struct {
	job  *cue.Job
	code *code.Set
	// source is the commit that code was read from.
	source string
	slot   receipts.Slot
	entry  receipts.Entry
	// stored maps paths under SLUICE_IN to what the ledger holds for them.
	stored map[string]receipts.Output
	spec   sandbox.Spec
	// private holds the bytes that must not reach a log or the ledger, by name.
	private map[string]string

	// reliances are those of the grants that were on the default branch beside its code.
	reliances []reliance

	vault  vault
	loaded bool
	log    io.Writer
	// deadline is when the job is stopped, and why.
	deadline time.Time
	overtime error

	// The rest is set only for a gated job.
	permit  *policy.Permit
	lineage string
}

// A vault puts files into the ledger and takes them out, encrypting private
// ones. Without a key it is for a trial, whose ledger is never written.
type vault struct {
	ledger *receipts.Ledger
	key    *keys.Runner
	policy *cue.Policy
}

func (v vault) keep(plain []byte, private bool) (receipts.Output, error) {
	if !private || v.key == nil {
		return v.ledger.Keep(plain, plain, false), nil
	}
	sealed, err := Seal(v.policy, plain)
	o := v.ledger.Keep(plain, sealed, true)
	o.SealedTo = runnerKeyring(v.policy)
	return o, err
}

// Seal encrypts plain to the policy's approvers and its runner keys in use.
func Seal(p *cue.Policy, plain []byte) ([]byte, error) {
	var lines []string
	for _, a := range p.Approvers {
		lines = append(lines, a.Keys...)
	}
	for _, k := range p.RunnerKeys {
		if k.LastCommit == "" {
			lines = append(lines, k.Key)
		}
	}
	to := make([]keys.Public, len(lines))
	for i, line := range lines {
		var err error
		if to[i], err = keys.Parse(line); err != nil {
			return nil, err
		}
	}
	return keys.Seal(plain, to)
}

// Unseal decrypts a private output.
type Unseal func(sealed []byte) ([]byte, error)

// ReadOutput returns the plain bytes of a file in the ledger.
func (w *World) ReadOutput(ctx context.Context, o receipts.Output, unseal Unseal) ([]byte, error) {
	return readOutput(ctx, w.Ledger, o, unseal)
}

func readOutput(ctx context.Context, ledger *receipts.Ledger, o receipts.Output, unseal Unseal) ([]byte, error) {
	data, err := ledger.Read(ctx, o)
	if err == nil && o.Private {
		data, err = unseal(data)
	}
	if err == nil && policy.Hash(data) != o.SHA256 {
		err = errors.New("its bytes are not those that its hash names")
	}
	return data, err
}

// newTask gathers what step's job will be given. It reads no file yet.
func (w *World) newTask(p *planner, step *Step, key *keys.Runner) (*task, error) {
	job, state := step.job, p.state.Job(step.Name)
	effectID := policy.Hash(fmt.Appendf(nil, "%d\n%s\n%s", w.Repo.ID, job.Name, step.Slot.Key))[:32]
	t := &task{
		job: job, code: w.Code, source: w.Tip, slot: *step.Slot, permit: step.permit, vault: vault{w.Ledger, key, w.Policy},
		entry:  receipts.Entry{Name: job.Name, Digest: step.Digest, Slot: step.Slot, EffectID: effectID, Effects: step.Effects},
		stored: map[string]receipts.Output{}, private: map[string]string{},
		spec: sandbox.Spec{
			Argv: job.Run, Dir: job.Dir, Timeout: job.Timeout, Limits: sandbox.Limits(w.Code.Policy.Limits),
			In:  sandbox.Files{"inputs.json": {Data: job.Inputs}},
			Env: map[string]string{"SLUICE_JOB": job.Name, "SLUICE_SLOT": step.Slot.Time.Format(time.RFC3339), "SLUICE_EFFECT_ID": effectID},
		},
	}
	t.reliances = w.decisions.reliances[job.Name]
	maps.Copy(t.spec.Env, job.Env)
	t.addAct(p.cycle.Template(job.Name).Act)
	if state.Result != nil {
		for _, outputs := range []map[string]receipts.Output{state.Result.Earlier, state.Result.Outputs} {
			for name, o := range outputs {
				t.stored["previous/"+name] = o
			}
		}
	}
	if state.Reply != "" {
		t.spec.In["reply.txt"] = sandbox.File{Data: []byte(state.Reply)}
	}
	if h := p.state.Job(job.Judges).Handoff; h != nil {
		if err := t.addHandoff(h); err != nil {
			return t, err
		}
	}
	given := inputs(p.state, job)
	if step.permit != nil && step.permit.Scope.Draft != "" {
		var err error
		if given, err = w.pinned(job, step.permit); err != nil {
			return t, err
		}
	}
	for name, o := range given {
		t.stored["needs/"+name] = o
	}
	return t, nil
}

// pinned returns the bytes that a content grant's reviewers read, in place of
// whatever the job's needs hold by now.
func (w *World) pinned(job *cue.Job, permit *policy.Permit) (map[string]receipts.Output, error) {
	// The hashes alone would let a signer show one text, sign another and push that later.
	if id, merge := permit.Grant.ID, permit.Grant.Evidence.Merge; w.hashOf(policy.AttachmentDir(id)) != merge.Attachments {
		return nil, fmt.Errorf("the files under %s/ are not those that pull request #%d showed: put them back, or run `sluice revoke %s` and approve again",
			policy.AttachmentDir(id), merge.Pull, policy.Short(id))
	}
	given := map[string]receipts.Output{}
	for name, sum := range permit.Scope.Content {
		data, private, err := ReadPinned(w.Tree, permit.Grant.ID, job.Name, name)
		if err != nil {
			return nil, err
		}
		o := w.Ledger.Keep(nil, data, private)
		o.SHA256 = sum // Reading it checks this.
		given[name] = o
	}
	return given, nil
}

// ReadPinned returns the file that a grant keeps for one input of job. It does
// not check the hash, which for a private one is that of the plain bytes.
func ReadPinned(tree fs.FS, grant, job, input string) (data []byte, private bool, err error) {
	copies := 0
	for _, sealed := range []bool{false, true} {
		if read, err := fs.ReadFile(tree, policy.ContentPath(grant, job, input, sealed)); err == nil {
			data, private, copies = read, sealed, copies+1
		}
	}
	// With both forms there, a reviewer could have read the one that is not sent.
	if copies != 1 || !fs.ValidPath(input) {
		return nil, false, fmt.Errorf("grant %s does not come with exactly one copy of %q under %s/", policy.Short(grant), input, policy.AttachmentDir(grant))
	}
	return data, private, nil
}

// addHandoff gives a judge the request that it is to answer.
func (t *task) addHandoff(h *receipts.Handoff) error {
	request := struct {
		Job     string `json:"job"`
		Request string `json:"request"`
		Task    string `json:"task"`
		Context string `json:"context_path,omitempty"`
	}{Job: t.job.Judges, Request: h.ID, Task: h.Task}
	if h.Path != "" {
		request.Context = "context"
		t.stored["handoff/context"] = h.Context
	}
	data, err := json.Marshal(request)
	t.spec.In["handoff/request.json"] = sandbox.File{Data: data}
	if schema := t.code.Job(t.job.Judges).Answer; err == nil {
		data, err = schema.JSONSchema()
		t.spec.In["handoff/schema.json"] = sandbox.File{Data: data}
	}
	return err
}

// reach gives a granted job its destinations and its secrets, and nothing else does.
func (t *task) reach(getenv func(string) string) error {
	for _, e := range t.job.Effects {
		for _, host := range e.Hosts {
			t.spec.Allow = append(t.spec.Allow, sandbox.Destination{Address: host, Internal: e.Internal})
		}
	}
	var missing []error
	for _, name := range t.job.Secrets() {
		if put(&t.spec.Secrets, name, getenv(name)); t.spec.Secrets[name] == "" {
			missing = append(missing, fmt.Errorf("secret %s is not set, or is empty: store it on the forge and pass it to the workflow by name", name))
		}
	}
	return errors.Join(missing...)
}

// load reads the job's files and inputs. A gated job does this before its
// claim, so that a failure here spends nothing.
func (t *task) load(ctx context.Context) (err error) {
	if t.loaded {
		return nil
	}
	if t.spec.Work, err = t.code.Files(t.job); err != nil {
		return fmt.Errorf("reading its files: %w", err)
	}
	for name, o := range t.stored {
		data, err := readOutput(ctx, t.vault.ledger, o, t.vault.key.Unseal)
		if err != nil {
			return fmt.Errorf("reading its input %s: %w", name, err)
		}
		if t.spec.In[name] = (sandbox.File{Data: data}); o.Private {
			t.private[name] = string(data)
		}
	}
	t.loaded = true
	return nil
}
