package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// A Trial runs one job as its author would: on an empty ledger that is never
// written, with no secret, and with no network but loopback stand-ins.
type Trial struct {
	Job string
	// Inputs overrides the job's inputs, each as KEY=VALUE.
	Inputs []string
	// StandIns maps declared destinations to loopback addresses.
	StandIns map[string]string
	Sandbox  func(*cue.Policy) (Executor, error)
	Watch    Watcher
}

// Try runs the trial, after the jobs without effects that it needs. The world
// must have no remote. It returns the entries and the job's own outputs.
func (w *World) Try(ctx context.Context, trial Trial) ([]receipts.Entry, map[string][]byte, error) {
	if _, err := w.Named([]string{trial.Job}); err != nil {
		return nil, nil, err
	}
	target := *w.Code.Job(trial.Job)
	allow, err := standIns(&target, trial.StandIns)
	if err == nil && len(target.Problems) == 0 {
		target.Inputs, err = overrideInputs(target.Inputs, trial.Inputs)
	}
	if err != nil {
		return nil, nil, err
	}
	exec, err := trial.Sandbox(w.Code.Policy)
	if err != nil {
		return nil, nil, err
	}

	p, blocked := w.planner(nil, ""), map[string]string{}
	var entries []receipts.Entry
	for _, job := range p.concerned([]string{trial.Job}) {
		if job.Name == trial.Job {
			job = &target
		}
		entry := w.excuse(job, job == &target, blocked)
		if entry.Reason == "" {
			now := w.Clock.Now().Truncate(time.Second)
			slot := &receipts.Slot{Key: "run:" + now.String(), Time: now, Upstream: upstreamKey(p.state, job)}
			t, err := w.newTask(p, &Step{Name: job.Name, Digest: entry.Digest, Slot: slot, Effects: entry.Effects, job: job}, nil)
			if err != nil {
				return entries, nil, err
			}
			if t.log = trial.Watch.Started(job.Name); job == &target {
				t.spec.Allow, t.spec.Observe = allow, true
			}
			w.Ledger.Stage(execute(ctx, exec, w.Clock, t).settle)
			ran := w.Ledger.Receipt().Jobs
			entry = ran[len(ran)-1]
			hintStandIns(job, allow, entry.Refused)
			trial.Watch.Ended(entry)
			// The author stands in for the reviewer.
			w.Ledger.Stage(func(tx *receipts.Tx) {
				for _, name := range []string{job.Name, job.Judges} {
					if state := tx.Job(name); state.Pending != nil {
						release(state, state.Pending)
						adoptJudgement(tx, w.Code, job, now)
					}
				}
			})
		}
		if entries = append(entries, entry); entry.Status.Bad() || entry.Reason == Invalid || entry.Reason == Dependency {
			blocked[job.Name] = job.Name + " did not succeed"
		}
	}
	outputs, err := w.trialOutputs(ctx, p.state.Job(trial.Job))
	return entries, outputs, err
}

// excuse returns a trial's entry for job, with a Reason if it will not run.
func (w *World) excuse(job *cue.Job, target bool, blocked map[string]string) receipts.Entry {
	e := receipts.Entry{Name: job.Name, Digest: w.Code.Digest(job.Name), Status: receipts.Skipped}
	if len(job.Problems) > 0 {
		e.Reason, e.Cause = Invalid, invalidCause(job)
		return e
	}
	if len(job.Run) == 0 {
		e.Reason, e.Cause = NotDue, onlyAsks
		return e
	}
	e.Effects = job.EffectNames()
	state := w.Ledger.State()
	for _, need := range job.Needs {
		switch {
		case w.Code.Job(need.Job) == nil:
			e.Reason, e.Cause = Dependency, need.Job+" is missing, perhaps because its directory is invalid"
		case blocked[need.Job] != "":
			e.Reason, e.Cause = Dependency, blocked[need.Job]
		case state.Job(need.Job).Handoff != nil && need.Job != job.Judges:
			e.Reason, e.Cause = Dependency, need.Job+" waits for an answer"
		}
	}
	switch {
	case e.Reason != "":
	case !target && len(job.Effects) > 0:
		e.Reason, e.Cause = policy.Unapproved, "a trial runs no upstream job that has effects, so its outputs are absent"
	case job.Judges != "" && state.Job(job.Judges).Handoff == nil:
		e.Reason, e.Cause = NotDue, job.Judges+" has no open handoff"
	}
	return e
}

func (w *World) trialOutputs(ctx context.Context, state *receipts.Job) (map[string][]byte, error) {
	stored := map[string]receipts.Output{}
	if state.Result != nil {
		maps.Copy(stored, state.Result.Outputs)
	}
	if state.Proposal != nil {
		maps.Copy(stored, state.Proposal.Files)
	}
	if h := state.Handoff; h != nil && h.Path != "" {
		stored[h.Path] = h.Context
	}
	outputs := map[string][]byte{}
	for name, o := range stored {
		var err error
		if outputs[name], err = w.Ledger.Read(ctx, o); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

func standIns(job *cue.Job, mapped map[string]string) ([]sandbox.Destination, error) {
	var allow []sandbox.Destination
	for _, address := range slices.Sorted(maps.Keys(mapped)) {
		host := strings.ToLower(address)
		if !slices.ContainsFunc(job.Hosts(), func(pattern string) bool { return sandbox.Matches(pattern, host) }) {
			return nil, fmt.Errorf("--map: no effect of %s declares %q\nhint: it declares [%s]", job.Name, address, strings.Join(job.Hosts(), ", "))
		}
		allow = append(allow, sandbox.Destination{Address: host, StandIn: mapped[address]})
	}
	return allow, nil
}

// hintStandIns rewords the refusals that only a trial makes: those of what the job has declared.
func hintStandIns(job *cue.Job, mapped []sandbox.Destination, refused []receipts.Refusal) {
	for i, r := range refused {
		for _, pattern := range job.Hosts() {
			address := r.Address
			if !strings.Contains(address, ":") { // A name that did not resolve has no port.
				address += pattern[strings.LastIndex(pattern, ":"):]
			} else if pattern == strings.Replace(address, "localhost:", "127.0.0.1:", 1) { // The sandbox cannot tell them apart.
				address = pattern
			}
			if sandbox.Matches(pattern, address) && !slices.ContainsFunc(mapped, func(d sandbox.Destination) bool { return d.Address == address }) {
				refused[i].Hint = fmt.Sprintf("a trial has no network, but --map %s=127.0.0.1:PORT gives it a stand-in", address)
			}
		}
	}
}

// overrideInputs reads each value as JSON, unless the job's own is a string.
func overrideInputs(declared json.RawMessage, overrides []string) (json.RawMessage, error) {
	if len(overrides) == 0 {
		return declared, nil
	}
	values := map[string]json.RawMessage{}
	if err := json.Unmarshal(declared, &values); err != nil {
		return nil, err
	}
	for _, override := range overrides {
		key, value, ok := strings.Cut(override, "=")
		old, known := values[key]
		if !ok || !known {
			return nil, fmt.Errorf("--input %q is not KEY=VALUE for an input of the job\nhint: its inputs are [%s]", override, strings.Join(slices.Sorted(maps.Keys(values)), ", "))
		}
		if values[key] = json.RawMessage(value); old[0] == '"' {
			values[key], _ = json.Marshal(value)
		} else if !json.Valid(values[key]) {
			return nil, fmt.Errorf("--input %s: %q is not JSON\nhint: give a value like the job's own, %s", key, value, old)
		}
	}
	return json.Marshal(values)
}
