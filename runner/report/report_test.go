package report

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/sluice-ci/sluice/runner/sandbox"
)

const home = "/sluice/out"

func read(data []byte) (Report, *Handoff, error) {
	out := sandbox.Files{"a": {Data: []byte("inside")}, "d/a": {Data: []byte("inside")},
		"in": {Link: "d"}, "up": {Link: ".."}, "root": {Link: "/"}, "loop": {Link: "loop"}, "pipe": {Refused: "it is not a regular file"}}
	r, err := Parse(data)
	if err != nil {
		return r, nil, err
	}
	h, err := r.Handoff(home, out)
	return r, h, err
}

func TestResultsAsPeopleSaveThem(t *testing.T) {
	const clean = "{\n\"status\": \"skipped\",\n\"summary\": \"[needs-llm] Pick. Context: a\"}\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00"
	for _, saved := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), utf16, strings.Replace(clean, "skipped", "Skipped ", 1),
		strings.Replace(clean, "needs-llm", "Needs-LLM", 1), strings.Replace(clean, "Context", "context", 1)} {
		if _, h, err := read([]byte(saved)); err != nil || h == nil || h.Task != "Pick" || string(h.Context) != "inside" {
			t.Errorf("%q: got %v, %v", saved, h, err)
		}
	}
}

func TestATaskMaySpeakOfContext(t *testing.T) {
	const task = "Pick, in this context: few"
	if _, h, err := read([]byte(`{"status": "skipped", "summary": "[needs-llm] ` + task + `"}`)); err != nil || h == nil || h.Task != task {
		t.Errorf("got %v, %v", h, err)
	}
}

func TestFormsOfAQuestion(t *testing.T) {
	for blocked, want := range map[string]Question{
		`"Why?"`: "Why?", `{"question": "Why?"}`: "Why?", `"Why?\r\n"`: "Why?", `false`: "", `null`: "", `""`: "", `" \n"`: "",
	} {
		if r, err := Parse([]byte(`{"blocked": ` + blocked + `}`)); err != nil || r.Blocked != want {
			t.Errorf("%s: got %q, %v", blocked, r.Blocked, err)
		}
	}
}

func TestLimits(t *testing.T) {
	for want, result := range map[string]string{
		"larger than":     `{"summary": "` + strings.Repeat("x", MaxSize) + `"}`,
		"in up to":        `{"status": "skipped", "needs_llm": {"context_path": "a", "task": "` + strings.Repeat("x", maxTask+1) + `"}}`,
		"task of up":      `{"status": "skipped", "summary": "[needs-llm] ` + strings.Repeat("x", maxTask+1) + `"}`,
		"was refused":     `{"status": "skipped", "needs_llm": {"context_path": "pipe", "task": "x"}}`,
		"must be success": `{"status": "ok"}`,
		"not UTF-8":       "{\"summary\": \"caf\xe9\"}",
		"is empty":        "\n",
		"twice":           `{"status": "failed", "status": "skipped"}`,
	} {
		if _, _, err := read([]byte(result)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzResult(f *testing.F) {
	for _, path := range []string{"a", "in/a", "up/out/a", "root/a", "loop", "../a", `d\\..\\a`, "C:a", home + "/a", ""} {
		f.Add([]byte(`{"status": "skipped", "needs_llm": {"task": "Pick", "context_path": "` + path + `"}}`))
		f.Add([]byte(`{"status": "skipped", "summary": "[needs-llm] Pick. Context: ` + path + `"}`))
	}
	f.Add([]byte(`{"status": "partial", "retryable": true, "sent": false, "blocked": {"question": "Why?"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, h, err := read(data)
		if err != nil || h == nil {
			return
		}
		if r.Status != Skipped || strings.TrimSpace(h.Task) == "" {
			t.Fatalf("%+v made the handoff %+v", r, h)
		}
		if h.ContextPath == "" {
			return
		}
		if !fs.ValidPath(h.ContextPath) || !contained(h.ContextPath) || string(h.Context) != "inside" {
			t.Fatalf("the context of %+v is not a file inside the home", h)
		}
		// Both forms together, as a receipt has them, are the same request.
		again, _ := json.Marshal(Report{Status: Skipped, Summary: h.Summary(), NeedsLLM: &h.Request})
		if _, same, err := read(again); err != nil || same.Request != h.Request {
			t.Fatalf("%s reads back as %+v, %v", again, same, err)
		}
	})
}
