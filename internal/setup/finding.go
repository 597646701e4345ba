package setup

import (
	"context"
	"io/fs"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
)

// A Status is how a check came out.
type Status string

// The statuses. Unknown is never a pass: it means that the check could not be made.
const (
	OK      Status = "ok"
	Fault   Status = "fault"
	Unknown Status = "unknown"
)

// A Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
	// Fix is set where init can mend the fault. Findings may share one.
	Fix *Fix `json:"-"`
}

// A Fix is one change of the forge's settings.
type Fix struct {
	Words string
	Apply func(context.Context) error
}

// Pass is a check that found nothing wrong.
func Pass(check, detail string) Finding { return Finding{Check: check, Status: OK, Detail: detail} }

// Fail is a fault that a person must mend.
func Fail(check, detail, remedy string) Finding {
	return Finding{Check: check, Status: Fault, Detail: detail, Remedy: remedy}
}

// Unchecked is a check that err prevented.
func Unchecked(check string, err error) Finding {
	f := FailWith(check, err)
	f.Status, f.Detail = Unknown, "could not check: "+f.Detail
	return f
}

// FailWith is a fault whose remedy is the error's hint.
func FailWith(check string, err error) Finding {
	cause, hints, _ := strings.Cut(err.Error(), "\nhint: ")
	return Fail(check, strings.Join(strings.Fields(cause), " "), strings.Join(strings.Fields(strings.ReplaceAll(hints, "\nhint:", ";")), " "))
}

func fixable(check, detail string, fix *Fix) Finding {
	return Finding{check, Fault, detail, "run `sluice init` as an administrator, to " + fix.Words, fix}
}

// Fixes lists the findings' fixes, each once, in the order in which they must be applied.
func Fixes(findings []Finding) (fixes []*Fix) {
	for _, f := range findings {
		if f.Fix != nil && !slices.Contains(fixes, f.Fix) {
			fixes = append(fixes, f.Fix)
		}
	}
	return fixes
}

// A Subject is a config repo to inspect.
type Subject struct {
	Files  fs.FS
	Config *cue.Config
	// Site is nil without a forge, and Offline then says why.
	Site    *Site
	Offline error
	// RunnerKey is the private key in SLUICE_RUNNER_KEY here, if any.
	RunnerKey string
	// ListKey adds a new runner key to the policy, and returns how to take it out again.
	ListKey func(ctx context.Context, public string) (undo func() error, err error)
}

// Inspect checks the files, and the forge's settings.
func Inspect(ctx context.Context, s Subject) []Finding {
	findings := []Finding{s.approvers(), s.workflows()}
	if s.Site == nil {
		return append(findings, s.runnerKey(nil), Unchecked("forge settings", s.Offline))
	}
	return slices.Concat(findings, s.switches(ctx), s.protections(ctx), s.secrets(ctx))
}
