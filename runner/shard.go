package runner

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-ci/sluice/cue"
)

// maxShards is the size of the largest Actions matrix.
const maxShards = 256

// A Shard is one of N parts of the jobs, from 1. The zero Shard is all of them.
type Shard struct{ I, N int }

// ParseShard reads "I/N".
func ParseShard(s string) (Shard, error) {
	i, n, _ := strings.Cut(s, "/")
	var shard Shard
	shard.I, _ = strconv.Atoi(i)
	shard.N, _ = strconv.Atoi(n)
	if shard.I < 1 || shard.I > shard.N || shard.N > maxShards {
		return Shard{}, fmt.Errorf("--shard %q is not I/N with 1 <= I <= N <= %d\nhint: the four parts of a matrix are 1/4 to 4/4", s, maxShards)
	}
	return shard, nil
}

// pick keeps the shard's jobs. Jobs joined by needs go where the first of their
// names does, so that adding a job moves no unrelated one.
func (s Shard) pick(config *cue.Config, jobs []*cue.Job) []*cue.Job {
	if s.N <= 1 {
		return jobs
	}
	parent := map[string]string{}
	var root func(string) string
	root = func(name string) string {
		if parent[name] == "" {
			return name
		}
		parent[name] = root(parent[name])
		return parent[name]
	}
	for _, job := range config.Jobs {
		for _, before := range job.After {
			if a, b := root(job.Name), root(before); a != b {
				parent[max(a, b)] = min(a, b)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(jobs), func(j *cue.Job) bool {
		return int(crc32.ChecksumIEEE([]byte(root(j.Name)))%uint32(s.N)) != s.I-1
	})
}
