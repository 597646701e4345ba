package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/receipts"
)

const (
	// NoticeLabel is the managed issue's.
	NoticeLabel = "sluice-notices"
	noticeTitle = "Sluice: waiting on a person"
	// noticeMarker starts all that a run writes there.
	noticeMarker = "<!-- sluice-notice"
	// maxPost keeps an issue or a comment under every forge's limit.
	maxPost   = 60_000
	seeStatus = "To see it all, run: sluice status"
)

func (d delivery) link() string {
	if d.issue.Number == 0 {
		return cmp.Or(d.URL, d.Repo.URL)
	}
	return fmt.Sprintf("%s/issues/%d", d.Repo.URL, d.issue.Number)
}

// find reads the managed issue, and returns the zero one if there is none. One
// that the ledger does not know was opened by a run that then died.
func (d delivery) find(ctx context.Context) (forge.Issue, error) {
	if d.issue.Number != 0 {
		if found, err := d.Forge.Issue(ctx, d.issue.Number); !errors.Is(err, forge.ErrNotFound) {
			return found, err
		}
	}
	open, err := d.Forge.OpenIssues(ctx, NoticeLabel)
	if i := slices.IndexFunc(open, func(i forge.Issue) bool { return strings.HasPrefix(i.Body, noticeMarker) }); i >= 0 {
		d.issue.Number, d.issue.Open, d.issue.Shown = open[i].Number, true, ""
		return open[i], err
	}
	if err == nil {
		d.issue = receipts.NoticeIssue{Posts: d.issue.Posts}
	}
	return forge.Issue{}, err
}

// post makes the forge notify the issue's subscribers, once for each id. With
// news it opens the issue, and a new one needs no comment: its text says it all.
func (d delivery) post(ctx context.Context, id, comment string, n *news) error {
	found, err := d.find(ctx)
	if err != nil {
		return err
	}
	marker := fmt.Sprintf("%s %d %s -->\n", noticeMarker, d.issue.Posts, id)
	posted := strings.HasPrefix(found.Body, strings.TrimSpace(marker))
	if found.Number == 0 && n != nil {
		posted, err = true, d.create(ctx, marker, n.body)
	} else if found.Number == 0 {
		err = d.create(ctx, noticeMarker+" -->\n", d.run.news().body)
	} else if d.issue.Open = found.Open; !found.Open && n != nil {
		err = d.setOpen(ctx, true)
	}
	if err == nil && !posted && (!d.issue.Doubt || !d.holds(ctx, marker)) {
		err = d.comment(ctx, marker+comment)
	}
	if d.issue.Doubt = err != nil; err == nil {
		d.issue.Posts++
	}
	return err
}

func (d delivery) create(ctx context.Context, marker, body string) error {
	made, err := d.Forge.CreateIssue(ctx, noticeTitle, marker+body, NoticeLabel)
	if made.Number == 0 {
		return err
	}
	// It serves without its label, which only helps to find it after a crash.
	d.issue.Number, d.issue.Open, d.issue.Shown = made.Number, true, keyOf(body)
	return nil
}

// holds takes an unreadable thread for one without the comment: better twice than never.
func (d delivery) holds(ctx context.Context, marker string) bool {
	comments, _ := d.Forge.Comments(ctx, d.issue.Number)
	return slices.ContainsFunc(comments, func(c forge.Comment) bool { return strings.HasPrefix(c.Body, strings.TrimSpace(marker)) })
}

func (d delivery) comment(ctx context.Context, body string) error {
	err := d.Forge.CreateComment(ctx, d.issue.Number, body)
	// A locked or a full issue takes no more, so the next run starts another.
	if errors.Is(err, forge.ErrForbidden) && d.setOpen(ctx, false) == nil {
		d.issue = receipts.NoticeIssue{Posts: d.issue.Posts}
		delete(d.told, issueChannel)
	}
	return err
}

func (d delivery) setOpen(ctx context.Context, open bool) error {
	err := d.Forge.SetIssueOpen(ctx, d.issue.Number, open)
	if err == nil {
		d.issue.Open = open
	}
	return err
}

// show brings the issue's text and state up to date, which tells nobody.
func (d delivery) show(ctx context.Context, body string, open bool) (err error) {
	if d.issue.Number != 0 && d.issue.Shown != keyOf(body) {
		if err = d.Forge.EditIssue(ctx, d.issue.Number, noticeTitle, noticeMarker+" -->\n"+body); err == nil {
			d.issue.Shown = keyOf(body)
		}
	}
	if d.issue.Number != 0 && err == nil && d.issue.Open != open {
		err = d.setOpen(ctx, open)
	}
	if d.issue.Number != 0 && !errors.Is(err, forge.ErrNotFound) {
		return err
	}
	// It was deleted. Whatever still waits is news again, and opens another.
	d.issue = receipts.NoticeIssue{Posts: d.issue.Posts}
	delete(d.told, issueChannel)
	return nil
}
