package initiative

import (
	"fmt"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

const (
	// Label is that of every template's issue.
	Label = "sluice-initiative"

	markerStart = "<!-- sluice-template "
	maxAsk      = 4000
	// maxText is small because the ledger holds a text until its issue has it.
	maxText = 16_000
)

// Marker starts what Sluice writes for a template: the issue of a ticket, or a comment with its news.
func Marker(template, id, news string) string {
	return fmt.Sprintf("%s%s %s %s -->\n", markerStart, template, id, news)
}

// Marked reads the Marker at the start of a body.
func Marked(body string) (template, id, news string) {
	if _, err := fmt.Sscanf(body, markerStart+"%s %s %s -->", &template, &id, &news); err != nil {
		return "", "", ""
	}
	return template, id, news
}

// Headline says what has become of a template, and holds nothing that a job wrote.
func Headline(template string, kind receipts.TicketKind) string {
	return template + map[receipts.TicketKind]string{
		receipts.TicketAsks:     " asks for a person",
		receipts.TicketFailed:   " failed, and needs a person",
		receipts.TicketProposed: " proposes a change",
		receipts.TicketDeclined: " had its proposal closed unmerged",
		receipts.TicketDone:     " is done",
	}[kind]
}

// Question is the text of a B's issue.
func Question(job *cue.Job, rules cue.Initiative, r receipts.Reading) string {
	lead := "Its signal is over the threshold, and it cannot act alone."
	if job.Ask != "" {
		lead = text.Clip(job.Ask, maxAsk)
	}
	notes := []string{"To act alone it needs " + ToAct(job, rules, r) + ".", closing(rules)}
	if job.Description != "" {
		notes = append([]string{text.Clip(job.Description, maxAsk)}, notes...)
	}
	return within(render.Doc{Lead: lead, Sections: []render.Section{signalSection(r), {Notes: notes}}})
}

// Report is the text that follows an act. said is the job's or its check's own
// account, and pull the pull request with its change, if that is known yet.
func Report(template string, rules cue.Initiative, kind receipts.TicketKind, act receipts.Act, said string, pull int) string {
	doc := render.Doc{Lead: "It ran, and its checks passed.", Sections: []render.Section{signalSection(act.Reading)}}
	checks := render.Section{Columns: []string{"Check", "Result", "When", "Detail"}}
	for _, c := range act.Checks {
		result := "failed"
		if c.Passed {
			result = "passed"
		}
		checks.Add(render.Code(c.Check), render.Text(result), render.Text(policy.Stamp(c.At)), render.Code(c.Detail))
	}
	if doc.Sections = append(doc.Sections, checks); said != "" {
		doc.Sections = append(doc.Sections, render.Section{Lines: []string{said}})
	}
	notes := []string{fmt.Sprintf("The receipt is that of run %s; to read it, run: sluice log %s", act.Run, template)}
	switch kind {
	case receipts.TicketFailed:
		doc.Lead = "It ran and failed, so it is not done and nothing of it was published."
		notes = append(notes, "It runs again once its code changes.", closing(rules))
	case receipts.TicketProposed:
		doc.Lead += " It proposes a change, which is done once a person has merged it."
	}
	doc.Sections = append(doc.Sections, render.Section{Notes: notes})
	if pull != 0 {
		return within(doc) + fmt.Sprintf("The change is in pull request #%d.\n", pull)
	}
	return within(doc)
}

// Sequel is the text that says what became of a pull request.
func Sequel(rules cue.Initiative, kind receipts.TicketKind, pull int) string {
	switch {
	case kind == receipts.TicketDeclined:
		return fmt.Sprintf("Pull request #%d was closed unmerged, so this is not done. %s\n", pull, closing(rules))
	case pull == 0:
		return "The default branch already holds the change, so this is done.\n"
	}
	return fmt.Sprintf("Pull request #%d was merged, so this is done.\n", pull)
}

func closing(rules cue.Initiative) string {
	return fmt.Sprintf("Once a person closes this issue, Sluice does not ask again until the signal has cleared or the cooldown (%s) has passed.",
		cue.FormatDuration(rules.Cooldown))
}

func signalSection(r receipts.Reading) render.Section {
	section := render.Section{Columns: []string{"Signal", "Value", "Score", "Tier", "Observed"}}
	value, score := Figures(r)
	section.Add(render.Code(r.Signal), render.Text(value), render.Text(score), render.Text(string(r.Tier)), render.Text(policy.Stamp(r.At)))
	return section
}

func within(doc render.Doc) string {
	markdown, _ := doc.Within(maxText, "The receipt holds the rest.")
	return markdown
}
