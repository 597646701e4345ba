package ledgertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
	"github.com/sluice-ci/sluice/runner/code"
)

const (
	version = "generated"
	gated   = "poll"
	host    = "feeds.example.com:443"

	policyFile = `package policy

approvers: ada: {id: 1001, keys: [%q]}
runnerKeys: [{key: %q}]
effects: feeds: {kind: "external_api", hosts: [%q], reversible: true, outbound: false}
`
	jobFile = "package jobs\n\njobs: %q: {run: [\"true\"], schedule: \"* * * * *\"%s}\n"
)

func repository() policy.Repository { return policy.Repository{Name: "acme/ops", ID: RepositoryID} }

// begin writes the configuration, makes the first run and merges the grant.
func (g *generator) begin(ctx context.Context) error {
	approverKey, approver, errApprover := keys.GenerateRunner()
	private, public, err := keys.GenerateRunner()
	if err := errors.Join(errApprover, err); err != nil {
		return err
	}
	g.RunnerKey = private
	if g.key, err = keys.ParseRunner(private); err != nil {
		return err
	}
	files := map[string]git.Change{
		"policy/policy.cue":          {Data: fmt.Appendf(nil, policyFile, approver, public, host)},
		"jobs/" + gated + "/job.cue": {Data: fmt.Appendf(nil, jobFile, gated, `, effects: ["feeds"]`)},
	}
	for i := range 9 {
		name := "job-" + strconv.Itoa(i)
		files["jobs/"+name+"/job.cue"] = git.Change{Data: fmt.Appendf(nil, jobFile, name, "")}
	}
	if err := g.commitToMain("Add the jobs", files); err != nil {
		return err
	}
	tree, err := g.remote.Tree(g.refs.Branches[main])
	if err != nil {
		return err
	}
	if g.set, err = code.Load(ctx, tree); err != nil {
		return err
	}
	if err := g.firstRun(ctx); err != nil {
		return err
	}
	return g.mergeGrant(approverKey)
}

func (g *generator) commitToMain(message string, files map[string]git.Change) (err error) {
	g.refs.Branches[main], err = g.remote.Write(git.NewCommit{Parent: g.refs.Branches[main], Changes: files,
		Message: message, Author: "ada", Email: "ada@example.com", Time: g.now})
	return err
}

func (g *generator) mergeGrant(approverKey string) error {
	subject := runner.Subject(g.set, &receipts.State{}, policy.Gate{}, g.set.Job(gated))
	d := policy.Decision{Version: policy.Version, Kind: policy.Grant, Repository: repository(), Signer: "ada", Long: true,
		Ledger:   policy.Position{First: g.refs.Branches[receipts.Branch], Sequence: 1},
		IssuedAt: g.now, ExpiresAt: g.now.Add(g.set.Policy.Lifetimes.InboundLong), Jobs: []policy.Scope{subject.Describe(false)}}
	data, errEncode := d.Encode()
	signer, err := ssh.ParsePrivateKey([]byte(approverKey))
	if err := errors.Join(errEncode, err); err != nil {
		return err
	}
	signature, err := sshsig.Sign(bytes.NewReader(data), signer, sshsig.HashSHA512, keys.GrantNamespace)
	if err != nil {
		return err
	}
	if g.grant, err = policy.Open(data, sshsig.Armor(signature)); err != nil {
		return err
	}
	path, before := policy.Path(g.grant.ID), g.refs.Branches[main]
	err = g.commitToMain("Grant "+gated, map[string]git.Change{path: {Data: data}, path + policy.SignatureSuffix: {Data: g.grant.Signature}})
	g.grant.Evidence = &policy.Evidence{Before: policy.PanelOf(g.set.Policy),
		Merge: policy.Merge{Pull: 1, Before: before, After: g.refs.Branches[main], MergedAt: g.now, MergedBy: policy.Person{ID: 1001, Login: "ada"}}}
	return err
}

