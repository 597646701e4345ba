// Package policy is the gate. It defines the signed decisions that people merge
// and judges them against the policy, the review evidence and the time. It does
// no I/O and cannot sign.
package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice-ci/sluice/internal/text"
)

const (
	// Version is the format version of decisions.
	Version = 1
	// MaxSize bounds a decision's file; one for 10,000 jobs takes about 3 MiB.
	MaxSize = 8 << 20
)

// A Kind is the question that a decision answers.
type Kind string

// The kinds of decision. All give authority, so all take the same path.
const (
	Grant   Kind = "grant"
	Accept  Kind = "accept"
	Resolve Kind = "resolve"
)

// An Outcome is what a person found out about an indeterminate effect.
type Outcome string

// The outcomes.
const (
	Sent    Outcome = "sent"
	NotSent Outcome = "not-sent"
)

// A Decision is the content of a file under grants/.
type Decision struct {
	Version    int        `json:"version"`
	Kind       Kind       `json:"kind"`
	Repository Repository `json:"repository"`
	Ledger     Position   `json:"ledger"`
	Signer     string     `json:"signer"`
	Reason     string     `json:"reason"`
	IssuedAt   time.Time  `json:"issued_at"`
	ExpiresAt  time.Time  `json:"expires_at"`
	Long       bool       `json:"long"`
	// Uses is how often each job may start; 0 sets no limit.
	Uses int     `json:"uses"`
	Jobs []Scope `json:"jobs"`
	// Lifts names the halts and denials that a resolve ends, by issue number.
	Lifts []int `json:"lifts,omitempty"`
}

// A Repository is identified by its ID, which survives a rename.
type Repository struct {
	Name string `json:"name"`
	ID   int64  `json:"id"`
}

// A Position is a ledger, by its first commit, and a point that it has reached.
type Position struct {
	First    string `json:"first_commit"`
	Sequence int64  `json:"sequence"`
}

// A Scope is what a decision says about one job.
type Scope struct {
	Name    string   `json:"name"`
	Digest  string   `json:"digest"`
	Effects []string `json:"effects"`
	Hosts   []string `json:"hosts"`
	Secrets []string `json:"secrets"`
	// Upstream holds the digests of the jobs that decide what it sends.
	Upstream map[string]string `json:"upstream,omitempty"`
	// Draft identifies the upstream results that Content was taken from, and
	// Content maps "job/output" to the SHA-256 of the approved bytes.
	Draft     string            `json:"draft,omitempty"`
	Content   map[string]string `json:"content,omitempty"`
	Graduated bool              `json:"graduated,omitzero"`

	// Result is what an accept releases.
	Result string `json:"result,omitempty"`
	// Claim and Outcome settle an indeterminate effect.
	Claim   string  `json:"claim,omitempty"`
	Outcome Outcome `json:"outcome,omitempty"`
	// Block and Reply resume a blocked job.
	Block string `json:"block,omitempty"`
	Reply string `json:"reply,omitempty"`
}

// Hash is the SHA-256 of data in hex: the identity of a decision or of content.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Short abbreviates a hash for people.
func Short(hash string) string { return hash[:min(len(hash), 12)] }

// Stamp words a time for people.
func Stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// Encode returns the bytes to sign.
func (d *Decision) Encode() ([]byte, error) {
	data, err := json.Marshal(d, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return nil, err
	}
	data = append(data, '\n')
	_, err = Parse(data)
	return data, err
}

// Parse reads a decision strictly, so that a reviewer and the runner cannot
// read one file differently. It repairs nothing: the signature covers the bytes.
func Parse(data []byte) (*Decision, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is larger than %d MiB", MaxSize>>20)
	}
	var d Decision
	err := json.Unmarshal(data, &d, json.RejectUnknownMembers(true))
	if d.Version > Version {
		return nil, fmt.Errorf("it has format version %d; upgrade Sluice", d.Version)
	}
	if err != nil {
		return nil, fmt.Errorf("it is not the JSON that Sluice wrote: %s", text.JSONFault(data, err))
	}
	if err := d.validate(); err != nil {
		return nil, err
	}
	return &d, nil
}

func (d *Decision) validate() error {
	switch {
	case d.Version != Version:
		return errors.New("it has no format version")
	case d.Kind != Grant && d.Kind != Accept && d.Kind != Resolve:
		return fmt.Errorf("its kind %q is not grant, accept or resolve", text.Clip(string(d.Kind), 40))
	case d.IssuedAt.IsZero() || !d.ExpiresAt.After(d.IssuedAt):
		return errors.New("its expires_at is not after its issued_at")
	case d.Uses < 0:
		return errors.New("its uses is negative")
	case len(d.Jobs)+len(d.Lifts) == 0:
		return errors.New("it names no job")
	case len(d.Lifts) > 0 && d.Kind != Resolve:
		return errors.New("only a resolve lifts a halt or a denial")
	}
	seen := make(map[string]bool, len(d.Jobs))
	for _, s := range d.Jobs {
		if seen[s.Name] {
			return fmt.Errorf("it names job %q twice", text.Clip(s.Name, 64))
		}
		seen[s.Name] = true
		if !s.fits(d.Kind) {
			return fmt.Errorf("what it says of job %q does not belong in a %s", text.Clip(s.Name, 64), d.Kind)
		}
	}
	return nil
}

// fits keeps each kind to its own fields, so that the kind that a reviewer
// reads is all that the file does.
func (s Scope) fits(kind Kind) bool {
	grants := len(s.Upstream)+len(s.Content)+len(s.Draft) > 0 || s.Graduated
	accepts := s.Result != ""
	resolves := len(s.Claim)+len(s.Outcome)+len(s.Block)+len(s.Reply) > 0
	switch kind {
	case Grant:
		return !accepts && !resolves
	case Accept:
		return accepts && !grants && !resolves
	}
	return resolves && !grants && !accepts && (s.Claim != "") == (s.Outcome == Sent || s.Outcome == NotSent)
}
