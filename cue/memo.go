package cue

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
)

// A Memo loads several versions of one config repo, and evaluates a job
// directory once for all that hold the same files there and in lib/.
type Memo struct {
	known sync.Map // memoKey to the directory's *value
	libs  sync.Map // *library to its hash
}

// A memoKey is all that a directory's evaluation can see.
type memoKey struct{ source, lib [sha256.Size]byte }

// Load gives what the function Load would.
func (m *Memo) Load(ctx context.Context, fsys fs.FS) (*Config, error) { return load(ctx, fsys, m) }

// outcomes is w.outcomes, asked only about what m, which may be nil, has not seen.
func (m *Memo) outcomes(ctx context.Context, w *worker, sources []*source, lib func() (*library, error)) ([]*outcome, error) {
	if m == nil {
		return w.outcomes(ctx, sources, lib)
	}
	l, err := lib()
	if err != nil {
		return w.outcomes(ctx, sources, lib) // It fails only if it needs lib/.
	}
	libHash, _ := m.libs.LoadOrStore(l, sync.OnceValue(l.hash))
	outcomes, keys := make([]*outcome, len(sources)), make([]memoKey, len(sources))
	var unseen []*source
	for i, s := range sources {
		keys[i] = memoKey{s.hash(), libHash.(func() [sha256.Size]byte)()}
		if known, ok := m.known.Load(keys[i]); ok {
			outcomes[i] = &outcome{Root: known.(*value).clone()}
		} else {
			unseen = append(unseen, s)
		}
	}
	fresh, err := w.outcomes(ctx, unseen, lib)
	if err != nil {
		return nil, err
	}
	for i := range outcomes {
		if outcomes[i] != nil {
			continue
		}
		// A failure may be a time limit, which need not happen again.
		if outcomes[i], fresh = fresh[0], fresh[1:]; outcomes[i].Root != nil && len(outcomes[i].Problems) == 0 {
			m.known.Store(keys[i], outcomes[i].Root.clone())
		}
	}
	return outcomes, nil
}

func (s *source) hash() [sha256.Size]byte {
	data := fmt.Appendf(make([]byte, 0, s.size()+256), "%q %q", s.Dir, s.Problems.Error())
	for _, f := range s.Files {
		data = append(fmt.Appendf(data, "%q %d ", f.Path, len(f.Text)), f.Text...)
	}
	return sha256.Sum256(data)
}

// clone copies what crosses from the child, since checking a value changes it.
func (v *value) clone() *value {
	c := &value{Name: v.Name, Kind: v.Kind, Text: v.Text, Pos: v.Pos, Kids: slices.Clone(v.Kids)}
	for i, kid := range c.Kids {
		c.Kids[i] = kid.clone()
	}
	return c
}

func (l *library) hash() [sha256.Size]byte {
	data := fmt.Appendf(nil, "%q %q", l.Module, l.Problems.Error())
	for _, dir := range slices.Sorted(maps.Keys(l.Packages)) {
		data = fmt.Appendf(data, " %x", l.Packages[dir].hash())
	}
	return sha256.Sum256(data)
}
