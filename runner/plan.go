// Package runner plans what is due, runs it in the sandbox and records it in
// the ledger. It spends approval, and cannot reach the code that issues it.
package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/cue/cron"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/code"
)

// The reasons for which a job does not run, beside those of the gate.
const (
	Invalid        policy.Reason = "invalid"
	Manual         policy.Reason = "manual"
	NotDue         policy.Reason = "not-due"
	NoWork         policy.Reason = "no-work"
	QuietHours     policy.Reason = "quiet-hours"
	Idle           policy.Reason = "idle"
	Dependency     policy.Reason = "dependency"
	AwaitingReview policy.Reason = "awaiting-review"
	Running        policy.Reason = "running"
)

// Held reports whether reason keeps a job from work that it has.
func Held(reason policy.Reason) bool {
	return reason != "" && reason != Manual && reason != NotDue && reason != NoWork
}

// An Action is what a run would do with a job.
type Action string

// The actions.
const (
	ActionRun  Action = "run"
	ActionSkip Action = "skip"
)

// A Plan is what would run, and why not, with each job after those that it needs.
type Plan struct {
	At   time.Time `json:"at"`
	Jobs []*Step   `json:"jobs"`
}

// A Step is the plan for one job.
type Step struct {
	Name   string        `json:"name"`
	Digest string        `json:"digest"`
	Action Action        `json:"action"`
	Reason policy.Reason `json:"reason"`
	// Cause holds no time relative to now, so that it changes only with the facts.
	Cause string `json:"cause,omitempty"`
	// Command is what a person types, or the pull request to merge, to release the job.
	Command string      `json:"command,omitempty"`
	Effects []string    `json:"effects,omitempty"`
	Next    []time.Time `json:"next"`
	// Slot is what it owes now. After lists the jobs that would run before it.
	Slot  *receipts.Slot `json:"slot,omitempty"`
	After []string       `json:"after,omitempty"`
	// Grant is the live grant that it would spend, until GrantUntil.
	Grant      string    `json:"grant,omitempty"`
	GrantUntil time.Time `json:"grant_until,omitzero"`

	// Standing is set for a template.
	*Standing `json:",inline"`

	job    *cue.Job
	permit *policy.Permit
	// blocks says why the jobs that need this one must wait.
	blocks string
	// unfed says that it waits for a job which is not itself waiting for anything.
	unfed bool
	// answered names a job upstream that has taken an answer.
	answered string
}

func (s *Step) hold(reason policy.Reason, cause, command string) {
	s.Action, s.Reason, s.Cause, s.Command, s.permit = ActionSkip, reason, cause, command, nil
}

// facts is all that planning depends on.
type facts struct {
	code  *code.Set
	state *receipts.State
	gate  policy.Gate
	// grants holds each job's, oldest first; hints adds to the cause where none is live.
	grants map[string][]*policy.Signed
	hints  func(job string) (cause, release string)
	// started fixes the slots of a run, while gate.Now moves on.
	started time.Time
	named   map[string]bool
	run     string
	// holder is the process that plans, which alone may start the acts that it has claimed.
	holder string
	// halt is one that is not in the ledger.
	halt     string
	activity *activity
	// refusedAnswers says, by job, why the answer on the default branch does not count.
	refusedAnswers map[string]string
}

// A planner is the one pure function from facts to a plan. It works job by job
// and remembers its steps, so that a run can ask again as each job ends.
type planner struct {
	facts
	steps     map[string]*Step
	schedules map[string]*cron.Schedule
	// canUnseal says that the runner could read a private output back.
	canUnseal func() bool
	// cycle is the ledger's, or a forecast of it from readings.
	cycle    *receipts.Initiative
	readings map[string]receipts.Reading
}

func newPlanner(f facts) *planner {
	return &planner{facts: f, cycle: &f.state.Initiative, steps: make(map[string]*Step, len(f.code.Jobs)), schedules: map[string]*cron.Schedule{},
		canUnseal: sync.OnceValue(func() bool { return runnersCanUnseal(f.code.Policy) })}
}

