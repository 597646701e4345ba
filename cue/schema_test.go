package cue

import (
	"encoding/json"
	"strings"
	"testing"
)

const schemaLib = `package lib
import "strings"
// A title.
#Title: string & strings.MaxRunes(5)
#Item: {title: #Title, score?: int & >=0 & <=_most, tags?: [...#Tag]}
#Tag: "a" | "b"
_most: 10
#Tree: {name: string, kids?: [...#Tree]}
#Leaf: {name: string, size: int & >0 & !=3}
Open: {n: int}
#Job: {run: ["x"], answer: schema: {n: int}}
`

// schemaOf loads a job directory whose job "a" is given, with lib and strings at hand.
func schemaOf(t *testing.T, lib, job string) Schema {
	t.Helper()
	src := "import (\"sluice.local/config/lib\", \"strings\")\n_used: [lib.Open, strings.ToUpper(\"\")]\njobs: a: run: [\"x\"]\njobs: a: " + job
	return loadSound(t, repo("lib/l.cue", lib, "jobs/a/job.cue", src)).Job("a").Answer
}

func TestSchemasStandAlone(t *testing.T) {
	for _, tc := range []struct{ job, good, bad, want string }{
		{`answer: schema: lib.#Item`, `{"title": "x", "tags": ["a"]}`, "{\"title\": \"x\",\n\"extra\": \"SECRET\"}", "f.json:2: extra: is not a field"},
		{`answer: schema: lib.#Item`, `{"title": "x"}`, `{"title": "SECRET"}`, "title: must fit strings.MaxRunes(5)"},
		{`answer: schema: lib.#Item`, `{"title": "x", "score": 10}`, `{"title": "x", "score": 11}`, "<=10"},
		{`answer: schema: lib.#Item`, `{"title": "x"}`, `{}`, "title: is missing"},
		{`answer: schema: [...lib.#Item]`, `[]`, "[{\"title\": \"x\"},\n{\"title\": \"x\",\n\"tags\": [\"SECRET\"]}]", `f.json:3: 1.tags.0: must fit "a" | "b"`},
		{`answer: schema: {item: lib.#Item}`, `{"item": {"title": ""}, "more": 1}`, `{"item": {"title": "", "more": 1}}`, "item.more: is not a field"},
		{`answer: schema: lib.#Item & {score!: >5}`, `{"title": "", "score": 6}`, `{"title": "", "score": 6, "x": 1}`, "x: is not a field"},
		{`answer: schema: {lib.#Item, n: int}`, `{"title": "", "n": 6}`, `{"title": "", "n": 6, "x": 1}`, "x: is not a field"},
		{`answer: schema: {#T: {name: string, kids?: [...#T]}, #T}`, `{"name": "", "kids": [{"name": ""}]}`, `{"name": "", "kids": [{"name": "", "x": 1}]}`, "kids.0.x"},
		{`answer: schema: lib.Open`, `{"n": 1, "x": 1}`, `{"n": "SECRET"}`, "n: must fit int"},
		{`answer: schema: close({n: int})`, `{"n": 1}`, `{"n": 1, "x": 1}`, "x: is not a field"},
		{`lib.#Job`, `{"n": 1}`, `{"n": 1, "x": 1}`, "x: is not a field"},
		{`answer: schema: {[=~"^k"]: int}`, `{"k1": 1, "z": ""}`, `{"k1": "SECRET"}`, "k1: "},
		{`{inputs: most: 3, answer: schema: {n: <=inputs.most}}`, `{"n": 3}`, `{"n": 4}`, "<=3"},
		{`answer: schema: {kind: "a" | "b", if kind == "a" {n!: int}}`, `{"kind": "b"}`, `{"kind": "a"}`, "n: is missing"},
		{`answer: schema: {low: int, high: >low}`, `{"low": 1, "high": 2}`, `{"low": 2, "high": 1}`, "high: "},
		{`answer: schema: {a!: int} | {b!: int}`, `{"a": 1, "b": "x"}`, `{"a": "SECRET", "b": "x"}`, "f.json"},
		{`answer: schema: *1 | int`, `2`, `"SECRET"`, "must fit"},
		{`answer: schema: lib.#Title`, "\ufeffhello\r\n", "SECRET!", "its text must fit"},
		{`answer: schema: "yes" | "no"`, "yes\n", "SECRET", `"yes" | "no"`},
		{`answer: schema: =~"^Subject: " & strings.MinRunes(10)`, "Subject: x\n\nbody", "SECRET", "Subject"},
	} {
		t.Run(tc.job, func(t *testing.T) {
			s := schemaOf(t, schemaLib, tc.job)
			if err := s.Validate(t.Context(), "f.json", []byte(tc.good)); err != nil {
				t.Errorf("%v\nin %s", err, s)
			}
			err := s.Validate(t.Context(), "f.json", []byte(tc.bad))
			if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("got %v, want %q\nin %s", err, tc.want, s)
			}
			if translated, err := s.JSONSchema(); err != nil || !json.Valid(translated) {
				t.Errorf("JSONSchema: %v\nin %s", err, s)
			}
		})
	}
}

