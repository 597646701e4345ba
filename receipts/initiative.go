package receipts

import (
	"maps"
	"slices"
	"time"
)

// Initiative is the state of the cycle that scores templates.
type Initiative struct {
	// Slots holds the slots that cycles have spent, as a job's state does.
	Slots Job `json:"slots,omitzero"`
	// Cycle is the present one, and Acts how many runs it has allowed.
	Cycle     Slot                 `json:"cycle,omitzero"`
	Acts      int                  `json:"acts,omitzero"`
	Templates map[string]*Template `json:"templates,omitempty"`
	// Strays lists the open template issues that no Template tracks.
	Strays []int `json:"strays,omitempty"`
	// Highest is the highest number that a template issue has had.
	Highest int `json:"highest_issue,omitzero"`
	// Changed holds the last answer for each path, and Labelled one open issue of each label.
	Changed  map[string]PathChange `json:"changed,omitempty"`
	Labelled map[string]int        `json:"labelled,omitempty"`
	// Turn is held by the one run that may write issues.
	Turn Turn `json:"turn,omitzero"`
}

// A PathChange says when a path had last changed, as of a commit.
type PathChange struct {
	AsOf string    `json:"as_of"`
	At   time.Time `json:"at"`
}

// A Tier is what a score allows.
type Tier string

// The tiers.
const (
	TierA    Tier = "A"
	TierB    Tier = "B"
	TierNone Tier = "none"
)

// A Reading is one observation of a template's signal, and what follows from it.
type Reading struct {
	Signal string `json:"signal"`
	// Value is nil where it is Private, or where Unknown says why it could not be read.
	Value     *float64 `json:"value"`
	Private   bool     `json:"private,omitzero"`
	Unknown   string   `json:"unknown,omitempty"`
	Triggered bool     `json:"triggered"`
	// Score is nil where the value is unknown.
	Score *float64  `json:"score"`
	Tier  Tier      `json:"tier"`
	At    time.Time `json:"observed_at,omitzero"`
}

// Template is what the cycle remembers of one template.
type Template struct {
	// Reading is the last cycle's, taken for the code that Digest names.
	Reading Reading `json:"reading,omitzero"`
	Digest  string  `json:"digest,omitempty"`
	// Owed says that the present cycle has yet to act or ask for it, and Waiting since when some cycle has.
	Owed    bool      `json:"owed,omitzero"`
	Waiting time.Time `json:"waiting,omitzero"`

	Act    Act    `json:"act,omitzero"`
	Ticket Ticket `json:"ticket,omitzero"`
	// Closed is when a person closed its issue, until the cooldown ends or the signal clears.
	Closed time.Time `json:"closed,omitzero"`
	// Stuck is the digest of the code that failed, or whose proposal was declined.
	Stuck string `json:"stuck,omitempty"`
}

// An Act is one run of a template, for which a cycle's cap has been spent.
type Act struct {
	Slot    string  `json:"slot"`
	Digest  string  `json:"digest"`
	Reading Reading `json:"reading"`
	// Run alone may start it, until Until.
	Run   string    `json:"run,omitempty"`
	Until time.Time `json:"until,omitzero"`

	Ended  bool    `json:"ended,omitzero"`
	Checks []Check `json:"checks,omitempty"`
}

// A TicketKind is why a template has an issue.
type TicketKind string

// The kinds. Sluice closes only an issue that is TicketDone.
const (
	TicketAsks     TicketKind = "asks"
	TicketFailed   TicketKind = "failed"
	TicketProposed TicketKind = "proposed"
	TicketDeclined TicketKind = "declined"
	TicketDone     TicketKind = "done"
)

// A Ticket is a template's issue, from the decision to have one until it is closed.
type Ticket struct {
	// ID is in the marker.
	ID   string     `json:"id"`
	Kind TicketKind `json:"kind"`
	// Placed says that it has one of the maxOpenIssues places.
	Placed bool `json:"placed,omitzero"`
	// Tried is when a run first set out to create it, and After the Highest number then.
	Tried time.Time `json:"tried,omitzero"`
	After int       `json:"after,omitzero"`
	// Failed is when a try last ended without an answer.
	Failed time.Time `json:"failed,omitzero"`
	Number int       `json:"number,omitzero"`
	// Text is the Markdown that the issue has yet to take, and News identifies it.
	Text string `json:"text,omitempty"`
	News string `json:"news,omitempty"`
	// Untold lists the channels that have yet to hear of it.
	Untold []string `json:"untold,omitempty"`
}

// Closing reports whether a run may be closing the issue, so that it can take no other news.
func (t Ticket) Closing() bool { return t.Kind == TicketDone && t.Placed }

// Template returns a template's state, which is empty for one never seen.
func (in *Initiative) Template(name string) *Template {
	if t := in.Templates[name]; t != nil {
		return t
	}
	return &Template{}
}

// Clone returns a copy that can be changed.
func (in *Initiative) Clone() *Initiative {
	c := *in
	c.Templates, c.Changed, c.Labelled = maps.Clone(in.Templates), maps.Clone(in.Changed), maps.Clone(in.Labelled)
	for name, t := range c.Templates {
		c.Templates[name] = new(*t)
		c.Templates[name].Ticket.Untold = slices.Clone(t.Ticket.Untold)
	}
	return &c
}

// Open counts the template issues that are open, or may be.
func (in *Initiative) Open() int {
	open := len(in.Strays)
	for _, t := range in.Templates {
		if t.Ticket.Placed {
			open++
		}
	}
	return open
}
