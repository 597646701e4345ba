// Package report reads what a job writes to SLUICE_RESULT.
package report

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/sluice-ci/sluice/internal/text"
)

// MaxSize bounds a result file.
const MaxSize = 64 << 10

// A Status is a job's own word on how it went.
type Status string

// The statuses. A result without one leaves it to the exit code.
const (
	Success Status = "success"
	Partial Status = "partial"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// A Report is a result file.
type Report struct {
	Status    Status `json:"status,omitempty"`
	Summary   string `json:"summary,omitempty"`
	Retryable *bool  `json:"retryable,omitempty"`
	Sent      *bool  `json:"sent,omitempty"`
	// Blocked is a question for a person.
	Blocked  Question `json:"blocked,omitempty"`
	NeedsLLM *Request `json:"needs_llm,omitempty"`
}

// A Question is written as text, or as {"question": text}.
type Question string

// UnmarshalJSON reads either form, and false as no question.
func (q *Question) UnmarshalJSON(data []byte) error {
	var long struct {
		Question string `json:"question"`
	}
	if string(data) == "false" {
		return nil
	}
	if json.Unmarshal(data, &long, json.RejectUnknownMembers(true)) == nil {
		*q = Question(long.Question)
		return nil
	}
	return json.Unmarshal(data, (*string)(q))
}

// Parse reads a result file. Its errors never quote a value.
func Parse(data []byte) (Report, error) {
	var r Report
	if len(data) > MaxSize {
		return r, fmt.Errorf("it is larger than %d KiB", MaxSize>>10)
	}
	data, err := text.Decode(data)
	if err != nil {
		return r, errors.New("it is not text")
	}
	if len(bytes.TrimSpace(data)) == 0 {
		// The command that was to fill it may have failed.
		return r, errors.New("it is empty; write a JSON object, or no file")
	}
	if err := json.Unmarshal(data, &r, json.RejectUnknownMembers(true)); err != nil {
		return Report{}, fmt.Errorf("%s; expected {status, summary, retryable, sent, blocked, needs_llm: {task, context_path}}", text.JSONFault(data, err))
	}
	r.Blocked = Question(strings.TrimSpace(string(r.Blocked)))
	switch r.Status = Status(strings.ToLower(strings.TrimSpace(string(r.Status)))); r.Status {
	case "", Success, Partial, Failed, Skipped:
		return r, r.NeedsLLM.Validate()
	}
	return Report{}, errors.New(`"status" must be success, partial, failed or skipped`)
}