func (g *generator) receipt(n int) receipts.Receipt {
	id := strconv.Itoa(n)
	return receipts.Receipt{Run: id + "-" + policy.Hash([]byte(id))[:10], URL: "https://forge.example.com/acme/ops/actions/runs/" + id,
		Version: version, Repository: repository(), StartedAt: g.now}
}

func (g *generator) write(subject string, decide func(*receipts.Tx)) receipts.Write {
	return receipts.Write{Key: g.key, Now: g.now, Source: g.refs.Branches[main], Subject: subject, Decide: decide}
}

// run writes the commits of run number n.
func (g *generator) run(ctx context.Context, n int) error {
	ledger := receipts.New(g.remote, g.receipt(n))
	err := ledger.Follow(ctx, g.refs.Branches[receipts.Branch], g.set.Policy.RunnerKeys)
	commit := func(subject string, decide func(*receipts.Tx)) {
		if err == nil {
			err = ledger.Commit(ctx, g.write(subject, decide), g.Sleep)
		}
	}
	if n%10 == 0 {
		g.Effects++
		e := g.entry(g.set.Job(gated))
		commit("Claim "+gated, func(tx *receipts.Tx) { g.claim(tx, &e) })
		e.Reached = []receipts.Traffic{{Address: host, Connections: 1, Sent: 512, Received: 4096}}
		commit("Record results", func(tx *receipts.Tx) { complete(tx, e) })
	}
	commit("Record run "+ledger.Receipt().Run, func(tx *receipts.Tx) {
		for i, job := range g.set.Jobs {
			if !job.Gated() && i%3 == n%3 {
				complete(tx, g.entry(job))
			} else if !job.Gated() || n%10 != 0 {
				tx.Enter(receipts.Entry{Name: job.Name, Digest: g.set.Digest(job.Name), Status: receipts.Skipped, Reason: runner.NotDue, Cause: "waits for its next slot"})
			}
		}
	})
	return err
}

func (g *generator) entry(job *cue.Job) receipts.Entry {
	slot := &receipts.Slot{Key: "at:" + g.now.Format(time.RFC3339), Time: g.now, Cron: true}
	return receipts.Entry{Name: job.Name, Digest: g.set.Digest(job.Name), Status: receipts.Running, Slot: slot,
		EffectID: policy.Hash([]byte(job.Name + slot.Key))[:32], StartedAt: g.now, Effects: job.EffectNames()}
}

func (g *generator) claim(tx *receipts.Tx, e *receipts.Entry) {
	grant, state := g.grant, tx.Edit(e.Name)
	if tx.Decisions[grant.ID] == nil {
		tx.Decisions[grant.ID], state.Uses = &receipts.Known{Expires: grant.ExpiresAt}, map[string]int{}
		tx.Honour(grant)
		tx.Note(receipts.Event{Kind: string(grant.Kind), At: g.now, By: grant.Signer, Decision: grant.ID, Issue: 1})
	}
	state.Uses[grant.ID]++
	state.Claim = &receipts.Claim{ID: e.EffectID, Run: tx.Receipt.Run, Slot: *e.Slot, Digest: e.Digest, Grant: grant.ID, Effects: e.Effects,
		At: g.now, Deadline: g.now.Add(time.Minute), Before: state.Marks, Repeatable: true}
	e.Authority = &receipts.Authority{Claim: e.EffectID, Grant: grant.ID, Signer: grant.Signer, Pull: 1, Approvers: []string{grant.Signer},
		Source: g.refs.Branches[main], At: g.now}
	tx.Enter(*e)
}

func complete(tx *receipts.Tx, e receipts.Entry) {
	at, state := e.StartedAt, tx.Edit(e.Name)
	e.Status, e.EndedAt, e.Attempts, e.Proof = receipts.Completed, at, 1, "unchecked"
	state.Claim, state.Settled, state.Marks.Cursor, state.Marks.Turn = nil, at, at, e.Slot.Key
	state.Result, state.Last = &receipts.Result{ID: e.EffectID, At: at}, &receipts.Ending{Status: e.Status, At: at, Digest: e.Digest}
	state.History = append(state.History[max(len(state.History)-9, 0):], e.Status)
	tx.Enter(e)
}
