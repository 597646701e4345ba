package diff

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
)

// drafts shows what a grant pins, from the very files whose hashes it checks.
func (c *comparison) drafts(d *runner.Decision) (sections []render.Section) {
	for _, scope := range d.Jobs {
		for _, name := range slices.Sorted(maps.Keys(scope.Content)) {
			data, private, err := runner.ReadPinned(c.Work, d.ID, scope.Name, name)
			switch path := policy.ContentPath(d.ID, scope.Name, name, private); {
			case err != nil:
				c.refuseDecision(d, 1, err.Error())
			case !private && policy.Hash(data) != scope.Content[name]:
				c.refuse(path, 1, "is not the draft that grant "+policy.Short(d.ID)+" pins: its hash differs",
					"restore it; to send other words, run `sluice approve "+scope.Name+" --edit`")
			default:
				sections = append(sections, content(fmt.Sprintf("Draft for %s: %s", scope.Name, name), scope.Content[name], data, private))
			}
		}
	}
	return sections
}

// recheckDrafts checks a standing grant's drafts, if the change touches them.
func (c *comparison) recheckDrafts(d *runner.Decision) error {
	touched, err := changedFiles(c.base.FS, c.Work, policy.AttachmentDir(d.ID))
	problems := len(c.Problems)
	if len(touched) > 0 {
		c.drafts(d)
	}
	for _, f := range touched {
		if len(c.Problems) == problems && f.Change == Changed && strings.HasSuffix(f.Path, ".age") {
			c.refuse(f.Path, 1, "is a private draft that grant "+policy.Short(d.ID)+" pins, and is changed", "restore it")
		}
	}
	return err
}

// results shows, from the ledger, what an accept releases.
func (c *comparison) results(ctx context.Context, s *policy.Signed) (sections []render.Section, err error) {
	for _, scope := range s.Jobs {
		pending := c.world.Ledger.State().Job(scope.Name).Pending
		if pending == nil || pending.ID != scope.Result {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(pending.Outputs)) {
			var data []byte
			output := pending.Outputs[name]
			if !output.Private {
				if data, err = c.world.ReadOutput(ctx, output, nil); err != nil {
					return nil, fmt.Errorf("reading output %s of %s: %w", name, scope.Name, err)
				}
			}
			sections = append(sections, content(fmt.Sprintf("Result of %s: %s", scope.Name, name), output.SHA256, data, output.Private))
		}
	}
	return sections, nil
}

func content(title, sum string, data []byte, private bool) render.Section {
	s := render.Section{Title: title, Notes: []string{"SHA-256 " + sum}}
	switch {
	case private:
		s.Notes = append(s.Notes, "It is private, so it is neither shown nor checked here. Read it with an approver's key; a run checks the hash.")
	case !utf8.Valid(data):
		s.Notes = append(s.Notes, fmt.Sprintf("%d bytes that are not UTF-8 text.", len(data)))
	default:
		s.Lines = lines(string(data))
	}
	return s
}

func lines(s string) []string {
	return strings.Split(strings.TrimSuffix(strings.ReplaceAll(s, "\r\n", "\n"), "\n"), "\n")
}
