package rest

import (
	"fmt"
	"unicode/utf8"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/text"
)

// MaxPages bounds every list: 10,000 entries on GitHub, and 5,000 on Gitea.
const MaxPages = 100

// Pages gathers a whole list, or fails: a part of one could hide an objection.
// Pages count from 1.
func Pages[T any](fetch func(page int) (entries []T, more bool, err error)) ([]T, error) {
	var all []T
	for page := 1; page <= MaxPages; page++ {
		entries, more, err := fetch(page)
		if err != nil {
			return nil, err
		}
		if all = append(all, entries...); !more {
			return all, nil
		}
	}
	return nil, fmt.Errorf("the list is longer than the limit of %d pages", MaxPages)
}

// Title cuts a title to what both forges take.
func Title(s string) string { return clip(s, 255) }

// Body cuts the text of an issue, a pull request or a comment likewise.
func Body(s string) string { return clip(s, 65536) }

func clip(s string, characters int) string {
	if utf8.RuneCountInString(s) <= characters {
		return s
	}
	return text.Clip(s, characters)
}

// CheckLabels fails if a new issue lacks a label: forges drop them silently
// when the author may not write.
func CheckLabels(issue forge.Issue, labels []string) error {
	for _, label := range labels {
		if !issue.HasLabel(label) {
			return fmt.Errorf("%w: issue #%d was filed without its label %q\nhint: labels need write access; ask someone who has it to add the label", forge.ErrForbidden, issue.Number, label)
		}
	}
	return nil
}
