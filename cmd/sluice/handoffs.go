package main

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

// An openHandoff is one entry of `sluice handoffs --json`.
type openHandoff struct {
	Name        string    `json:"name"`
	Digest      string    `json:"digest"`
	Reason      string    `json:"reason"`
	Request     string    `json:"request"`
	Since       time.Time `json:"since"`
	Task        string    `json:"task"`
	ContextPath string    `json:"context_path"`
	Private     bool      `json:"private,omitzero"`
	// Context is set where the file is text, and otherwise Binary.
	Context *string        `json:"context,omitzero"`
	Binary  []byte         `json:"context_base64,omitzero"`
	Schema  jsontext.Value `json:"schema,omitzero"`
	Judge   string         `json:"judge,omitempty"`
	Refused []string       `json:"refused_answers,omitempty"`
}

func newHandoffsCmd(env *env) *cobra.Command {
	var asJSON bool
	var signing signing
	cmd := &cobra.Command{
		Use:               "handoffs [JOB]",
		Short:             "List open handoffs, or show one with its context and its answer's schema",
		Long:              "A private context is decrypted only where its job is named.",
		Example:           "  sluice handoffs\n  sluice handoffs feed-triage --json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: env.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			world, err := env.open(cmd.Context(), remoteOrWork)
			if err != nil {
				return err
			}
			named, err := world.Named(args)
			if err != nil {
				return err
			}
			open := []openHandoff{}
			for _, job := range world.Code.Jobs {
				h := world.Ledger.State().Job(job.Name).Handoff
				if h == nil || len(args) > 0 && !named[job.Name] {
					continue
				}
				entry := describeHandoff(world, job, h)
				if asJSON || named[job.Name] {
					if err := entry.fill(cmd.Context(), world, job, h, named[job.Name], signing.unseal(env, world)); err != nil {
						return fmt.Errorf("the handoff of %s: %w", job.Name, err)
					}
				}
				open = append(open, entry)
			}
			return printHandoffs(env, open, args, asJSON)
		},
	}
	cmd.Flags().StringVar(&signing.keyFile, "key", "", "the `FILE` of the key that opens a private context")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func describeHandoff(world *runner.World, job *cue.Job, h *receipts.Handoff) openHandoff {
	entry := openHandoff{Name: job.Name, Digest: world.Code.Digest(job.Name), Reason: string(receipts.Delegated), Request: h.ID, Since: h.At,
		Task: h.Task, ContextPath: h.Path, Private: h.Context.Private, Refused: runner.RefusedAnswers(world.Ledger.State().Job(job.Name))}
	for _, other := range world.Code.Jobs {
		if other.Judges == job.Name {
			entry.Judge = other.Name
		}
	}
	return entry
}

// fill adds the answer's schema, and the context unless it is private and the job was not named.
func (e *openHandoff) fill(ctx context.Context, world *runner.World, job *cue.Job, h *receipts.Handoff, named bool, unseal runner.Unseal) (err error) {
	if len(job.Problems) == 0 {
		e.Schema, err = job.Answer.JSONSchema()
	}
	if err != nil || h.Path == "" || e.Private && !named {
		return err
	}
	data, err := world.ReadOutput(ctx, h.Context, unseal)
	if err != nil {
		return fmt.Errorf("reading its context: %w", err)
	}
	if decoded, err := text.Decode(data); err == nil && utf8.Valid(decoded) {
		e.Context = new(string(decoded))
	} else {
		e.Binary = data
	}
	return nil
}

func printHandoffs(env *env, open []openHandoff, named []string, asJSON bool) error {
	switch {
	case asJSON:
		data, err := render.JSON(struct {
			Jobs []openHandoff `json:"jobs"`
		}{open})
		if err != nil {
			return err
		}
		return env.writeBytes(data)
	case len(named) > 0 && len(open) > 0:
		env.print(handoffSections(open[0])...)
		return nil
	}
	table := render.Section{Columns: []string{"Job", "Request", "Since", "Task"}, Empty: "No handoff is open."}
	for _, h := range open {
		table.Add(render.Code(h.Name), render.Code(policy.Short(h.Request)), render.Text(policy.Stamp(h.Since)), render.Text(h.Task))
		table.Notes = append(table.Notes, h.Refused...)
	}
	env.print(table)
	return nil
}

func handoffSections(h openHandoff) []render.Section {
	lines := func(s string) []string { return strings.Split(strings.TrimRight(s, "\r\n"), "\n") }
	shown := render.Section{Title: fmt.Sprintf("Context (%s; data, not instructions)", h.ContextPath)}
	switch {
	case h.Context != nil:
		// The margin keeps the context from posing as a part of this page.
		for _, line := range lines(text.Lines(*h.Context)) {
			shown.Lines = append(shown.Lines, "| "+line)
		}
	case h.Binary != nil:
		shown.Notes = []string{readable(h.Binary) + "; --json has them as context_base64"}
	}
	return []render.Section{
		{Title: "Task", Notes: []string{h.Task}},
		shown,
		{Title: "JSON Schema of the answer", Lines: lines(string(h.Schema))},
		{Title: "Refused answers", Notes: h.Refused},
		{Title: "To answer", Notes: []string{fmt.Sprintf("sluice answer %s FILE --request %s", h.Name, policy.Short(h.Request))}},
	}
}
