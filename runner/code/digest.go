package code

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

// A manifest is the canonical form of a job, as docs/formats.md specifies it.
// Empty fields are left out, so that adding one keeps every digest as it is.
type manifest struct {
	Version       int                   `json:"version"`
	Name          string                `json:"name"`
	Dir           string                `json:"dir"`
	Run           []string              `json:"run,omitempty"`
	Schedule      string                `json:"schedule,omitempty"`
	Timezone      string                `json:"timezone,omitempty"`
	CatchUp       string                `json:"catchUp,omitempty"`
	Lateness      int64                 `json:"lateness,omitzero"`
	Fresh         int64                 `json:"fresh,omitzero"`
	Needs         []cue.Need            `json:"needs,omitempty"`
	Autonomy      cue.Autonomy          `json:"autonomy"`
	Effects       []effect              `json:"effects,omitempty"`
	Approval      cue.Approval          `json:"approval"`
	Inputs        jsontext.Value        `json:"inputs,omitempty"`
	Env           map[string]string     `json:"env,omitempty"`
	Sources       []string              `json:"sources,omitempty"`
	Reads         []string              `json:"reads,omitempty"`
	Outputs       map[string]cue.Output `json:"outputs,omitempty"`
	Checks        []cue.Check           `json:"checks,omitempty"`
	Timeout       int64                 `json:"timeout"`
	Retries       int                   `json:"retries"`
	BlockAfter    int                   `json:"blockAfter,omitzero"`
	PauseWhenIdle int64                 `json:"pauseWhenIdle,omitzero"`
	Answer        cue.Schema            `json:"answer,omitempty"`
	Judges        string                `json:"judges,omitempty"`
	Proposes      []string              `json:"proposes,omitempty"`
	Trigger       *cue.Trigger          `json:"trigger,omitempty"`
	Ask           string                `json:"ask,omitempty"`
	Files         string                `json:"files"`
}

// effect leaves out the budget, which only warns.
type effect struct {
	Name       string   `json:"name"`
	Kind       cue.Kind `json:"kind"`
	Hosts      []string `json:"hosts,omitempty"`
	Secrets    []string `json:"secrets,omitempty"`
	Reversible bool     `json:"reversible"`
	Outbound   bool     `json:"outbound"`
	Idempotent bool     `json:"idempotent,omitzero"`
	Internal   bool     `json:"internal,omitzero"`
	MaxPerDay  int      `json:"maxPerDay,omitzero"`
}

// canonical returns the bytes that job's digest is the hash of.
func canonical(j *cue.Job, files string) ([]byte, error) {
	m := manifest{
		Version: 1, Name: j.Name, Dir: j.Dir, Run: j.Run, Schedule: j.Schedule, Timezone: j.Timezone,
		Lateness: int64(j.Lateness), Fresh: int64(j.Fresh), Needs: j.Needs, Autonomy: j.Autonomy, Approval: j.Approval,
		Inputs: jsontext.Value(j.Inputs), Env: j.Env, Sources: j.Sources, Reads: j.Reads, Outputs: j.Outputs, Checks: j.Checks,
		Timeout: int64(j.Timeout), Retries: j.Retries, BlockAfter: j.BlockAfter, PauseWhenIdle: int64(j.PauseWhenIdle),
		Answer: j.Answer, Judges: j.Judges, Proposes: j.Proposes, Trigger: j.Trigger, Ask: j.Ask, Files: files,
	}
	if j.CatchUpAll {
		m.CatchUp = "all"
	}
	for _, e := range j.Effects {
		m.Effects = append(m.Effects, effect{e.Name, e.Kind, e.Hosts, e.Secrets, e.Reversible, e.Outbound, e.Idempotent, e.Internal, e.MaxPerDay})
	}
	return json.Marshal(m, json.Deterministic(true))
}

type digested struct {
	digest string
	err    error
}

// digestAll digests the valid jobs on every core, reading files once for all
// the jobs that share them.
func (s *Set) digestAll() []digested {
	shared := map[string]func() (string, error){}
	files := make([]func() (string, error), len(s.Jobs))
	for i, job := range s.Jobs {
		if len(job.Problems) > 0 {
			continue
		}
		key := job.Dir + "\x00" + strings.Join(job.Sources, "\x00")
		if shared[key] == nil {
			shared[key] = sync.OnceValues(func() (string, error) { return s.hashFiles(job) })
		}
		files[i] = shared[key]
	}
	results := make([]digested, len(s.Jobs))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(results); i = int(next.Add(1)) - 1 {
				if files[i] != nil {
					results[i].digest, results[i].err = digest(s.Jobs[i], files[i])
				}
			}
		})
	}
	workers.Wait()
	return results
}

func digest(job *cue.Job, files func() (string, error)) (string, error) {
	sum, err := files()
	if err != nil {
		return "", err
	}
	form, err := canonical(job, sum)
	return policy.Hash(form), err
}

func (s *Set) hashFiles(job *cue.Job) (string, error) {
	list, err := s.list(job)
	if err != nil {
		return "", err
	}
	// A work tree also shows files that git does not track, and no run will see.
	if tree, ok := s.FS.(interface{ Tracked(string) bool }); ok {
		maps.DeleteFunc(list, func(name string, _ fs.DirEntry) bool { return !tree.Tracked(name) })
	}
	h := sha256.New()
	err = s.read(list, func(name string, f sandbox.File) {
		mode := "644"
		if f.Executable {
			mode = "755"
		}
		fmt.Fprintf(h, "%s %s %s\x00", policy.Hash(f.Data), mode, name)
	})
	return hex.EncodeToString(h.Sum(nil)), err
}
