package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/leak"
	"github.com/sluice-ci/sluice/runner/proposal"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// prove holds a job that says it succeeded to its outputs and its checks, and
// only then keeps what it left.
func (o *outcome) prove(ctx context.Context, exec Executor, clock Clock, result sandbox.Result) error {
	declared := o.declared()
	checked := len(o.job.Checks) > 0
	outputs := map[string]receipts.Output{}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		want := declared[name]
		file, left := result.Out[name]
		if !left && (want.Optional || o.entry.Status == receipts.Partial) {
			continue
		}
		err := usable(file, left)
		want.Private = want.Private || leak.Whole(o.private, file.Data)
		if checked = checked || want.Schema != ""; err == nil {
			file.Data, err = o.conform(ctx, name, want, file.Data)
		}
		if err == nil {
			outputs[name], err = o.vault.keep(file.Data, want.Private)
		}
		if err != nil {
			return fmt.Errorf("output %s: %w", name, err)
		}
	}
	change, work, err := o.proposed(result, clock.Now())
	if err != nil {
		return err
	}
	if err := o.runChecks(ctx, exec, clock, result, work); err != nil {
		return err
	}
	o.outputs, o.change = outputs, change
	o.entry.Outputs = (&receipts.Result{Outputs: outputs}).Hashes()
	if o.entry.Proof = "unchecked"; checked {
		o.entry.Proof = "checked"
	}
	return nil
}

// conform holds an output to its schema, and a judge's answer to the rules for any answer.
func (o *outcome) conform(ctx context.Context, name string, want cue.Output, data []byte) (_ []byte, err error) {
	if name == cue.AnswerOutput {
		data, err = CheckAnswer(ctx, want.Schema, name, data)
	} else {
		err = want.Schema.Validate(ctx, name, data)
	}
	if err != nil && want.Private && o.discreet() {
		err = errors.New("it does not match its schema; `sluice try` shows where")
	}
	return data, err
}

// declared returns the job's outputs. A judge owes an answer that fits the
// schema of the job that asked, and is as private as the context.
func (o *outcome) declared() map[string]cue.Output {
	judged := o.code.Job(o.job.Judges)
	if judged == nil {
		return o.job.Outputs
	}
	declared := maps.Clone(o.job.Outputs)
	answer := declared[cue.AnswerOutput]
	answer.Optional, answer.Schema = false, cmp.Or(judged.Answer, answer.Schema)
	answer.Private = answer.Private || o.stored["handoff/context"].Private
	put(&declared, cue.AnswerOutput, answer)
	return declared
}

func usable(file sandbox.File, left bool) error {
	switch {
	case !left:
		return errors.New("the job left no such file in SLUICE_OUT")
	case file.Link != "":
		return errors.New("refused: it is a symbolic link, and only regular files are read")
	case file.Refused != "":
		return errors.New("refused: " + file.Refused)
	}
	return nil
}

// runChecks runs every check, so that the receipt shows each, within one timeout.
// work is the repository's files with only what the job proposes changed: a job
// cannot pass by rewriting its check.
func (o *outcome) runChecks(ctx context.Context, exec Executor, clock Clock, result sandbox.Result, work sandbox.Files) error {
	if len(o.job.Checks) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, o.job.Timeout, errors.New("the checks timed out"))
	defer cancel()
	spec := o.spec
	spec.Work, spec.Out, spec.Secrets, spec.Allow, spec.Collect = work, maps.Clone(result.Out), nil, nil, nil
	maps.DeleteFunc(spec.Out, func(_ string, f sandbox.File) bool { return usable(f, true) != nil })

	var first error
	for _, check := range o.job.Checks {
		var name string
		var err error
		switch {
		case check.Exists != "":
			file, left := result.Out[check.Exists]
			if !left && proposal.Matches(o.job.Proposes, check.Exists) {
				file, left = work[check.Exists]
			}
			name, err = "exists "+check.Exists, usable(file, left)
		case check.NotIncreased != "":
			name, err = "notIncreased "+check.NotIncreased, o.notIncreased(check.NotIncreased, result.Out)
		default:
			spec.Argv = check.Run
			name, err = "run "+strings.Join(check.Run, " "), o.runCheck(ctx, exec, spec)
		}
		record := receipts.Check{Check: text.Clip(name, 200), Passed: err == nil, At: clock.Now()}
		if err != nil {
			record.Detail = o.clean(err.Error())
			first = cmp.Or(first, fmt.Errorf("check %q failed: %w", record.Check, err))
		}
		o.entry.Checks = append(o.entry.Checks, record)
	}
	return first
}

func (o *outcome) runCheck(ctx context.Context, exec Executor, spec sandbox.Spec) error {
	result, err := exec.Run(ctx, spec)
	switch tail := strings.TrimSpace(result.LogTail); {
	case err != nil:
		return err
	case result.Fault != "":
		return errors.New(result.Fault)
	case result.ExitCode == 0:
		return nil
	case tail == "" || o.discreet():
		return fmt.Errorf("it exited with status %d", result.ExitCode)
	default:
		return fmt.Errorf("it exited with status %d: %s", result.ExitCode, tail[strings.LastIndexByte(tail, '\n')+1:])
	}
}

// notIncreased compares a number with the one that the job last published. The
// first has nothing to exceed.
func (o *outcome) notIncreased(name string, out sandbox.Files) error {
	file, left := out[name]
	if err := usable(file, left); err != nil {
		return err
	}
	now, err := number(file.Data)
	previous, exists := o.spec.In["previous/"+name]
	if err != nil || !exists {
		return err
	}
	before, err := number(previous.Data)
	switch {
	case err != nil:
		return fmt.Errorf("its previous value: %w", err)
	case now <= before:
		return nil
	case o.discreet():
		return errors.New("it rose")
	}
	return fmt.Errorf("it rose from %v to %v", before, now)
}

func number(data []byte) (float64, error) {
	data, _ = text.Decode(data) // What is not text fails to parse.
	n, err := strconv.ParseFloat(strings.TrimSpace(string(data)), 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, errors.New("the file must hold one number and nothing else, such as 12 or 0.5")
	}
	return n, nil
}
