package cue

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// ErrNoRepo means that there is neither a policy/ nor a jobs/ directory.
var ErrNoRepo = errors.New("no config repo here: there is neither policy/ nor jobs/\nhint: go to the config repo, or make one with `sluice init`")

const (
	// batch is how many directories a worker takes at once: enough that a small
	// repo starts at most one child.
	batch      = 32
	maxWorkers = 4
	ballast    = 24 << 20
)

// Load evaluates the config repo at the root of fsys, which must be safe for
// concurrent use. A broken job directory gives invalid jobs. A broken policy
// gives an error of type Problems, which lists those of the jobs too.
func Load(ctx context.Context, fsys fs.FS) (*Config, error) { return load(ctx, fsys, nil) }

func load(ctx context.Context, fsys fs.FS, memo *Memo) (*Config, error) {
	l, err := newLoader(fsys)
	if err != nil {
		return nil, err
	}
	l.memo = memo
	defer l.stop()
	if err := l.loadPolicy(ctx); err != nil {
		return nil, err
	}
	dirs, err := l.loadJobs(ctx)
	if err != nil {
		return nil, err
	}
	g := link(dirs)
	g.checkNeverGraduate(&l.report, l.policyValue, l.policy)
	config := g.config(l.policy)
	if len(l.problems) > 0 {
		return nil, append(inFileOrder(l.problems), config.Problems...)
	}
	return config, nil
}

// LoadPolicy evaluates policy/ alone. A missing one is the empty policy.
func LoadPolicy(ctx context.Context, fsys fs.FS) (*Policy, error) {
	l, err := newLoader(fsys)
	if err != nil {
		return nil, err
	}
	defer l.stop()
	if err := l.loadPolicy(ctx); err != nil {
		return nil, err
	}
	if len(l.problems) > 0 {
		return nil, inFileOrder(l.problems)
	}
	return l.policy, nil
}

type loader struct {
	fsys    fs.FS
	root    map[string]fs.DirEntry
	workers [maxWorkers]worker
	memo    *Memo

	report      // of what stops everything
	policy      *Policy
	policyValue *value
}

func newLoader(fsys fs.FS) (*loader, error) {
	entries, err := fs.ReadDir(fsys, ".")
	if err != nil {
		return nil, fmt.Errorf("reading the config repo: %w", err)
	}
	l := &loader{fsys: fsys, root: map[string]fs.DirEntry{}}
	for _, entry := range entries {
		l.root[entry.Name()] = entry
	}
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if dir := strings.TrimSuffix(name, ".cue"); (dir == "jobs" || dir == policyDir) && l.root[dir] == nil && entry.IsDir() == (dir == name) {
			l.problems = append(l.problems, Problem{Position: Position{File: entry.Name()},
				Cause: "is not read", Next: "keep jobs in jobs/NAME/*.cue and the policy in policy/*.cue, in lower case"})
		}
	}
	return l, nil
}

// stop ends the children without waiting for their memory to be returned.
func (l *loader) stop() {
	for i := range l.workers {
		if child := &l.workers[i].child; child.cmd != nil {
			go child.stop()
		}
	}
}

func (l *loader) loadPolicy(ctx context.Context) error {
	s := &source{Dir: policyDir}
	if entry := l.root[policyDir]; entry != nil {
		var err error
		if s, err = readSource(l.fsys, policyDir, entry); err != nil {
			return err
		}
	}
	outcomes, err := l.workers[0].outcomes(ctx, []*source{s}, func() (*library, error) { return &library{}, nil })
	if err != nil {
		return err
	}
	if l.policyValue = l.admit(s, outcomes[0]); l.policyValue.sound() {
		l.policy = l.report.policy(l.policyValue)
	}
	return nil
}

// admit reports what is wrong with a directory, and returns its value, if any.
func (r *report) admit(s *source, out *outcome) *value {
	r.problems = slices.Concat(r.problems, s.Problems, out.Problems)
	if out.Root == nil || len(s.Files) == 0 && len(s.Problems) > 0 {
		return nil
	}
	out.Root.Pos = s.start()
	r.conform(out.Root, s.shape())
	return out.Root
}

func (l *loader) loadJobs(ctx context.Context) ([]*directory, error) {
	entries, err := l.jobEntries()
	if err != nil {
		return nil, err
	}
	lib := sync.OnceValues(func() (*library, error) { return readLibrary(l.fsys, l.root) })
	if len(entries) > batch {
		// Parsing makes much garbage and keeps little. Memory that is never touched
		// spaces out the collections, without changing a setting of the process.
		defer runtime.KeepAlive(make([]byte, ballast))
	}
	dirs := make([]*directory, len(entries))
	var next, jobs atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for i := range min(runtime.GOMAXPROCS(0), maxWorkers, (len(entries)+batch-1)/batch) {
		group.Go(func() error {
			for ctx.Err() == nil && jobs.Load() <= maxJobs {
				from := int(next.Add(batch)) - batch
				if from >= len(entries) {
					break
				}
				to := min(from+batch, len(entries))
				if err := l.loadBatch(ctx, &l.workers[i], lib, entries[from:to], dirs[from:to]); err != nil {
					return err
				}
				for _, d := range dirs[from:to] {
					jobs.Add(int64(len(d.nodes)))
				}
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if jobs.Load() > maxJobs {
		return nil, tooManyJobs("jobs")
	}
	return dirs, nil
}

func tooManyJobs(dir string) Problems {
	return Problems{{Position: Position{File: dir}, Cause: fmt.Sprintf("holds more than the limit of %d jobs", maxJobs), Next: "split them among repositories"}}
}

// jobEntries lists what in jobs/ is, or was meant to be, a job directory.
func (l *loader) jobEntries() ([]fs.DirEntry, error) {
	entry := l.root["jobs"]
	switch {
	case entry == nil && l.root[policyDir] == nil && len(l.problems) == 0:
		return nil, ErrNoRepo
	case entry == nil:
		return nil, nil
	case !entry.IsDir() || isLink(entry):
		s, err := readSource(l.fsys, "jobs", entry)
		l.problems = append(l.problems, s.Problems...)
		return nil, err
	}
	entries, err := fs.ReadDir(l.fsys, "jobs")
	if err != nil {
		return nil, fmt.Errorf("reading jobs: %w", err)
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return e.Name()[0] == '.' || e.Type().IsRegular() && !looksLikeCUE(e.Name())
	})
	if len(entries) > maxJobs {
		return nil, tooManyJobs("jobs")
	}
	return entries, nil
}

func (l *loader) loadBatch(ctx context.Context, w *worker, lib func() (*library, error), entries []fs.DirEntry, dirs []*directory) error {
	sources := make([]*source, len(entries))
	for i, entry := range entries {
		var err error
		if sources[i], err = readSource(l.fsys, "jobs/"+entry.Name(), entry); err != nil {
			return err
		}
	}
	outcomes, err := l.memo.outcomes(ctx, w, sources, lib)
	if err != nil {
		return err
	}
	for i, s := range sources {
		dirs[i] = newDirectory(s, outcomes[i], l.policy)
	}
	return nil
}
