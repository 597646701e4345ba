// Package receipts keeps the ledger: a branch of signed commits, each holding
// the runner's state and the receipt of the run that wrote it.
package receipts

import (
	"maps"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/policy"
)

const (
	// Branch is the ledger's branch.
	Branch = "sluice/receipts"
	// Format is the version of everything on it.
	Format = 1

	day = 24 * time.Hour
	// rerunLife is how long CI offers Re-run, with a margin.
	rerunLife = 35 * day
	// draftLife outlasts the longest single-use grant.
	draftLife = 8 * day
)

// State is all that one run needs from those before it.
type State struct {
	Head
	Books
	Jobs map[string]*Job
}

// Head places a commit in the ledger. Only the writer changes it.
type Head struct {
	Format     int   `json:"format"`
	Repository int64 `json:"repository"`
	// First is the ledger's first commit. That commit itself stores none.
	First    string `json:"first_commit,omitempty"`
	Sequence int64  `json:"sequence"`
	// Source is the default branch's tip when the commit was written.
	Source string `json:"source"`
	// Receipts lists those at the tip, oldest first; the last is this commit's.
	Receipts []Kept `json:"receipts"`
}

// Kept is a receipt at the tip.
type Kept struct {
	Path string `json:"path"`
	Size int    `json:"size"`
}

// Books is the state that belongs to no one job.
type Books struct {
	// Created and Rewrites tell the forge's record of an earlier ledger on this
	// branch from a rewind of this one.
	Created  time.Time `json:"created,omitzero"`
	Rewrites []int64   `json:"earlier_rewrites,omitempty"`
	// Plan fingerprints the last plan, so that an unchanged one costs no commit.
	Plan string `json:"plan,omitempty"`

	// Decisions holds those that a run has seen, until they expire.
	Decisions map[string]*Known `json:"decisions,omitempty"`
	// Shelf spares a run the reading of many expired ones.
	Shelf Shelf `json:"shelf,omitzero"`
	// Dead says why a decision was revoked or removed.
	Dead map[string]string `json:"dead,omitempty"`
	// Stops are the halts and denials in force. Lifted and Done list the issues
	// that wait to be closed: stops that a resolve has ended, and those that act once.
	Stops  []Stop `json:"stops,omitempty"`
	Lifted []int  `json:"lifted,omitempty"`
	Done   []int  `json:"done,omitempty"`
	// Inherited says that the stops from before this ledger have been taken over.
	Inherited bool `json:"inherited,omitzero"`
	// Starts holds the last day's claims by effect, for maxPerDay.
	Starts map[string][]time.Time `json:"starts,omitempty"`
	// Connections holds the last day's connections, for budgets.
	Connections []Connections `json:"connections,omitempty"`

	Notices    Notices    `json:"notices,omitzero"`
	Initiative Initiative `json:"initiative,omitzero"`
}

// A Shelf lists the only files worth reading while grants/ is that tree.
type Shelf struct {
	Tree  string   `json:"tree"`
	Paths []string `json:"paths"`
}

// Known is a decision that a run has seen at the default branch's tip.
type Known struct {
	Expires time.Time `json:"expires"`
	// Honoured says that the ledger holds its Record.
	Honoured bool `json:"honoured,omitzero"`
	// Applied says that an accept or a resolve has had its one effect.
	Applied bool `json:"applied,omitzero"`
}

// A Record is a decision with the evidence on which it was honoured.
type Record struct {
	Decision  string          `json:"decision"`
	Signature []byte          `json:"signature"`
	Evidence  policy.Evidence `json:"evidence"`
}

// A Stop is a halt, or the denial of a job. An empty Job halts them all.
type Stop struct {
	Issue  int    `json:"issue"`
	Denial bool   `json:"denial,omitzero"`
	Job    string `json:"job,omitempty"`
	By     string `json:"by"`
}

// Connections counts those that an effect made to one host within an hour.
type Connections struct {
	Effect  string    `json:"effect"`
	Address string    `json:"address"`
	Hour    time.Time `json:"hour"`
	Count   int       `json:"count"`
}

func newState() *State {
	return &State{Jobs: map[string]*Job{}, Books: Books{
		Decisions: map[string]*Known{}, Dead: map[string]string{}, Starts: map[string][]time.Time{}}}
}

// Position is how far the ledger has come.
func (s *State) Position() policy.Position {
	return policy.Position{First: s.First, Sequence: s.Sequence}
}

// Job returns a job's state, which is empty for one never seen. Treat it as
// read-only: changes go through a Tx.
func (s *State) Job(name string) *Job {
	if j := s.Jobs[name]; j != nil {
		return j
	}
	return &Job{}
}

// StartsSince counts an effect's starts in the day before now.
func (s *State) StartsSince(effect string, now time.Time) int {
	n := 0
	for _, at := range s.Starts[effect] {
		if now.Sub(at) < day {
			n++
		}
	}
	return n
}

// prune drops what can no longer matter, so that the tip does not grow with age.
func (s *State) prune(now time.Time) {
	old := func(t time.Time, life time.Duration) bool { return now.Sub(t) > life }
	for id, known := range s.Decisions {
		// A day past the expiry, so that no slow clock finds its uses unspent.
		if old(known.Expires, day) {
			delete(s.Decisions, id)
			delete(s.Dead, id)
		}
	}
	for effect, starts := range s.Starts {
		if s.Starts[effect] = slices.DeleteFunc(starts, func(t time.Time) bool { return old(t, day) }); len(s.Starts[effect]) == 0 {
			delete(s.Starts, effect)
		}
	}
	s.Connections = slices.DeleteFunc(s.Connections, func(c Connections) bool { return old(c.Hour, day) })
	for _, j := range s.Jobs {
		maps.DeleteFunc(j.Uses, func(id string, _ int) bool { return s.Decisions[id] == nil })
		maps.DeleteFunc(j.Lapsed, func(id, _ string) bool { return s.Decisions[id] == nil })
		maps.DeleteFunc(j.Runs, func(_ string, at time.Time) bool { return old(at, rerunLife) })
		// A draft can be approved again until the next replaces it.
		var replaced time.Time
		for _, d := range j.Drafts {
			if old(d.At, draftLife) && d.At.After(replaced) {
				replaced = d.At
			}
		}
		maps.DeleteFunc(j.Drafts, func(_ string, d SentDraft) bool { return d.At.Before(replaced) })
		j.Windows = slices.DeleteFunc(j.Windows, func(w policy.Window) bool { return w.Forgettable(now) })
	}
}
