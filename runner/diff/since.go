package diff

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

const (
	// searchedRuns bounds the receipts read to find a job's last grant, and
	// comparedCommits the commits evaluated to compare with.
	searchedRuns    = 500
	comparedCommits = 8
	// maxPatched is the largest file that is compared line by line.
	maxPatched = 256 << 10
)

// granted is a job's last grant, and a commit whose code it covered.
type granted struct{ id, commit string }

// sinceLastGrant shows what a new grant's reviewers have not reviewed before.
func (c *comparison) sinceLastGrant(ctx context.Context, s *policy.Signed, standing []*runner.Decision) (*grouping, []render.Section) {
	if s.Kind != policy.Grant || c.world.Git == nil {
		return nil, nil
	}
	table := newGrouping(render.Section{Title: "Code since the last grant", Columns: []string{"Jobs", "Last grant", "Since then"}, Limit: tableRows})
	last, err := c.lastGrants(ctx, s, standing)
	byCommit := map[string][]policy.Scope{}
	for _, scope := range s.Jobs {
		switch g, found := last[scope.Name]; {
		case found:
			byCommit[g.commit] = append(byCommit[g.commit], scope)
		case err != nil:
			table.add(scope.Name, render.Text(""), render.Text("could not be found out: "+err.Error()))
		default:
			table.add(scope.Name, render.Text("none in the recent ledger"), render.Text("review all of its code"))
		}
	}
	var patches []render.Section
	for i, commit := range slices.Sorted(maps.Keys(byCommit)) {
		changed, patch, err := map[string]bool(nil), []string(nil), fmt.Errorf("only %d earlier commits are", comparedCommits)
		if i < comparedCommits {
			changed, patch, err = c.patchSince(ctx, commit, byCommit[commit])
		}
		for _, scope := range byCommit[commit] {
			since := render.Cell{Text: "unchanged", Tone: render.Good}
			if err != nil {
				since = render.Text("not compared: " + err.Error())
			} else if changed[scope.Name] {
				since = render.Cell{Text: "changed, as shown below", Tone: render.Warn}
			}
			table.add(scope.Name, render.Mixed("{} at commit {}", policy.Short(last[scope.Name].id), policy.Short(commit)), since)
		}
		patches = append(patches, render.Section{Title: "Changes since commit " + policy.Short(commit), Language: "diff", Lines: patch})
	}
	return table, patches
}

// lastGrants looks at the grants that still have their files, and then in the receipts.
func (c *comparison) lastGrants(ctx context.Context, s *policy.Signed, standing []*runner.Decision) (map[string]granted, error) {
	last, wanted := map[string]granted{}, map[string]bool{}
	for _, d := range standing {
		if d.Kind != policy.Grant {
			continue
		}
		evidence := d.Evidence
		if record, err := c.world.Ledger.Record(d.ID); err == nil {
			evidence = &record.Evidence
		} else if _, err := c.world.Gate().Admit(d.Signed); err != nil {
			continue
		}
		for _, scope := range d.Jobs {
			last[scope.Name] = granted{d.ID, evidence.Merge.After}
		}
	}
	for _, scope := range s.Jobs {
		if _, found := last[scope.Name]; !found && c.world.Ledger.State().Job(scope.Name).Last != nil {
			wanted[scope.Name] = true
		}
	}
	if len(wanted) == 0 {
		return last, nil
	}
	runs := 0
	return last, c.world.Ledger.History(ctx, time.Time{}, func(r receipts.Receipt) bool {
		for _, e := range slices.Backward(r.Jobs) {
			if e.Authority != nil && wanted[e.Name] {
				last[e.Name] = granted{e.Authority.Grant, e.Authority.Source}
				delete(wanted, e.Name)
			}
		}
		runs++
		return len(wanted) > 0 && runs < searchedRuns
	})
}

// patchSince compares all the code that the scopes cover with what commit holds.
func (c *comparison) patchSince(ctx context.Context, commit string, scopes []policy.Scope) (changed map[string]bool, patch []string, err error) {
	tree, err := c.world.TreeAt(ctx, commit)
	if err != nil {
		return nil, nil, err
	}
	then, err := c.load(ctx, tree)()
	if err != nil {
		return nil, nil, err
	}
	editor, edits := newEditor(then, c.head), map[string]Edit{}
	changed = map[string]bool{}
	for _, scope := range scopes {
		for _, name := range append(slices.Collect(maps.Keys(scope.Upstream)), scope.Name) {
			job := valid(c.head, name)
			if job == nil || then.Digest(name) == c.head.Digest(name) {
				continue
			}
			if changed[scope.Name] = true; edits[name].Change == "" {
				if edits[name], err = editor.edit(job); err != nil {
					return nil, nil, err
				}
			}
		}
	}
	patch, paths := editLines(c.head, edits), map[string]bool{}
	for _, edit := range edits {
		for _, f := range edit.Files {
			paths[f.Path] = true
		}
	}
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		patch = append(append(patch, ""), filePatch(tree, c.Work, path)...)
	}
	return changed, patch, nil
}

func filePatch(base, head fs.FS, path string) []string {
	// Both were read for their hashes, so only a side that lacks the file fails.
	old, _ := fs.ReadFile(base, path)
	now, _ := fs.ReadFile(head, path)
	if name := text.Line(path); max(len(old), len(now)) <= maxPatched && utf8.Valid(old) && utf8.Valid(now) {
		return lines(cmp.Or(udiff.Unified(name, name, string(old), string(now)), "! "+name+": only its mode, or that it exists, differs"))
	}
	return []string{fmt.Sprintf("! %s: too large to compare here, or not text", text.Line(path))}
}
