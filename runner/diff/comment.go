package diff

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/policy"
)

const (
	// marker starts Sluice's comment.
	marker = "<!-- sluice diff -->\n"
	// CommentLimit is below what any forge takes in a comment, and SummaryLimit in a job summary.
	CommentLimit = 60_000
	SummaryLimit = 1_000_000
)

// Markdown renders the report in at most limit bytes. Where the changes of
// authority alone need more, it says only that, and whole is false.
func (r *Report) Markdown(limit int) (markdown string, whole bool) {
	doc := r.doc(problems("Problems, which fail the check", r.Problems), problems("Warnings", r.Warnings))
	rest := "To read it all, run: sluice diff --base " + policy.Short(r.Base.Commit)
	if markdown, whole = doc.Within(limit-len(marker), rest); !whole {
		doc.Sections = []render.Section{{Title: "The changes of authority do not fit here", Notes: []string{
			"None is shown, since a part could pass for the whole. Split this change into smaller pull requests.", rest}}}
		markdown = doc.Markdown()
	}
	return markdown, whole
}

// Post makes markdown Sluice's one comment on a pull request.
func Post(ctx context.Context, client forge.Client, pull int, markdown string) error {
	self, err := client.Self(ctx)
	if err != nil {
		return fmt.Errorf("asking whose token this is: %w", err)
	}
	comments, err := client.Comments(ctx, pull)
	if err != nil {
		return err
	}
	body := marker + strings.TrimSpace(markdown)
	for _, comment := range comments {
		// Anyone can write the marker, and could edit their own comment back.
		author := comment.Author
		ours := self.ID != 0 && author.ID == self.ID || self.ID == 0 && self.Bot && author.Bot && author.Login == self.Login
		switch {
		case !ours || !strings.HasPrefix(comment.Body, strings.TrimSpace(marker)):
		case comment.Body == body:
			return nil
		default:
			return client.EditComment(ctx, comment.ID, body)
		}
	}
	return client.CreateComment(ctx, pull, body)
}
