// Package code says which files a job consists of, and digests them together
// with its manifest. A grant is bound to that digest.
package code

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/sluice-ci/sluice/cue"
)

// A Set is a config repo's jobs with their code. It is safe for concurrent use.
type Set struct {
	*cue.Config
	FS fs.FS

	digests map[string]string
}

// Load evaluates the config repo in fsys and digests each job. A job whose
// files cannot be part of a digest becomes invalid.
func Load(ctx context.Context, fsys fs.FS) (*Set, error) {
	config, err := cue.Load(ctx, fsys)
	if err != nil {
		return nil, err
	}
	return Of(config, fsys)
}

// Of is Load for a config that has been evaluated from fsys.
func Of(config *cue.Config, fsys fs.FS) (*Set, error) {
	s := &Set{Config: config, FS: fsys, digests: make(map[string]string, len(config.Jobs))}
	results := s.digestAll()
	for i, job := range s.Jobs {
		if p, ok := problem(results[i].err); ok {
			p.Position = job.Pos
			job.Problems = append(job.Problems, p)
			s.Problems = append(s.Problems, p)
		} else if results[i].err != nil {
			return nil, fmt.Errorf("reading the files of job %s: %w", job.Name, results[i].err)
		}
		s.digests[job.Name] = results[i].digest
	}
	return s, nil
}

// problem tells what is wrong with one job's files from a failure to read the repository.
func problem(err error) (cue.Problem, bool) {
	if bad, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrInvalid) {
		return cue.Problem{Cause: fmt.Sprintf("%q cannot be part of a digest", bad.Path),
			Next: "file names must be UTF-8, and a glob cannot lead through a link or a file"}, true
	}
	return errors.AsType[cue.Problem](err)
}

// Digest returns a job's digest, which is empty for an invalid job.
func (s *Set) Digest(job string) string { return s.digests[job] }

// Closure returns the named jobs and all that come before them, transitively.
func (s *Set) Closure(names ...string) map[string]bool {
	seen := map[string]bool{}
	for queue := append([]string(nil), names...); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !seen[name] {
			seen[name] = true
			if job := s.Job(name); job != nil {
				queue = append(queue, job.After...)
			}
		}
	}
	return seen
}

// Upstream returns the digests of the jobs that decide what job is given.
func (s *Set) Upstream(job *cue.Job) map[string]string {
	digests := map[string]string{}
	for name := range s.Closure(job.After...) {
		digests[name] = s.digests[name]
	}
	return digests
}