func TestSchemasAreCanonical(t *testing.T) {
	const job = `answer: schema: {items: [...lib.#Item], leaf: lib.#Leaf, n: {a: 1, b: [1, 2]}}`
	want := schemaOf(t, schemaLib, job)
	reordered := strings.Replace(schemaLib, `{title: #Title, score?: int & >=0 & <=_most, tags?: [...#Tag]}`,
		"{\n// Tags.\ntags?: [\n...#Tag,\n]\n\nscore?: int &\n>=0 & <=_most // Score.\ntitle: #Title\n}\nUnused: 1", 1)
	for _, same := range [][2]string{
		{reordered, job},
		{strings.Replace(schemaLib, "size: int & >0 & !=3", "size: !=3, size: >0, size: int", 1), job},
		{schemaLib, "answer: schema: {\n// Why.\nn: {\nb: [\n1, // One.\n2,\n]\n\"a\": 1\n}\n\nleaf: lib.#Leaf\nitems: [...lib.#Item]\n}"},
		{schemaLib, "answer: schema: n: b: [1, 2]\njobs: a: answer: schema: leaf: lib.#Leaf\njobs: a: answer: schema: {n: a: 1, items: [...lib.#Item]}"},
	} {
		if got := schemaOf(t, same[0], same[1]); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
	for _, edit := range [][2]string{{"_most: 10", "_most: 11"}, {`"b"`, `"c"`}, {"(5)", "(6)"}, {"score?", "score!"}, {"!=3}", "!=3, ...}"}} {
		if schemaOf(t, strings.Replace(schemaLib, edit[0], edit[1], 1), job) == want {
			t.Errorf("%q changes nothing", edit)
		}
	}
	// A new spelling would change digests, and so void every grant that covers a schema.
	const pinned = `{
	let LEAF = {
		#x: {
			name: string
			size: !=3 & >0 & int
		}
	}
	a?: [1, 2]
	leaf: LEAF.#x
}`
	if got := schemaOf(t, schemaLib, `answer: schema: {leaf: lib.#Leaf, a?: [1, 2]}`); got != pinned {
		t.Errorf("the canonical form changed:\n%s", got)
	}
}

func TestSchemaThatCannotStandAloneIsRefused(t *testing.T) {
	c := mustLoad(t, repo("lib/l.cue", schemaLib, "jobs/a/job.cue", "import \"sluice.local/config/lib\"\njobs: a: {run: [\"x\"], answer: schema: lib.#Tree}"))
	mustSay(t, c.Job("a").Problems, "jobs/a/job.cue:2", "declared inside the schema")
}

func TestDocuments(t *testing.T) {
	const s = Schema("{n: int, ...}")
	for _, tc := range []struct{ name, data, want string }{
		{"a.json", "\ufeff{\r\n\"n\": 1}\r\n", ""},
		{"a.YML", "\ufeffn: 1\r\n", ""},
		{"a.json", "{\"n\": 1,\n\"n\": 1}", "a.json:2: repeats a key"},
		{"a.json", "{\"n\": 1,\n\"\\u006e\": 1}", "a.json:2: repeats a key"},
		{"a.yaml", "n: 1\nn: 1", "a.yaml:2: repeats a key"},
		{"a.yaml", "x: 1\nn: SECRET", "a.yaml:2: n: must fit int"},
		{"a.yaml", "n: 1\nx: [SECRET", "not valid YAML"},
		{"a.yaml", "n: 1\nx: *SECRET", "not valid YAML"},
		{"a.yaml", "", "a.yaml"},
		{"a.json", "{\n\"n\": SECRET}", "a.json:2: is not valid JSON"},
		{"a.json", `{"n": 1} {}`, "not valid JSON"},
		{"a.json", `{"n": 1`, "not valid JSON"},
		{"a.json", `{n: 1}`, "not valid JSON"},
		{"a.json", " ", "is empty"},
		{"a.json", "\"\xff\"", "UTF-8"},
		{"a.json", strings.Repeat("[", 100_000), "nested more than"},
		{"a.yaml", strings.Repeat("[", 100) + strings.Repeat("]", 100), "nested more than"},
		{"a.json", "[" + strings.Repeat("1,", maxDataItems) + "1]", "items in one list"},
		{"a.json", "[" + strings.Repeat("1,", 4*maxDataValues), "over the limit"},
		{"a.json", strings.Repeat(" ", maxDataBytes+1), "over the limit"},
	} {
		err := s.Validate(t.Context(), tc.name, []byte(tc.data))
		if (err == nil) != (tc.want == "") || err != nil && (!strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "SECRET")) {
			t.Errorf("%.40q: got %v, want %q", tc.data, err, tc.want)
		}
	}
	if err := Schema("").Validate(t.Context(), "a", []byte("\xff")); err != nil {
		t.Error(err)
	}
}

func TestJSONSchema(t *testing.T) {
	translated, err := schemaOf(t, schemaLib, "answer: schema: lib.#Item").JSONSchema()
	compact := strings.Join(strings.Fields(string(translated)), "")
	for _, want := range []string{`"additionalProperties":false`, `"maxLength":5`, `"required":["title"]`, `"enum":["a","b"]`, `"maximum":10`} {
		if err != nil || !strings.Contains(compact, want) {
			t.Errorf("want %s in %s (%v)", want, translated, err)
		}
	}
}
