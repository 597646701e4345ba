package cue

import (
	"fmt"
	"strings"
)

// reference returns the Markdown reference of every job and policy field.
func reference() string {
	var b strings.Builder
	b.WriteString(`# Fields

This page is generated from ` + "`cue/schema.cue`; `go test ./cue -run Reference -update`" + ` rewrites it.

## Jobs

Each directory under ` + "`jobs/` declares its jobs as `jobs: NAME: {…}`. A job has " + shapes().name.want + `.
Other top-level fields must be hidden (` + "`_helper`) or definitions (`#Template`)" + `. A directory may import CUE's
standard library, the schema and packages under ` + "`lib/`, by the module path in `cue.mod/module.cue`.\n")
	writeFields(&b, shapes().directory.child("jobs").elem, "")
	b.WriteString("\n## Policy\n\nThese are the top-level fields of `policy/*.cue`, which may import CUE's standard library and the schema.\n")
	writeFields(&b, shapes().policy, "")
	fmt.Fprintf(&b, `
## Limits

| What | Limit |
|---|---|
| Jobs, and job directories | %d |
| One CUE file | %d MiB |
| CUE in one job directory, in the policy, or in lib/ | %d MiB |
| Files below one of those | %d |
| Evaluating one directory, or checking one file against a schema | %s and %d MiB of memory |
| One directory's evaluated value | %d MiB |
| Nesting of directories, values, JSON and YAML | %d |
| A job's inputs, as JSON | %d MiB |
| A file that has a schema | %d MiB, %d values, and %d items in one list or object |
| An output's name | %d bytes |
| A signal's regular expression | %d bytes |
| Brace groups in a glob, and double stars | %d each |
| Problems listed for one directory | %d |
`, maxJobs, maxFileBytes>>20, maxDirBytes>>20, maxDirEntries, FormatDuration(evalTime), evalMemory>>20, maxValueBytes>>20,
		maxDepth, maxInputBytes>>20, maxDataBytes>>20, maxDataValues, maxDataItems,
		maxOutputName, maxPatternBytes, maxGlobGroups, maxProblems)
	return b.String()
}

// writeFields writes the table of a struct, and then those of the structs in it.
func writeFields(b *strings.Builder, s *shape, path string) {
	if path != "" {
		fmt.Fprintf(b, "\n### `%s`\n", path)
	}
	b.WriteString("\n| Field | Value | Default | Meaning |\n|---|---|---|---|\n")
	for _, f := range s.fields {
		fallback := ""
		if f.required {
			fallback = "required"
		} else if f.fallback != nil && f.fallback.Kind != structKind {
			fallback = "`" + string(f.fallback.appendJSON(nil)) + "`"
		}
		fmt.Fprintf(b, "| `%s` | %s | %s | %s |\n", f.name, f.shape.want, fallback, f.doc)
	}
	for _, f := range s.fields {
		inner, at := f.shape, strings.TrimPrefix(path+"."+f.name, ".")
		if inner.key != nil {
			inner, at = inner.elem, at+".NAME"
		} else if inner.elem != nil {
			inner, at = inner.elem, at+"[]"
		}
		for _, alt := range append([]*shape{inner}, inner.alts...) {
			if alt.fields != nil {
				writeFields(b, alt, at)
			}
		}
	}
}
