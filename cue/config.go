// Package cue turns a config repo into typed values. It owns the embedded
// schemas and evaluates the policy and each job directory in isolation.
package cue

import (
	"fmt"
	"slices"
)

// A Config is an evaluated config repo whose policy is sound.
type Config struct {
	Policy *Policy
	// Jobs holds every job, invalid ones too, each after those in its After.
	Jobs []*Job
	// Problems lists every mistake in the job directories, in file order.
	Problems Problems

	byName map[string]*Job
}

// Job returns the job of that name, or nil.
func (c *Config) Job(name string) *Job { return c.byName[name] }

// Names returns the names of all jobs, sorted.
func (c *Config) Names() []string {
	names := make([]string, len(c.Jobs))
	for i, j := range c.Jobs {
		names[i] = j.Name
	}
	slices.Sort(names)
	return names
}

// A Position is a place in the config repo. Line is 0 for a whole file.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}
