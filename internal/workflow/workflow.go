// Package workflow writes the workflows of a config repo, and tells when they no
// longer fit its jobs.
package workflow

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/marked"
	"github.com/sluice-ci/sluice/internal/text"
)

// Names that the forge's settings share with the workflows.
const (
	RunFile     = "sluice.yml"
	Environment = "sluice"
	RunnerKey   = "SLUICE_RUNNER_KEY"
	// RunnerToken holds the token of the runner's own account, on Gitea.
	RunnerToken = "SLUICE_TOKEN"

	pullFile = "sluice-diff.yml"
)

// Options are what the jobs do not decide. A zero field keeps what the workflows have.
type Options struct {
	Forge  string
	Branch string
	Shards int
	From   Source
}

// A File is a workflow as it is, and as it should be.
type File struct {
	Path string
	// Old is empty for a new file. New is empty for one that is not Sluice's.
	Old, New string
}

// Drifted reports whether the two differ in more than comments, order and line ends.
func (f File) Drifted() bool { return missing(f.Old, f.New)+missing(f.New, f.Old) != "" }

// A Set is a repository's workflows.
type Set struct {
	Run, Pull File
	// Runs estimates the CI jobs that the schedule starts in 30 days.
	Runs int
	// Installs says that the run workflow knows where to get Sluice.
	Installs bool
}

// Dir returns where the workflows go. Gitea and Forgejo read only the first of
// these directories that exists.
func Dir(fsys fs.FS, kind string) string {
	for _, dir := range []string{".forgejo/workflows", ".gitea/workflows"} {
		if info, err := fs.Stat(fsys, dir); err == nil && info.IsDir() && kind != forge.GitHub {
			return dir
		}
	}
	return ".github/workflows"
}

// Generate works out the workflows for a config without problems. Of a workflow
// that exists, it changes only the marked blocks.
func Generate(fsys fs.FS, config *cue.Config, o Options) (set Set, err error) {
	if set, err = read(fsys, Dir(fsys, o.Forge)); err != nil {
		return set, err
	}
	return set.update(config, o)
}

func read(fsys fs.FS, dir string) (Set, error) {
	set := Set{Run: File{Path: path.Join(dir, RunFile)}, Pull: File{Path: path.Join(dir, pullFile)}}
	for _, f := range []*File{&set.Run, &set.Pull} {
		var err error
		if f.Old, err = marked.Read(fsys, f.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return set, unreadable(f.Path, err)
		}
	}
	return set, nil
}

func unreadable(file string, err error) cue.Problem {
	return cue.Problem{Position: cue.Position{File: file}, Cause: err.Error(), Next: "mend the file, or delete it and run `sluice init`"}
}

func (s Set) update(config *cue.Config, o Options) (Set, error) {
	was := recorded(s.Run.Old + s.Pull.Old)
	o.Forge, o.Branch, o.Shards = cmp.Or(o.Forge, was.Forge, forge.GitHub), cmp.Or(o.Branch, was.Branch, "main"), cmp.Or(o.Shards, was.Shards, 1)
	t := ticksOf(config)
	s.Runs = int(math.Round(perMonth(t.slots...)+t.catchUp.perMonth())) * o.Shards
	install := func(files ...File) string {
		for _, f := range files {
			if kept := marked.Block(f.Old, "install"); kept != "" && !strings.Contains(kept, unknownSource) && !o.From.Named {
				return kept
			}
		}
		return o.From.step()
	}
	s.Installs = !strings.Contains(install(s.Run, s.Pull), unknownSource)
	s.Run.New, s.Pull.New = runWorkflow(config, t, o, install(s.Run, s.Pull)), pullWorkflow(o, install(s.Pull, s.Run))
	for _, f := range []*File{&s.Run, &s.Pull} {
		if f.Old == "" {
			continue
		}
		var err error
		if f.New, err = marked.Update(f.Old, f.New); err != nil {
			return s, unreadable(f.Path, err)
		}
	}
	return s, nil
}

