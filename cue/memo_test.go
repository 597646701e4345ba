package cue

import (
	"reflect"
	"testing"
	"testing/fstest"
)

func TestMemoChangesNoResult(t *testing.T) {
	const job = "package jobs\nimport \"sluice.local/config/lib\"\njobs: a: {run: [lib.program], effects: [\"feed\"]}\n"
	files := fstest.MapFS{}
	var memo Memo
	for _, edit := range [][2]string{
		{"jobs/a/job.cue", job},
		{"lib/lib.cue", "package lib\nprogram: \"one\"\n"},
		{"policy/p.cue", "package policy\neffects: feed: {kind: \"external_api\", hosts: [\"a.example.com:443\"]}\n"},
		{"jobs/b/job.cue", "package jobs\njobs: b: {run: [\"x\"], retries: \"many\", typo: 1}\n"},
		{"policy/p.cue", "package policy\neffects: feed: {kind: \"external_api\", hosts: [\"b.example.com:443\"]}\n"},
		{"lib/lib.cue", "package lib\nprogram: \"two\"\n"},
		{"jobs/a/job.cue", "\n" + job},
		{"cue.mod/module.cue", "module: \"other.example/config\"\n"},
	} {
		files[edit[0]] = &fstest.MapFile{Data: []byte(edit[1])}
		want, wantErr := Load(t.Context(), files)
		if got, err := memo.Load(t.Context(), files); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(err, wantErr) {
			t.Fatalf("after writing %s: got %+v, %v; want %+v, %v", edit[0], got, err, want, wantErr)
		}
	}
}
