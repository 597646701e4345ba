package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
)

// A delivery carries out one round. The issue goes first, since the targets link to it.
type delivery struct {
	*run
	*round
}

func (r *run) deliver(ctx context.Context, next *round) {
	ctx, cancel := context.WithTimeout(ctx, deliveryTime)
	defer cancel()
	d := delivery{r, next}
	for i := range d.sends {
		d.tellSend(ctx, &d.sends[i])
	}
	if next.news != nil {
		d.tellNews(ctx, next.news)
	}
}

func (d delivery) issueTook(err error) bool {
	if err != nil {
		d.failed = true
		d.Watch.Warn("the managed issue was not updated, and the next run tries again: " + err.Error())
	}
	return err == nil
}

func (d delivery) targetTook(ctx context.Context, i int, line string) bool {
	ok := d.alertOne(ctx, i, d.Policy.Notify[i], line, d.link())
	d.failed = d.failed || !ok
	return ok
}

func (d delivery) tellSend(ctx context.Context, send *receipts.Send) {
	line := fmt.Sprintf("%s started at %s under its graduated grant, without review", send.Job, policy.Stamp(send.At))
	all := true
	once := func(channel string, tell func() bool) {
		if slices.Contains(send.Told, channel) {
			return
		}
		if tell() {
			send.Told = append(slices.Clone(send.Told), channel)
		} else {
			all = false
		}
	}
	once(issueChannel, func() bool {
		comment, err := d.sendComment(ctx, *send, line)
		if err == nil {
			err = d.post(ctx, send.Claim, comment, nil)
		}
		return d.issueTook(err)
	})
	for i, target := range d.Policy.Notify {
		once(channelOf(target), func() bool { return d.targetTook(ctx, i, line) })
	}
	if all {
		d.announced = append(d.announced, send.Claim)
	}
}

// sendComment shows what a graduated job was given to send.
func (d delivery) sendComment(ctx context.Context, send receipts.Send, line string) (string, error) {
	lead := line + "."
	if last := d.Ledger.State().Job(send.Job).Last; last != nil {
		lead += " Outcome: " + string(last.Status) + "."
	}
	doc := render.Doc{Comment: true, Title: "A graduated send", Lead: lead}
	for _, name := range slices.Sorted(maps.Keys(send.Content)) {
		o := send.Content[name]
		section := render.Section{Title: name, Notes: []string{"SHA-256 " + o.SHA256}}
		fetch := fmt.Sprintf("git fetch -q origin %s && git cat-file blob %s", receipts.Branch, o.Blob)
		if o.Private {
			section.Notes, section.Lines = append(section.Notes, "Private. An approver reads it with:"), []string{fetch + Decrypt}
		} else if data, err := d.Ledger.Read(ctx, o); err != nil {
			return "", err
		} else if !utf8.Valid(data) || len(data) > maxPost/2 {
			section.Notes, section.Lines = append(section.Notes, "Too long to show, or not text. Read it with:"), []string{fetch}
		} else {
			section.Lines = strings.Split(string(data), "\n")
		}
		doc.Sections = append(doc.Sections, section)
	}
	doc.Sections = append(doc.Sections, render.Section{Title: "To go back to reviewing each draft", Lines: []string{"sluice revoke " + send.Job}, Whole: true})
	comment, _ := doc.Within(maxPost, "The ledger's history holds all of it, under sent/"+send.Claim+".")
	return comment, nil
}

// Decrypt ends a shell command that prints a private file.
const Decrypt = " | age -d -i ~/.ssh/id_ed25519"

func (d delivery) tellNews(ctx context.Context, n *news) {
	if slices.Contains(d.channels(), issueChannel) {
		fresh, keys := n.since(d.told[issueChannel])
		told := len(fresh) == 0 || d.issueTook(d.post(ctx, keyOf(keys...), changeComment(fresh), n))
		if d.keep(issueChannel, fresh, keys, told); told && d.issueStale(len(keys) > 0) {
			d.issueTook(d.show(ctx, n.body, len(keys) > 0))
		}
	}
	for i, target := range d.Policy.Notify {
		fresh, keys := n.since(d.told[channelOf(target)])
		d.keep(channelOf(target), fresh, keys, len(fresh) == 0 || d.targetTook(ctx, i, headline(fresh)))
	}
}

// keep notes what a channel now knows: keys, short of the fresh ones unless it was told.
func (d delivery) keep(channel string, fresh []notice, keys []string, told bool) {
	if !told {
		untold := map[string]bool{}
		for _, n := range fresh {
			untold[n.key] = true
		}
		keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return untold[key] })
	}
	if delete(d.told, channel); len(keys) > 0 {
		put(&d.told, channel, keys)
	}
}

func changeComment(fresh []notice) string {
	items := make([]Waiting, len(fresh))
	for i, n := range fresh {
		items[i] = n.Waiting
	}
	comment, _ := render.Doc{Comment: true, Sections: []render.Section{waitingTable("New", items)}}.Within(maxPost, seeStatus)
	return comment
}

// headline names jobs and their states, and holds nothing that a job wrote.
func headline(fresh []notice) string {
	const shown = 3
	var parts []string
	for _, n := range fresh {
		parts = append(parts, fmt.Sprintf("%s (%s)", n.Job, n.Kind))
	}
	if parts = slices.Compact(parts); len(parts) > shown {
		parts = append(parts[:shown], "and "+text.Count(len(parts)-shown, "other"))
	}
	return strings.Join(parts, ", ")
}
