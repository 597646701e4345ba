package cue

import (
	"fmt"
	"strings"
)

// A Problem is a configuration mistake that its author can fix.
type Problem struct {
	Position
	Field string `json:"field,omitempty"`
	Cause string `json:"cause"`
	Next  string `json:"hint"`
}

func (p Problem) Error() string {
	cause := p.Cause
	if p.Field != "" {
		cause = p.Field + ": " + cause
	}
	return fmt.Sprintf("%s: %s\nhint: %s", p.Position, cause, p.Next)
}

// Problems is several mistakes reported at once.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}
