package diff

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/runner"
)

// A Direction says what a change does to authority.
type Direction string

// The directions. Alters is a change that a person must judge.
const (
	Widens  Direction = "widens"
	Alters  Direction = "alters"
	Voids   Direction = "voids"
	Narrows Direction = "narrows"
)

// A Change is one change of authority: to each of Jobs, or else at Where.
type Change struct {
	Direction Direction `json:"direction"`
	Where     string    `json:"where,omitempty"`
	Jobs      []string  `json:"jobs,omitempty"`
	What      string    `json:"what"`

	cell render.Cell
}

func (c *comparison) note(d Direction, where string, what render.Cell) {
	c.Authority = append(c.Authority, &Change{Direction: d, Where: where, What: what.Text, cell: what})
}

// noteJob adds job to those that change in this same way.
func (c *comparison) noteJob(d Direction, job string, what render.Cell) {
	change := c.changes[what.Text]
	if change == nil {
		c.note(d, "", what)
		change = c.Authority[len(c.Authority)-1]
		c.changes[what.Text] = change
	}
	if n := len(change.Jobs); n == 0 || change.Jobs[n-1] != job {
		change.Jobs = append(change.Jobs, job)
	}
}

func (c *comparison) sortChanges() {
	order := []Direction{Widens, Alters, Voids, Narrows}
	slices.SortStableFunc(c.Authority, func(a, b *Change) int { return slices.Index(order, a.Direction) - slices.Index(order, b.Direction) })
}

// compareGuards looks wherever a forge reads workflows, actions and code owners.
func (c *comparison) compareGuards() error {
	files, err := changedFiles(c.base.FS, c.Work, ".github", ".gitea", ".forgejo", "CODEOWNERS", "docs/CODEOWNERS")
	for _, f := range files {
		what := "a file that workflows or the forge may act on is "
		if strings.HasSuffix(f.Path, "CODEOWNERS") {
			what = "the list of who must review is "
		} else if strings.Contains(f.Path, "/workflows/") {
			what = "a workflow, which can reach secrets, is "
		}
		c.note(Alters, f.Path, render.Text(what+string(f.Change)))
	}
	return err
}

func (c *comparison) compareJobs(edits map[string]Edit) {
	var fresh []*cue.Job
	for _, job := range c.head.Jobs {
		if kind := edits[job.Name].Change; kind == Added || kind == Changed {
			old := valid(c.base, job.Name)
			if old == nil {
				old = blankJob()
			}
			if old.Name == "" || len(without(job.EffectNames(), old.EffectNames())) > 0 {
				fresh = append(fresh, job)
			}
			compareJob(old, job, func(d Direction, what render.Cell) { c.noteJob(d, job.Name, what) })
		}
	}
	c.findRenames(fresh)
}

// compareJob tells of each way in which job may do more than old.
func compareJob(old, job *cue.Job, note func(Direction, render.Cell)) {
	for _, e := range job.Effects {
		i := slices.IndexFunc(old.Effects, func(was *cue.Effect) bool { return was.Name == e.Name })
		if i < 0 {
			note(Widens, describe("gains effect", e))
			continue
		}
		if hosts := without(e.Hosts, old.Effects[i].Hosts); len(hosts) > 0 {
			note(Widens, render.Mixed("may also reach {}", strings.Join(hosts, ", ")))
		}
		if secrets := without(e.Secrets, old.Effects[i].Secrets); len(secrets) > 0 {
			note(Widens, render.Mixed("is also given the secret {}", strings.Join(secrets, ", ")))
		}
	}
	// Even from each-run to content is weaker, since a content job can graduate.
	if old.Approval != job.Approval && old.Approval != cue.Session {
		note(Widens, render.Mixed("approval goes from {} to {}", string(old.Approval), string(job.Approval)))
	}
	if old.Autonomy != job.Autonomy && old.Autonomy != cue.Autonomous {
		note(Widens, render.Mixed("autonomy goes from {} to {}", string(old.Autonomy), string(job.Autonomy)))
	}
	if paths := without(job.Proposes, old.Proposes); len(paths) > 0 {
		note(Widens, render.Mixed("may propose changes to {}", strings.Join(paths, ", ")))
	}
	if job.Judges != "" && job.Judges != old.Judges {
		note(Widens, render.Mixed("answers the handoffs of {} in place of a person", job.Judges))
	}
	for _, name := range slices.Sorted(maps.Keys(job.Outputs)) {
		if old.Outputs[name].Private && !job.Outputs[name].Private {
			note(Widens, render.Mixed("output {} is no longer private", name))
		}
	}
}

// describe words an effect after lead.
func describe(lead string, e *cue.Effect) render.Cell {
	prose := lead + " {}" + strings.TrimPrefix(runner.DescribeEffects(&cue.Job{Effects: []*cue.Effect{e}}), e.Name)
	literals := []string{e.Name}
	if len(e.Hosts) > 0 {
		prose, literals = prose+", reaching {}", append(literals, strings.Join(e.Hosts, ", "))
	}
	if len(e.Secrets) > 0 {
		prose, literals = prose+", with the secret {}", append(literals, strings.Join(e.Secrets, ", "))
	}
	if e.Internal {
		prose += ", on internal networks too"
	}
	return render.Mixed(prose, literals...)
}

// findRenames flags the fresh jobs that look like one that a person has stopped,
// since a stop holds for a name alone.
func (c *comparison) findRenames(fresh []*cue.Job) {
	state, stopped := c.world.Ledger.State(), map[string]string{}
	for name, job := range state.Jobs {
		if job.Claim != nil && job.Claim.Unknown {
			stopped[name] = "indeterminate"
		}
	}
	for _, s := range state.Stops {
		if s.Denial {
			stopped[s.Job] = "denied"
		} else if s.Job != "" && stopped[s.Job] != "denied" {
			stopped[s.Job] = "halted"
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stopped)) {
		old, gone, flagged := c.base.Job(name), c.head.Job(name) == nil, false
		if old == nil {
			continue
		}
		for _, job := range fresh {
			sameRun, sameReach := slices.Equal(old.Run, job.Run), len(without(old.Hosts(), job.Hosts())) < len(old.Hosts())
			if job.Name != name && (sameRun && sameReach || gone && (sameRun || sameReach || old.Dir == job.Dir)) {
				flagged = true
				c.noteJob(Widens, job.Name, render.Mixed("looks like the "+stopped[name]+" job {} renamed; what stops that job does not stop this one", name))
			}
		}
		if gone && !flagged {
			c.noteJob(Alters, name, render.Text("is removed while "+stopped[name]+"; under another name, nothing would stop it"))
		}
	}
}
