package code

import (
	"context"
	"io/fs"
	"slices"

	"github.com/sluice-ci/sluice/cue"
)

// aloneDepth bounds the rounds in which LoadFor follows needs.
const aloneDepth = 6

// LoadFor is Load for a trial of one job. Where that job and all that it needs
// lie in directories named for them, it evaluates no other, so that an author
// does not wait for every job of a large repo. Anything less plain loads them all.
func LoadFor(ctx context.Context, fsys fs.FS, job string) (*Set, error) {
	part := someJobs{FS: fsys, dirs: map[string]bool{job: true}}
	for range aloneDepth {
		config, err := cue.Load(ctx, part)
		if err != nil {
			break
		}
		known := len(part.dirs)
		for _, j := range config.Jobs {
			for _, need := range j.Needs {
				part.dirs[need.Job] = true
			}
		}
		if len(part.dirs) > known {
			continue
		}
		// Its judge could be in any directory.
		answered := slices.ContainsFunc(config.Jobs, func(j *cue.Job) bool {
			return j.Name != job && j.Answer != "" || slices.ContainsFunc(j.Needs, func(n cue.Need) bool { return n.Output == cue.AnswerOutput })
		})
		if len(config.Problems) == 0 && config.Job(job) != nil && !answered {
			return Of(config, fsys)
		}
		break
	}
	return Load(ctx, fsys)
}

// someJobs shows only some of the directories under jobs/.
type someJobs struct {
	fs.FS
	dirs map[string]bool
}

func (s someJobs) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(s.FS, name)
	if name == "jobs" {
		entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !s.dirs[e.Name()] })
	}
	return entries, err
}
