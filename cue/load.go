package cue

import (
	"context"
	"errors"
	"io/fs"
)

// ErrNoRepo means that there is neither a policy/ nor a jobs/ directory.
var ErrNoRepo = errors.New("no config repo here: there is neither policy/ nor jobs/")

// Load evaluates a config repo.
func Load(ctx context.Context, fsys fs.FS) (*Config, error) { return nil, errors.ErrUnsupported }

// LoadPolicy evaluates policy/ alone.
func LoadPolicy(ctx context.Context, fsys fs.FS) (*Policy, error) { return nil, errors.ErrUnsupported }

// Main takes over if this process is an evaluation child.
func Main() {}

// Validate checks a document.
func (s Schema) Validate(ctx context.Context, name string, data []byte) error {
	return errors.ErrUnsupported
}

// JSONSchema translates the schema.
func (s Schema) JSONSchema() ([]byte, error) { return nil, errors.ErrUnsupported }

// ModuleFiles returns the files under cue.mod/, by path from the repository's root.
func ModuleFiles() map[string][]byte { return nil }

// Reference documents every field.
func Reference() string { return "" }