// concerned returns the named jobs with all that they need, or else every job.
func (p *planner) concerned(names []string) []*cue.Job {
	if len(names) == 0 {
		return p.code.Jobs
	}
	wanted := p.code.Closure(names...)
	return slices.DeleteFunc(slices.Clone(p.code.Jobs), func(j *cue.Job) bool { return !wanted[j.Name] })
}

func (p *planner) plan(jobs []*cue.Job, next int) *Plan {
	plan := &Plan{At: p.started.UTC().Truncate(time.Second), Jobs: make([]*Step, len(jobs))}
	for i, job := range jobs {
		plan.Jobs[i] = p.step(job)
		plan.Jobs[i].Next = p.next(job, next)
		plan.Jobs[i].Standing = p.standing(plan.Jobs[i])
	}
	return plan
}

func (p *planner) step(job *cue.Job) *Step {
	if s := p.steps[job.Name]; s != nil {
		return s
	}
	s := &Step{Name: job.Name, Digest: p.code.Digest(job.Name), Action: ActionRun, job: job}
	p.steps[job.Name] = s
	if len(job.Problems) > 0 {
		s.hold(Invalid, invalidCause(job), "sluice check")
		s.blocks = job.Name + " is invalid"
		return s
	}
	if len(job.Effects) > 0 {
		s.Effects = job.EffectNames()
	}
	up := p.upstream(job)
	s.answered = up.answered
	p.decide(s, up)
	s.blocks = cmp.Or(up.blocked, p.blocks(s))
	return s
}

// invalidCause gives the place too, since the mistake may be in another job of the directory.
func invalidCause(job *cue.Job) string {
	return fmt.Sprintf("%s: %s", job.Problems[0].Position, job.Problems[0].Cause)
}

func (p *planner) decide(s *Step, up upstream) {
	job := s.job
	slot, why := p.slot(job)
	wakes := triggerOf(job) == onUpstream || triggerOf(job) == onHandoff
	switch {
	case p.stopped(s):
	case job.Autonomy == cue.Manual && !p.named[job.Name]:
		s.hold(Manual, "runs only when named", "")
	case job.Judges != "" && p.state.Job(job.Judges).Handoff == nil:
		s.hold(NotDue, job.Judges+" has no open handoff", "")
	case slot == nil && (!wakes || len(up.running) == 0 && up.blocked == ""):
		s.hold(NotDue, why, "")
	case up.blocked != "" || up.missing != "":
		s.Slot, s.unfed = slot, up.blocked == ""
		s.hold(Dependency, cmp.Or(up.blocked, up.missing), "")
	case up.answered != "" && len(job.Effects) > 0 && !job.StatesApproval:
		// The loader cannot know of a handoff that no manifest mentions.
		s.Slot = slot
		s.hold(policy.Blocked, fmt.Sprintf(`it has effects downstream of the answer of %s, but does not state its approval: add approval: "content"`, up.answered), "")
	default:
		s.Slot, s.After = slot, up.running
		if p.judge(s); s.Action == ActionRun {
			p.pause(s)
			p.capAct(s)
		}
	}
}

// stopped holds a job that could not run even if it were due.
func (p *planner) stopped(s *Step) bool {
	state, name := p.state.Job(s.Name), s.Name
	switch denial := p.stop(name, true); {
	case hasPrivateOutput(s.job) && !p.canUnseal():
		s.hold(Invalid, runnerCannotUnseal, "sluice check")
	case denial != "":
		s.hold(policy.Denied, denial, resolveCommand(name))
	case state.Claim != nil && state.Claim.Unknown:
		s.hold(policy.Blocked, fmt.Sprintf("indeterminate: its effect, started at %s, may have left; resolve it with --sent or --not-sent", policy.Stamp(state.Claim.At)),
			resolveCommand(name))
	case state.Block != nil:
		s.hold(policy.Blocked, state.Block.Question, resolveCommand(name))
	case state.Claim != nil:
		s.hold(Running, fmt.Sprintf("run %s has claimed it until %s", state.Claim.Run, policy.Stamp(state.Claim.Deadline)), "")
	case state.Pending != nil:
		s.hold(AwaitingReview, fmt.Sprintf("its result of %s waits for review", policy.Stamp(state.Pending.At)), "sluice accept "+name)
	default:
		return false
	}
	return true
}

