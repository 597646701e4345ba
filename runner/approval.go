package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
)

// renewWithin is how close to its end a grant counts as expiring.
const renewWithin = 7 * 24 * time.Hour

// An Approval is the grant that a person asks for.
type Approval struct {
	Jobs []string
	// TTL and Uses are 0 for their defaults.
	TTL      time.Duration
	Long     bool
	Uses     int
	Graduate bool
	Unseal   Unseal
	// Edit, if set, lets the person change each draft.
	Edit func(Shown) ([]byte, error)
}

// Approve drafts a grant. It refuses one that could never be live.
func (w *World) Approve(ctx context.Context, a Approval) (*Request, error) {
	names := slices.Compact(slices.Sorted(slices.Values(a.Jobs)))
	jobs := make([]*cue.Job, len(names))
	p := w.planner(nil, "")
	for i, name := range names {
		var err error
		if jobs[i], err = w.validJob(name); err != nil {
			return nil, err
		}
		if err := p.grantable(jobs[i], a); err != nil {
			return nil, err
		}
	}
	if err := a.settleTerms(w.Policy, jobs); err != nil {
		return nil, err
	}
	r, err := w.newRequest(policy.Grant, a.TTL)
	if err != nil {
		return nil, err
	}
	r.Decision.Long, r.Decision.Uses = a.Long, a.Uses
	for _, job := range jobs {
		pins := job.Approval == cue.Content && !a.Graduate
		scope := p.subject(job).Describe(pins)
		if scope.Graduated = a.Graduate; pins {
			if err := w.pinDraft(ctx, r, &scope, job, a); err != nil {
				return nil, err
			}
		}
		r.Decision.Jobs = append(r.Decision.Jobs, scope)
	}
	return r, nil
}

func (p *planner) grantable(job *cue.Job, a Approval) error {
	if denial := p.stop(job.Name, true); denial != "" {
		return fmt.Errorf("%s is %s, so no grant would let it run\nhint: lift the denial with `sluice resolve %[1]s`", job.Name, denial)
	}
	if !job.Gated() {
		return fmt.Errorf("%s has no effects, so it needs no grant\nhint: `sluice plan %[1]s` shows when it runs", job.Name)
	}
	if a.Edit != nil && (job.Approval != cue.Content || a.Graduate) {
		return fmt.Errorf("this grant pins no draft of %s, so there is nothing to edit\nhint: --edit is for a job with approval: \"content\"", job.Name)
	}
	if a.Graduate {
		if err := policy.Graduates(p.gate.Policy, job, p.streak(job)); err != nil {
			return fmt.Errorf("%s cannot graduate: %w\nhint: approve each draft with `sluice approve %[1]s`", job.Name, err)
		}
	}
	return nil
}

// settleTerms fills in the grant's uses and life, within what all its jobs allow.
func (a *Approval) settleTerms(rules *cue.Policy, jobs []*cue.Job) error {
	if i := slices.IndexFunc(jobs, policy.SingleUse); i >= 0 && !a.Graduate {
		mixed := slices.ContainsFunc(jobs, func(j *cue.Job) bool { return !policy.SingleUse(j) })
		if a.Uses > 1 || mixed && a.Uses == 0 {
			return fmt.Errorf("%s takes only single-use grants\nhint: approve it on its own, or pass --uses 1", jobs[i].Name)
		}
		a.Uses = 1
	}
	ceiling := func(long bool) time.Duration {
		least := policy.Ceiling(rules, jobs[0], a.Uses, long)
		for _, job := range jobs {
			least = min(least, policy.Ceiling(rules, job, a.Uses, long))
		}
		return least
	}
	switch limit := ceiling(a.Long); {
	case a.TTL == 0 && (a.Long || a.Uses == 1):
		a.TTL = limit
	case a.TTL == 0:
		a.TTL = min(rules.Lifetimes.Default, limit)
	case a.TTL > limit:
		hint := "ask for less"
		if !a.Long {
			hint = "with --long it may last up to " + cue.FormatDuration(ceiling(true))
		}
		return fmt.Errorf("--ttl %s is over this grant's ceiling of %s\nhint: %s", cue.FormatDuration(a.TTL), cue.FormatDuration(limit), hint)
	}
	return nil
}

