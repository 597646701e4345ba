package text

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// JSONFault words an error from decoding data. It gives the line and the key,
// and never a value, which may be private.
func JSONFault(data []byte, err error) string {
	at := func(offset int64, pointer jsontext.Pointer, fault string) string {
		line := 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n"))
		if pointer != "" {
			fault = fmt.Sprintf("%q %s", Clip(string(pointer[1:]), 80), fault)
		}
		return fmt.Sprintf("line %d: %s", line, fault)
	}
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		switch {
		case errors.Is(err, json.ErrUnknownName):
			return at(e.ByteOffset, e.JSONPointer, "is not a known key (keys are case-sensitive)")
		case e.JSONPointer == "":
			return at(e.ByteOffset, "", "not a JSON object")
		}
		return at(e.ByteOffset, e.JSONPointer, "has a value of the wrong type or form")
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return at(e.ByteOffset, e.JSONPointer, "appears twice")
		}
		if !utf8.Valid(data) {
			return at(e.ByteOffset, "", "the file is not UTF-8 text")
		}
		if e.ByteOffset == 0 {
			return at(0, "", `it does not start with "{" (is it empty, or saved with a byte-order mark?)`)
		}
		return at(e.ByteOffset, "", "not valid JSON")
	}
	return "not valid JSON"
}
