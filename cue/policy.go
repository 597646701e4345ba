package cue

import "time"

// A Policy is the evaluated policy/ directory with its defaults applied.
type Policy struct {
	Approvers  map[string]Approver
	Quorum     int
	RunnerKeys []RunnerKey
	Effects    map[string]*Effect

	PublicLedger bool
	Lifetimes    Lifetimes
	ToolPaths    []string
	Limits       Limits
	// RunBudget bounds one run: no effect starts that could not end inside it.
	RunBudget time.Duration
	// Tick is how often generated workflows run to catch up on dropped ticks.
	Tick time.Duration

	Heartbeat  string
	Notify     []NotifyTarget
	QuietHours *QuietHours

	GraduateAfter int
	// NeverGraduate holds names of effect kinds, effects and jobs.
	NeverGraduate []string

	// Initiative is always set; it matters only where a job has a trigger.
	Initiative Initiative
}

// An Approver is a person who may sign, review and merge decisions.
type Approver struct {
	ID   int64    `json:"id"` // the forge's numeric user id
	Keys []string `json:"keys"`
}

// A RunnerKey signs the ledger. A retired key has LastCommit, the last ledger
// commit that it may have signed.
type RunnerKey struct {
	Key        string `json:"key"`
	LastCommit string `json:"lastCommit,omitempty"`
}

// A Kind classifies an effect.
type Kind string

// The kinds whose floor is fixed in code.
const (
	SendsEmail  Kind = "sends_email"
	Publishes   Kind = "publishes"
	MovesMoney  Kind = "moves_money"
	DeletesData Kind = "deletes_data"
)

// SingleUse reports whether the kind takes only single-use grants, and so can
// never graduate.
func (k Kind) SingleUse() bool { return k == MovesMoney || k == DeletesData }

// An Effect is one way to reach the world.
type Effect struct {
	Name       string
	Kind       Kind
	Hosts      []string // lower-case host:port, sorted
	Secrets    []string // sorted
	Reversible bool
	Outbound   bool
	Idempotent bool
	Internal   bool
	MaxPerDay  int // 0 means unlimited
	Budget     int // connections a day before a warning; 0 means none
}

// Lifetimes holds the longest lives of grants, which a policy may only shorten.
type Lifetimes struct {
	Default       time.Duration // 4 hours: a grant's life without --ttl
	Window        time.Duration // 23 hours
	Long          time.Duration // 30 days
	InboundLong   time.Duration // 90 days, where all effects are reversible and inbound
	SingleUse     time.Duration // 23 hours
	SingleUseLong time.Duration // 7 days
}

// Limits bounds each job's sandbox. Sizes are in bytes.
type Limits struct {
	Memory    int64
	Processes int
	Output    int64
	Log       int64
}

// A NotifyTarget is a service URL, given directly or as the name of the secret
// that holds it.
type NotifyTarget struct {
	URL    string `json:"url,omitempty"`
	Secret string `json:"secret,omitempty"`
}

// QuietHours is a daily span of wall-clock time, which may cross midnight.
type QuietHours struct {
	From, To time.Duration // since midnight
	Zone     *time.Location
}

// Initiative configures the cycle that scores templates.
type Initiative struct {
	Schedule      string
	Timezone      string
	Fresh         time.Duration
	ActAbove      float64
	AskAbove      float64
	MaxOpenIssues int
	MaxActs       int
	Cooldown      time.Duration
}
