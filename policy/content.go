package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
)

// Fingerprint condenses named hashes to one.
func Fingerprint(hashes map[string]string) string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(hashes)) {
		fmt.Fprintf(&b, "%s %q\n", hashes[name], name)
	}
	return Hash([]byte(b.String()))[:32]
}

// DraftID identifies upstream results together with their bytes, so that a
// grant shows whether it pins those bytes or an edit of them.
func DraftID(results, content map[string]string) string {
	return Fingerprint(results) + "-" + Fingerprint(content)
}

// DraftBytes is the part of a draft's identity that depends on its bytes alone.
func DraftBytes(draft string) string {
	_, content, _ := strings.Cut(draft, "-")
	return content
}

// Verbatim reports whether the scope pins its draft unedited.
func (s Scope) Verbatim() bool { return DraftBytes(s.Draft) == Fingerprint(s.Content) }

// CanGraduate says why job can never send without review of each draft, or nil.
func CanGraduate(p *cue.Policy, job *cue.Job) error {
	for _, e := range job.Effects {
		if e.Kind.SingleUse() {
			return fmt.Errorf("an effect of kind %s can never graduate", e.Kind)
		}
	}
	if job.Approval != cue.Content {
		return fmt.Errorf(`only a job with approval: "content" can graduate`)
	}
	names := []string{job.Name}
	for _, e := range job.Effects {
		names = append(names, e.Name, string(e.Kind))
	}
	for _, name := range names {
		if slices.Contains(p.NeverGraduate, name) {
			return fmt.Errorf("the policy's neverGraduate lists %q", name)
		}
	}
	return nil
}

// Graduates says why job, after streak verbatim sends, has not earned graduation, or nil.
func Graduates(p *cue.Policy, job *cue.Job, streak int) error {
	if err := CanGraduate(p, job); err != nil {
		return err
	}
	if streak < p.GraduateAfter {
		return fmt.Errorf("graduation takes %d verbatim sends in a row, and the ledger counts %d", p.GraduateAfter, streak)
	}
	return nil
}

// SingleUse reports whether job takes only single-use grants, short of graduation.
func SingleUse(job *cue.Job) bool {
	return job.Approval != cue.Session ||
		slices.ContainsFunc(job.Effects, func(e *cue.Effect) bool { return e.Kind.SingleUse() })
}