// pinDraft binds a scope to the bytes that job would be given now.
func (w *World) pinDraft(ctx context.Context, r *Request, scope *policy.Scope, job *cue.Job, a Approval) error {
	state := w.Ledger.State()
	for _, need := range job.Needs {
		if state.Job(need.Job).Result == nil {
			return fmt.Errorf("%s has no draft to approve: %s has no result yet\nhint: approve it once %[2]s has run", job.Name, need.Job)
		}
	}
	scope.Draft, scope.Content = draftID(state, job), map[string]string{}
	drafts, err := w.show(ctx, job.Name, inputs(state, job), a.Unseal)
	if err != nil {
		return err
	}
	for _, draft := range drafts {
		if a.Edit != nil {
			if draft, err = w.edit(ctx, draft, a.Edit); err != nil {
				return err
			}
		}
		scope.Content[draft.Name], r.Shown = policy.Hash(draft.Data), append(r.Shown, draft)
	}
	if denied := state.Job(job.Name).DeniedBytes; slices.Contains(denied, policy.DraftBytes(scope.Draft)) || slices.Contains(denied, policy.Fingerprint(scope.Content)) {
		return fmt.Errorf("this draft of %s was denied, and is never offered again\nhint: wait for a different draft", job.Name)
	}
	return nil
}

// edit holds an edited draft to the schema that the job's own had to meet.
func (w *World) edit(ctx context.Context, draft Shown, edit func(Shown) ([]byte, error)) (Shown, error) {
	data, err := edit(draft)
	if err != nil {
		return draft, err
	}
	if len(bytes.TrimSpace(data)) == 0 && len(bytes.TrimSpace(draft.Data)) > 0 {
		return draft, fmt.Errorf("%s was left empty, so nothing was signed\nhint: to drop the draft, run `sluice deny %s`", draft.Name, draft.Job)
	}
	draft.Data, draft.Edited = data, !bytes.Equal(data, draft.Data)
	from, name, _ := strings.Cut(draft.Name, "/")
	if writer := w.Code.Job(from); writer != nil && draft.Edited {
		schema := writer.Outputs[name].Schema
		if name == cue.AnswerOutput {
			schema = cmp.Or(writer.Answer, schema)
		}
		if err := schema.Validate(ctx, name, data); err != nil {
			return draft, fmt.Errorf("the edited %s does not fit its schema: %w", draft.Name, err)
		}
	}
	return draft, nil
}

// Grantable returns the jobs that one ordinary grant can cover, and notes on the gated ones that it leaves out.
func (w *World) Grantable() (names, notes []string) {
	p := w.planner(nil, "")
	for _, name := range w.Code.Names() {
		switch job := w.Code.Job(name); {
		case len(job.Problems) > 0:
			notes = append(notes, name+" is left out: it is invalid")
		case !job.Gated():
		case policy.SingleUse(job):
			notes = append(notes, name+" is left out: it takes only single-use grants")
		case p.stop(name, true) != "":
			notes = append(notes, name+" is left out: it is denied")
		default:
			names = append(names, name)
		}
	}
	return names, notes
}

// Renewals returns approvals, on the same terms, for the jobs whose last grant
// is about to end or just has, and which have not changed since.
func (w *World) Renewals() ([]Approval, error) {
	p := w.planner(nil, "")
	var renewals []Approval
	for _, name := range w.Code.Names() {
		last, scope := p.lastHonoured(w.Code.Job(name))
		if last == nil {
			continue
		}
		life := last.ExpiresAt.Sub(last.IssuedAt)
		next := p.upcoming(w.Code.Job(name), 1)
		if left := last.ExpiresAt.Sub(p.gate.Now); left > renewWithin && (len(next) == 0 || next[0].Before(last.ExpiresAt)) {
			continue
		}
		terms := Approval{TTL: min(life, policy.Ceiling(w.Policy, w.Code.Job(name), 0, last.Long)), Long: last.Long, Graduate: scope.Graduated}
		i := slices.IndexFunc(renewals, func(a Approval) bool {
			return a.TTL == terms.TTL && a.Long == terms.Long && a.Graduate == terms.Graduate
		})
		if i < 0 {
			i, renewals = len(renewals), append(renewals, terms)
		}
		renewals[i].Jobs = append(renewals[i].Jobs, name)
	}
	if len(renewals) == 0 {
		return nil, errors.New("no grant for an unchanged job is expiring\nhint: `sluice status` lists the live grants; approve a changed job by name")
	}
	return renewals, nil
}

// lastHonoured returns job's longest-lasting grant without a limit of uses that
// a run has honoured, and that would still cover it but for the time.
func (p *planner) lastHonoured(job *cue.Job) (last *policy.Signed, scope policy.Scope) {
	if len(job.Problems) > 0 || !job.Gated() || p.stop(job.Name, true) != "" {
		return nil, scope
	}
	subject := p.subject(job)
	subject.Windows = nil
	for _, s := range p.grants[job.Name] {
		then := p.gate
		then.Now = s.IssuedAt
		fit, _, err := then.Fit(subject, s)
		if known := p.state.Decisions[s.ID]; err == nil && known != nil && known.Honoured && s.Uses == 0 && (last == nil || s.ExpiresAt.After(last.ExpiresAt)) {
			last, scope = s, fit
		}
	}
	return last, scope
}
