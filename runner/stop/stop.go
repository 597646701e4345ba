// Package stop files and reads the issues that take authority away. They act
// at once and carry no signature, since the worst that a false one does is to
// make a job wait.
package stop

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/text"
)

// Any open issue with HaltLabel is a halt. Denials and revocations have Label.
const (
	HaltLabel = "sluice-halt"
	Label     = "sluice-stop"
)

// A Kind is a way to say no.
type Kind string

// The kinds.
const (
	Halt   Kind = "halt"
	Deny   Kind = "deny"
	Revoke Kind = "revoke"
)

// A Stop is one such issue. A denial with neither Draft nor Result denies the job.
type Stop struct {
	Kind   Kind     `json:"kind"`
	Job    string   `json:"job,omitempty"`
	Grants []string `json:"grants,omitempty"`
	Draft  string   `json:"draft,omitempty"`
	Result string   `json:"result,omitempty"`

	Issue int    `json:"-"`
	By    string `json:"-"`
	// Marked says that its title calls it lifted.
	Marked bool `json:"-"`
}

// The marker is anchored, so that a reason further down cannot stand in for it.
var marker = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\A\s*<!-- sluice (\{.*?\}) -->`) })

// File opens the issue. meaning is Markdown; reason is a person's plain text.
func File(ctx context.Context, issues forge.Issues, s Stop, title, meaning, reason string) (forge.Issue, error) {
	data, err := json.Marshal(s)
	if err != nil {
		return forge.Issue{}, err
	}
	body := fmt.Sprintf("<!-- sluice %s -->\n%s\n", data, meaning)
	if reason != "" {
		body += "\n" + text.Block("", text.Clip(reason, 4000))
	}
	label := Label
	if s.Kind == Halt {
		label = HaltLabel
	}
	return issues.CreateIssue(ctx, title, body, label)
}

// Read returns the open stops, oldest first.
func Read(ctx context.Context, issues forge.Issues) ([]Stop, error) {
	return read(ctx, issues.OpenIssues)
}

// liftedTitle tells an issue that a resolve has ended from one that was merely closed.
const liftedTitle = "Lifted: "

func marked(issue forge.Issue) bool { return strings.HasPrefix(issue.Title, liftedTitle) }

// Lifted asks by number whether a stop was lifted and its issue closed, which a
// listing may not show yet. What cannot be read was not.
func Lifted(ctx context.Context, issues forge.Issues, number int) bool {
	issue, err := issues.Issue(ctx, number)
	return err == nil && !issue.Open && marked(issue)
}

// MarkLifted notes on an issue that a resolve has ended its stop.
func MarkLifted(ctx context.Context, issues forge.Issues, number int) error {
	issue, err := issues.Issue(ctx, number)
	if err != nil || marked(issue) {
		return err
	}
	return issues.EditIssue(ctx, number, liftedTitle+issue.Title, issue.Body)
}

// Unmark undoes MarkLifted.
func Unmark(ctx context.Context, issues forge.Issues, number int) error {
	issue, err := issues.Issue(ctx, number)
	if err != nil || !marked(issue) {
		return err
	}
	return issues.EditIssue(ctx, number, strings.TrimPrefix(issue.Title, liftedTitle), issue.Body)
}

// ReadClosed returns the stops whose issues were closed but never lifted, oldest first.
func ReadClosed(ctx context.Context, issues forge.Issues) ([]Stop, error) {
	return read(ctx, func(ctx context.Context, label string) ([]forge.Issue, error) {
		closed, err := issues.ClosedIssues(ctx, label)
		return slices.DeleteFunc(closed, marked), err
	})
}

func read(ctx context.Context, labelled func(context.Context, string) ([]forge.Issue, error)) ([]Stop, error) {
	labels := []string{HaltLabel, Label}
	var lists [2][]forge.Issue
	var errs [2]error
	var calls sync.WaitGroup
	for i, label := range labels {
		calls.Go(func() { lists[i], errs[i] = labelled(ctx, label) })
	}
	calls.Wait()
	var stops []Stop
	for i, list := range lists {
		for _, issue := range list {
			stops = append(stops, parse(issue, labels[i]))
		}
	}
	slices.SortStableFunc(stops, func(a, b Stop) int { return a.Issue - b.Issue })
	return stops, cmp.Or(errs[:]...)
}

// parse reads what it cannot understand as a halt of everything.
func parse(issue forge.Issue, label string) Stop {
	var s Stop
	m := marker().FindStringSubmatch(issue.Body)
	understood := m != nil && json.Unmarshal([]byte(m[1]), &s) == nil &&
		(s.Kind == Halt || label == Label && (s.Kind == Deny && s.Job != "" || s.Kind == Revoke && len(s.Grants) > 0))
	if !understood {
		s = Stop{Kind: Halt}
	}
	s.Issue, s.By, s.Marked = issue.Number, issue.Author.Login, marked(issue)
	return s
}
