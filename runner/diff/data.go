package diff

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// compareData flags the jobs whose live grant stays, while the change edits
// what reaches them outside any digest: an answer, or what an upstream job reads.
func (c *comparison) compareData(covered map[string][]*policy.Signed) error {
	answers, err := changedFiles(c.base.FS, c.Work, "answers")
	if err != nil {
		return err
	}
	answered, reads := map[string]bool{}, map[string]bool{}
	for _, f := range answers {
		if parts := strings.Split(f.Path, "/"); len(parts) > 2 && f.Change != Removed {
			answered[strings.ToLower(parts[1])] = true
		}
	}
	if len(answered) > 0 {
		c.Notes = append(c.Notes, "This change answers a handoff. The plan counts an answer only once it is merged.")
	}
	for _, name := range slices.Sorted(maps.Keys(covered)) {
		unpinned := func(s *policy.Signed) bool { scope, _ := s.Scope(name); return scope.Draft == "" }
		if !slices.ContainsFunc(covered[name], unpinned) {
			continue
		}
		for _, up := range slices.Sorted(maps.Keys(c.head.Closure(name))) {
			if _, known := reads[up]; !known {
				reads[up] = c.readsDiffer(valid(c.base, up), valid(c.head, up))
			}
			if reads[up] {
				c.noteJob(Alters, name, render.Mixed("keeps its live grant, though data that {} reads for it changes", up))
			}
			if answered[up] && up != name {
				c.noteJob(Alters, name, render.Mixed("keeps its live grant, and is given a new answer to {}", up))
			}
		}
	}
	return nil
}

// readsDiffer counts what cannot be read as different.
func (c *comparison) readsDiffer(old, job *cue.Job) bool {
	if old == nil || job == nil || len(job.Reads) == 0 {
		return false
	}
	was, oldErr := c.base.Files(old)
	now, err := c.head.Files(job)
	return oldErr != nil || err != nil || !maps.EqualFunc(was, now, func(a, b sandbox.File) bool { return bytes.Equal(a.Data, b.Data) })
}
