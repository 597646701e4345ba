package cue

import (
	"encoding/json"
	"slices"
	"time"
)

// Autonomy says who starts a job and who releases its result.
type Autonomy string

// The autonomy levels.
const (
	Autonomous Autonomy = "autonomous"
	Supervised Autonomy = "supervised"
	Manual     Autonomy = "manual"
)

// Approval says which kind of grant a job takes.
type Approval string

// The approval modes.
const (
	Session Approval = "session"
	EachRun Approval = "each-run"
	Content Approval = "content"
)

// AnswerOutput is the output under which a handoff's answer is published.
const AnswerOutput = "answer"

// A Job is one manifest with its defaults applied and its effects resolved.
// When Problems is not empty, only Name, Dir and Pos can be relied on.
type Job struct {
	Name     string
	Dir      string // "jobs/<dir>"
	Pos      Position
	Problems Problems
	// After lists the jobs that must end first within a run: its needs, the job
	// that it judges, and the judges of its needs. A name may be missing from
	// the Config when a broken directory hides it.
	After []string

	Description string
	Owner       string

	Run      []string
	Schedule string
	Timezone string
	// CatchUpAll runs missed slots too.
	CatchUpAll bool
	Lateness   time.Duration
	Fresh      time.Duration
	Needs      []Need
	Autonomy   Autonomy
	Effects    []*Effect // sorted by name
	Approval   Approval
	Inputs     json.RawMessage // an object with sorted keys
	Env        map[string]string
	Sources    []string
	Reads      []string
	Outputs    map[string]Output
	Checks     []Check
	Timeout    time.Duration
	Retries    int

	// BlockAfter is how many failures in a row block the job; 0 means never.
	BlockAfter    int
	PauseWhenIdle time.Duration

	// StatesApproval says that its manifest gives Approval, as one downstream of an answer must.
	StatesApproval bool
	// Answer constrains the answers to its handoffs.
	Answer Schema
	Judges string
	// Proposes holds the globs of the paths that it may propose.
	Proposes []string
	Trigger  *Trigger
	Ask      string
}

// A Need is an upstream job, or with Output one file of it.
type Need struct {
	Job    string `json:"job"`
	Output string `json:"output,omitempty"`
}

// An Output is a file that a job leaves.
type Output struct {
	Schema   Schema `json:"schema,omitempty"`
	Optional bool   `json:"optional,omitempty"`
	Private  bool   `json:"private,omitempty"`
}

// A Schema is self-contained CUE source in a canonical form, which comments and
// field order do not alter. The empty Schema admits anything.
type Schema string

// A Check is one proof of done. Exactly one field is set.
type Check struct {
	Run          []string `json:"run,omitempty"`
	Exists       string   `json:"exists,omitempty"`
	NotIncreased string   `json:"notIncreased,omitempty"`
}

// A Trigger makes a job a template for the initiative cycle.
type Trigger struct {
	Signal   Signal  `json:"signal"`
	Above    float64 `json:"above"`
	Priority float64 `json:"priority"`
	Weight   float64 `json:"weight"`
}

// A Signal is a number that can be observed. Exactly one source is set.
type Signal struct {
	Output       string `json:"output,omitempty"` // "job/output", with Field
	Field        string `json:"field,omitempty"`
	Failing      string `json:"failing,omitempty"`
	SinceSuccess string `json:"sinceSuccess,omitempty"`
	SinceChange  string `json:"sinceChange,omitempty"`
	Issues       string `json:"issues,omitempty"` // a label
	Lines        string `json:"lines,omitempty"`  // a file, with Section and Match
	Section      string `json:"section,omitempty"`
	Match        string `json:"match,omitempty"`
}

// Gated reports whether the job runs only under a grant.
func (j *Job) Gated() bool { return len(j.Effects) > 0 || j.Approval != Session }

// Irreversible reports whether any of its effects cannot be undone.
func (j *Job) Irreversible() bool {
	return slices.ContainsFunc(j.Effects, func(e *Effect) bool { return !e.Reversible })
}

// Repeatable reports whether starting it twice for one slot does no harm.
func (j *Job) Repeatable() bool {
	return !slices.ContainsFunc(j.Effects, func(e *Effect) bool { return !e.Reversible && !e.Idempotent })
}

// EffectNames returns the names of its effects, sorted.
func (j *Job) EffectNames() []string {
	return j.union(func(e *Effect) []string { return []string{e.Name} })
}

// Hosts returns every host:port that its effects reach, sorted.
func (j *Job) Hosts() []string { return j.union(func(e *Effect) []string { return e.Hosts }) }

// Secrets returns the names of the secrets that its effects hold, sorted.
func (j *Job) Secrets() []string { return j.union(func(e *Effect) []string { return e.Secrets }) }

func (j *Job) union(of func(*Effect) []string) []string {
	all := []string{}
	for _, e := range j.Effects {
		all = append(all, of(e)...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}
