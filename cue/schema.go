package cue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"cuelang.org/go/cue/cuecontext"
	"cuelang.org/go/encoding/jsonschema"

	"github.com/sluice-ci/sluice/internal/text"
)

// Validate checks a file against the schema: its text where the schema is a
// string constraint, its YAML where the name ends in .yaml or .yml, and
// otherwise its JSON. The error names lines and fields but no values, since the
// file may be private.
func (s Schema) Validate(ctx context.Context, name string, data []byte) error {
	if s == "" {
		return nil
	}
	if len(data) > maxDataBytes {
		return fmt.Errorf("%s: is over the limit of %d MiB for a file with a schema", text.Line(name), maxDataBytes>>20)
	}
	_, err := ask(ctx, task{Schema: s, Document: &document{Name: name, Data: data}})
	if _, ok := errors.AsType[stoppedError](err); ok {
		return fmt.Errorf("%s: its schema %w", text.Line(name), err)
	}
	return err
}

// JSONSchema translates the schema for tools that do not read CUE. The result
// may admit more than Validate does.
func (s Schema) JSONSchema() ([]byte, error) {
	if s == "" {
		s = "_"
	}
	r, err := ask(context.Background(), task{Schema: s})
	if err != nil {
		return nil, fmt.Errorf("translating to JSON Schema: %w", err)
	}
	return r.JSONSchema, nil
}

func (s Schema) translate() ([]byte, error) {
	ctx := cuecontext.New()
	schema := ctx.CompileString(string(s))
	if err := schema.Validate(); err != nil {
		return nil, err
	}
	expr, err := jsonschema.Generate(schema, nil)
	if err != nil {
		// JSON Schema cannot say, for one, that a field exceeds another.
		return json.MarshalIndent(map[string]string{"description": "Must fit this CUE constraint:\n" + string(s)}, "", "  ")
	}
	compact, err := ctx.BuildExpr(expr).MarshalJSON()
	if err != nil {
		return nil, err
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, compact, "", "  ")
	return indented.Bytes(), err
}

// spare keeps a child for a moment, so that a run which checks many outputs
// does not start a process for each.
var spare struct {
	sync.Mutex
	child  *process
	expiry *time.Timer
}

func ask(ctx context.Context, t task) (reply, error) {
	spare.Lock()
	p := spare.child
	if p == nil || !spare.expiry.Stop() {
		p = &process{}
	}
	spare.child = nil
	spare.Unlock()

	replies, err := p.do(ctx, nil, []task{t})

	spare.Lock()
	if spare.child == nil {
		spare.child, spare.expiry = p, time.AfterFunc(time.Second, func() { p.stop() })
	} else {
		go p.stop()
	}
	spare.Unlock()

	switch {
	case err != nil:
		return reply{}, err
	case replies[0].Refusal != "":
		return reply{}, errors.New(replies[0].Refusal)
	}
	return replies[0], nil
}
