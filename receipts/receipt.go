package receipts

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/policy"
)

const (
	statementType = "https://in-toto.io/Statement/v1"
	predicateType = "https://github.com/sluice-ci/sluice/receipt/v1"
)

// A Status is a job's outcome.
type Status string

// The outcomes. Running stands only until a later commit of the same receipt.
const (
	Completed     Status = "completed"
	Partial       Status = "partial"
	Failed        Status = "failed"
	Skipped       Status = "skipped"
	Gated         Status = "gated"
	Delegated     Status = "delegated"
	Indeterminate Status = "indeterminate"
	Running       Status = "running"
)

// Bad reports whether the outcome fails the run.
func (s Status) Bad() bool { return s == Failed || s == Indeterminate }

// A Receipt is what one run did. Each commit of the run holds it as it stood then.
type Receipt struct {
	// Run is unique to one process: attempts and shards each have their own.
	Run        string            `json:"run"`
	URL        string            `json:"url,omitempty"`
	Version    string            `json:"sluice"`
	Repository policy.Repository `json:"repository"`
	// Source is the default branch's tip that the run last read.
	Source    string    `json:"source"`
	StartedAt time.Time `json:"started_at"`
	Jobs      []Entry   `json:"jobs"`
	Events    []Event   `json:"events,omitempty"`
}

// An Entry is what became of one job, at one slot.
type Entry struct {
	Name   string        `json:"name"`
	Digest string        `json:"digest"`
	Status Status        `json:"status"`
	Reason policy.Reason `json:"reason"`
	// Cause is Sluice's account of a hold or a failure; Summary is the job's own.
	Cause   string `json:"cause,omitempty"`
	Summary string `json:"summary,omitempty"`

	Slot      *Slot     `json:"slot,omitempty"`
	EffectID  string    `json:"effect_id,omitempty"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Attempts  int       `json:"attempts,omitzero"`

	Effects   []string   `json:"effects,omitempty"`
	Authority *Authority `json:"authority,omitempty"`
	Reached   []Traffic  `json:"reached,omitempty"`
	Refused   []Refusal  `json:"refused,omitempty"`

	// Trigger is the reading on which a template ran.
	Trigger *Reading `json:"trigger,omitempty"`

	// Proof is "checked" or "unchecked", once the job has succeeded.
	Proof   string            `json:"proof,omitempty"`
	Checks  []Check           `json:"checks,omitempty"`
	Outputs map[string]string `json:"outputs,omitempty"` // SHA-256 by name
	Handoff *Request          `json:"needs_llm,omitempty"`
	LogTail string            `json:"log_tail,omitempty"`
}

// Authority is why a gated job was allowed to start.
type Authority struct {
	Claim     string   `json:"claim"`
	Grant     string   `json:"grant"`
	Signer    string   `json:"signer"`
	Pull      int      `json:"pull"`
	Approvers []string `json:"approvers"`
	// Source and At are the default branch's tip and the time that the gate judged.
	Source    string            `json:"source"`
	At        time.Time         `json:"at"`
	Graduated bool              `json:"graduated,omitzero"`
	Content   map[string]string `json:"content,omitempty"`
}

// Traffic sums the connections to one host:port.
type Traffic struct {
	Address     string `json:"address"`
	Connections int    `json:"connections"`
	Sent        int64  `json:"bytes_sent"`
	Received    int64  `json:"bytes_received"`
}

// A Refusal is a destination that the sandbox refused.
type Refusal struct {
	Address string `json:"address"`
	Hint    string `json:"hint"`
}

// A Check is one proof of done, and its result.
type Check struct {
	Check  string    `json:"check"`
	Passed bool      `json:"passed"`
	Detail string    `json:"detail,omitempty"`
	At     time.Time `json:"at"`
}

// A Request is a handoff as the job made it.
type Request struct {
	Task        string `json:"task"`
	ContextPath string `json:"context_path"`
}

// An Event is something other than a job's run that changed the state: a
// person's decision, an answer, a proposal.
type Event struct {
	Kind     string    `json:"kind"`
	At       time.Time `json:"at"`
	Job      string    `json:"job,omitempty"`
	By       string    `json:"by,omitempty"`
	Decision string    `json:"decision,omitempty"`
	Claim    string    `json:"claim,omitempty"`
	// Request is the handoff that an answer closed.
	Request string `json:"request,omitempty"`
	// Issue is the number of an issue or a pull request.
	Issue  int    `json:"issue,omitzero"`
	Detail string `json:"detail,omitempty"`
	// Trigger is what a cycle read of a template's signal.
	Trigger *Reading `json:"trigger,omitempty"`
}

// statement is the in-toto envelope of a receipt.
type statement struct {
	Type          string    `json:"_type"`
	Subject       []subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     Receipt   `json:"predicate"`
}

type subject struct {
	Name   string            `json:"name"`
	Digest map[string]string `json:"digest"`
}

func (r Receipt) path() string {
	return fmt.Sprintf("receipts/%s/%s.json", r.StartedAt.UTC().Format("2006/01/02"), r.Run)
}

func (r Receipt) clone() Receipt {
	r.Jobs, r.Events = slices.Clone(r.Jobs), slices.Clone(r.Events)
	return r
}

func (r Receipt) encode() ([]byte, error) {
	about := subject{Name: r.Repository.Name, Digest: map[string]string{"gitCommit": r.Source}}
	return encode(statement{Type: statementType, Subject: []subject{about}, PredicateType: predicateType, Predicate: r})
}