// recorded reads back the options from what was written for them.
func recorded(workflows string) (o Options) {
	find := func(pattern string) string {
		if m := regexp.MustCompile(pattern).FindStringSubmatch(workflows); m != nil {
			return m[1]
		}
		return ""
	}
	o.Forge = find(`(?m)^ +SLUICE_FORGE: (github|gitea)\b`)
	o.Shards, _ = strconv.Atoi(find(`(?m)^ +SLUICE_SHARD: .*/([1-9]\d{0,2})\b`))
	branch, _ := strconv.Unquote(find(`(?m)^ +branches: \[(".*")\]`))
	o.Branch = strings.ReplaceAll(branch, `\`, "")
	return o
}

// Secrets returns the names of those that the jobs and the notices use, sorted.
func Secrets(config *cue.Config) []string {
	var names []string
	seen := map[*cue.Effect]bool{}
	for _, job := range config.Jobs {
		for _, effect := range job.Effects {
			if !seen[effect] {
				seen[effect], names = true, append(names, effect.Secrets...)
			}
		}
	}
	for _, target := range config.Policy.Notify {
		if target.Secret != "" {
			names = append(names, target.Secret)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Proposes reports whether the runner may have to open a pull request.
func Proposes(config *cue.Config) bool {
	return slices.ContainsFunc(config.Jobs, func(j *cue.Job) bool { return len(j.Proposes) > 0 })
}

// Refresh works out the run workflow that init wrote, with the options that it
// had. New is empty if there is none, or while an invalid job hides what it needs.
func Refresh(fsys fs.FS, config *cue.Config) (File, error) {
	set, err := read(fsys, Dir(fsys, ""))
	if err == nil && set.Run.Old == "" {
		set, err = read(fsys, Dir(fsys, forge.GitHub))
	}
	if err == nil && set.Run.Old != "" && len(config.Problems) == 0 {
		set, err = set.update(config, Options{})
	}
	return set.Run, err
}

// Drift says where the run workflow no longer fits the jobs. Having none is not drift.
func Drift(fsys fs.FS, config *cue.Config) cue.Problems {
	run, err := Refresh(fsys, config)
	if problem, ok := errors.AsType[cue.Problem](err); ok {
		return cue.Problems{problem}
	}
	if run.New == "" {
		return nil
	}
	var problems cue.Problems
	for _, block := range []string{"triggers", "job", "env"} {
		has, wants := marked.Block(run.Old, block), marked.Block(run.New, block)
		var faults []string
		if lines := missing(wants, has); lines != "" {
			faults = append(faults, "lacks "+lines)
		}
		if lines := missing(has, wants); lines != "" {
			faults = append(faults, "has no use for "+lines)
		}
		if len(faults) > 0 {
			problems = append(problems, cue.Problem{
				Position: cue.Position{File: run.Path, Line: marked.Line(run.Old, block), Column: 1},
				Cause:    "the workflow has drifted from the jobs: it " + strings.Join(faults, ", and "),
				Next:     "run `sluice init`, and commit what it rewrites",
			})
		}
	}
	return problems
}

// missing lists the lines of a that b lacks, comments aside.
func missing(a, b string) string {
	const shown = 4
	bare := func(line string) string {
		line, _, _ = strings.Cut(" "+line, " #")
		return strings.TrimPrefix(strings.TrimSpace(line), "- ")
	}
	has := map[string]bool{"": true}
	for line := range strings.Lines(b) {
		has[bare(line)] = true
	}
	var lines []string
	for line := range strings.Lines(a) {
		if !has[bare(line)] {
			lines = append(lines, "`"+text.Clip(bare(line), 120)+"`")
		}
	}
	if len(lines) > shown {
		lines = append(lines[:shown], fmt.Sprintf("%d more", len(lines)-shown))
	}
	return strings.Join(lines, ", ")
}
