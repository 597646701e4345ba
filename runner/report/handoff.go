package report

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/runner/sandbox"
)

const (
	marker        = "[needs-llm]"
	contextMarker = "Context:"
	maxLinks      = 16
	maxTask       = 8000
)

// withContext splits at the last marker. In another letter case it must start a sentence, or it may be part of the task.
var withContext = regexp.MustCompile(`(?s)^(.*)(?:` + contextMarker + `|\. (?i:` + contextMarker + `))(.*)$`)

// A Request hands judgment off.
type Request struct {
	Task string `json:"task"`
	// ContextPath is relative to SLUICE_OUT.
	ContextPath string `json:"context_path"`
	// Private has the context stored encrypted.
	Private bool `json:"private,omitzero"`
}

// Summary is the request's string form.
func (q Request) Summary() string {
	if q.ContextPath == "" {
		return marker + " " + q.Task
	}
	return fmt.Sprintf("%s %s. %s %s", marker, strings.TrimSuffix(q.Task, "."), contextMarker, q.ContextPath)
}

// Validate checks what can be checked without the job's files. Its errors never quote a value.
func (q *Request) Validate() error {
	switch {
	case q == nil:
		return nil
	case strings.TrimSpace(q.Task) == "" || len(q.Task) > maxTask:
		return fmt.Errorf(`"needs_llm.task" must be text that says what to do, in up to %d bytes`, maxTask)
	case !contained(q.ContextPath):
		return errors.New(`"needs_llm.context_path" must be a relative path inside SLUICE_OUT, with no drive letter and no ".." segment`)
	}
	return nil
}

// contained applies the rules of both kinds of slash, since a consumer on any
// system may join this path to a directory.
func contained(p string) bool {
	p = strings.ReplaceAll(p, `\`, "/")
	return p != "" && p[0] != '/' && (len(p) < 2 || p[1] != ':') && !slices.Contains(strings.Split(p, "/"), "..")
}

// A Handoff is a request with its context.
type Handoff struct {
	Request
	// File is where ContextPath leads, and Context what it holds.
	File    string
	Context []byte
}

// Handoff is the one predicate for both forms: it returns nil unless the report
// hands judgment off. home is SLUICE_OUT, and out what the job left there.
func (r Report) Handoff(home string, out sandbox.Files) (*Handoff, error) {
	if r.Status != Skipped {
		return nil, nil
	}
	var h *Handoff
	if summary := strings.TrimSpace(r.Summary); strings.EqualFold(summary[:min(len(marker), len(summary))], marker) {
		rest := summary[len(marker):]
		h = &Handoff{Request: Request{Task: strings.TrimSpace(rest)}}
		if parts := withContext.FindStringSubmatch(rest); parts != nil {
			h.Task = strings.TrimSuffix(strings.TrimSpace(parts[1]), ".")
			h.ContextPath = relative(home, strings.TrimSpace(parts[2]))
			if err := h.read(home, out, `the path after "Context:" in "summary"`); err != nil {
				return nil, err
			}
		}
		if (h.Task == "" || len(h.Task) > maxTask) && r.NeedsLLM == nil {
			return nil, fmt.Errorf(`"summary" must read "[needs-llm] TASK. Context: PATH", with a task of up to %d bytes`, maxTask)
		}
	}
	if r.NeedsLLM == nil {
		return h, nil
	}
	h = &Handoff{Request: *r.NeedsLLM}
	h.ContextPath = path.Clean(h.ContextPath)
	if err := h.read(home, out, `"needs_llm.context_path"`); err != nil {
		return nil, err
	}
	return h, nil
}

func relative(home, p string) string { return strings.TrimPrefix(path.Clean(p), home+"/") }

// read resolves links among the files that the sandbox handed back, so that no
// path of the job's ever reaches a real file system.
func (h *Handoff) read(home string, out sandbox.Files, key string) error {
	name := h.ContextPath
	for range maxLinks {
		if !contained(name) {
			break
		}
		if target, isLink := follow(home, out, name); isLink {
			name = target
			continue
		}
		file, found := out[name]
		switch {
		case !found:
			return fmt.Errorf("%s must be the path of a file that the job left in SLUICE_OUT, never inline text", key)
		case file.Refused != "":
			return fmt.Errorf("the file at %s was refused: %s", key, file.Refused)
		}
		h.File, h.Context = name, file.Data
		return nil
	}
	return fmt.Errorf("%s must stay inside SLUICE_OUT, also through links", key)
}

// follow replaces the first link in name by its target.
func follow(home string, out sandbox.Files, name string) (string, bool) {
	parts := strings.Split(name, "/")
	for i := range parts {
		prefix := path.Join(parts[:i+1]...)
		if target := out[prefix].Link; target != "" {
			if !path.IsAbs(target) {
				target = path.Join(home, path.Dir(prefix), target)
			}
			return relative(home, path.Join(target, path.Join(parts[i+1:]...))), true
		}
	}
	return name, false
}