// stop words the denial or the halt that is in force for job.
func (p *planner) stop(job string, denial bool) string {
	for _, s := range p.state.Stops {
		if s.Denial == denial && (s.Job == job || s.Job == "") {
			verb := "halted"
			if denial {
				verb = "denied"
			}
			return fmt.Sprintf("%s by %s in issue #%d", verb, s.By, s.Issue)
		}
	}
	return ""
}

// upstream is what a job's needs mean for it.
type upstream struct {
	running  []string
	blocked  string
	missing  string
	answered string
}

func (p *planner) upstream(job *cue.Job) (up upstream) {
	if judged := p.code.Job(job.Judges); job.Judges != "" && (judged == nil || len(judged.Problems) > 0) {
		up.blocked = job.Judges + " is invalid, so the schema of its answer is not known"
	}
	for _, need := range job.Needs {
		other := p.code.Job(need.Job)
		if other == nil {
			up.blocked = need.Job + " is missing, perhaps because its directory is invalid"
			continue
		}
		s := p.step(other)
		if up.answered = cmp.Or(up.answered, s.answered); p.state.Job(need.Job).Answered != "" && need.Job != job.Judges {
			up.answered = need.Job
		}
		switch {
		case need.Job == job.Judges && s.Action != ActionRun: // The answer that it waits for is this job's to give.
		case s.blocks != "":
			up.blocked = cmp.Or(up.blocked, s.blocks)
		case s.Action == ActionRun:
			if !slices.Contains(up.running, need.Job) {
				up.running = append(up.running, need.Job)
			}
		case p.state.Job(need.Job).Result == nil:
			up.missing = need.Job + " has no result yet"
		}
	}
	return up
}

// blocks says why those that need s must wait for it.
func (p *planner) blocks(s *Step) string {
	state := p.state.Job(s.Name)
	switch {
	case s.Action == ActionRun && s.job.Autonomy == cue.Supervised:
		return s.Name + " will wait for review"
	case s.Action == ActionRun:
		return ""
	case Held(s.Reason):
		return heldBlocks(s)
	case state.Last != nil && state.Last.Status.Bad():
		return s.Name + " last failed"
	case state.Handoff != nil:
		return s.Name + " waits for an answer" + p.refusedAnswers[s.Name]
	}
	return ""
}

// heldBlocks names the job at the root of a hold.
func heldBlocks(s *Step) string {
	switch {
	case s.Reason == Dependency:
		return s.Cause
	case Held(s.Reason):
		return fmt.Sprintf("%s is held (%s)", s.Name, s.Reason)
	}
	return ""
}

// pause holds a job that could run for the quiet hours, or while nobody is around.
func (p *planner) pause(s *Step) {
	if q := p.code.Policy.QuietHours; q != nil && quiet(q, p.gate.Now) {
		s.hold(QuietHours, fmt.Sprintf("quiet hours until %02d:%02d %s", int(q.To.Hours()), int(q.To.Minutes())%60, q.Zone), "")
	} else {
		p.pauseIdle(s)
	}
}

func quiet(q *cue.QuietHours, now time.Time) bool {
	hour, minute, _ := now.In(q.Zone).Clock()
	clock := time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute
	if q.From <= q.To {
		return q.From <= clock && clock < q.To
	}
	return clock >= q.From || clock < q.To
}

// fingerprint changes when the plan says something new.
func (p *Plan) fingerprint() string {
	var b strings.Builder
	for _, s := range p.Jobs {
		b.WriteString("\n" + s.Name + " " + s.Digest)
		// A job that is merely due is another shard's to record.
		if Held(s.Reason) || strings.HasPrefix(s.Cause, missedSlot) {
			b.WriteString(" " + string(s.Reason) + " " + s.Cause)
		}
	}
	return policy.Hash([]byte(b.String()))
}
