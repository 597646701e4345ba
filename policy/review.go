package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Tally returns the approvers who stand behind a decision that signer signed
// and m merged, sorted, and an error unless they are enough (rule 5).
func (p Panel) Tally(signer Person, m Merge) ([]string, error) {
	last := map[string]Review{}
	for _, r := range m.Reviews {
		if name := p.Name(r.By); name != "" && !r.At.After(m.MergedAt) {
			last[name] = r
		}
	}
	var behind, lapsed []string
	for _, name := range slices.Sorted(maps.Keys(last)) {
		switch r := last[name]; {
		case r.Verdict == Objected:
			return nil, fmt.Errorf("%s objected to pull request #%d", name, m.Pull)
		case r.Verdict != Approved:
		// Forges keep whole seconds, so a tie could be either order.
		case !r.SameBytes || !r.At.After(m.ForcePushedAt):
			lapsed = append(lapsed, name)
		default:
			behind = append(behind, name)
		}
	}
	if name := p.Name(m.MergedBy); name != "" {
		behind = append(behind, name)
	}
	witnessed := len(behind) > 0
	if name := p.Name(signer); name != "" {
		behind = append(behind, name)
	}
	slices.Sort(behind)
	behind = slices.Compact(behind)

	var note string
	if len(lapsed) > 0 {
		note = fmt.Sprintf("; the review by %s came before a change or a force-push", strings.Join(lapsed, ", "))
	}
	switch {
	case len(behind) < p.Quorum:
		return behind, fmt.Errorf("quorum %d of %d: pull request #%d had only %s, and needed another approver to approve or merge it%s",
			len(behind), p.Quorum, m.Pull, strings.Join(behind, ", "), note)
	case !witnessed:
		return behind, fmt.Errorf("no approver approved or merged pull request #%d%s", m.Pull, note)
	}
	return behind, nil
}
