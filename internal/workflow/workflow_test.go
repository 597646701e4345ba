package workflow

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
)

const runPath = ".github/workflows/" + RunFile

func with(path, content string) fstest.MapFS { return fstest.MapFS{path: {Data: []byte(content)}} }

func generate(t *testing.T, fsys fstest.MapFS, config *cue.Config, o Options) Set {
	t.Helper()
	set, err := Generate(fsys, config, o)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestDrift(t *testing.T) {
	config := configOf(&cue.Job{Schedule: "@daily", Effects: []*cue.Effect{{Secrets: []string{"NO", "TOKEN"}}}})
	written := generate(t, nil, config, Options{Forge: forge.Gitea, Branch: `c++/"x"#1`, Shards: 2}).Run.New
	for name, c := range map[string]struct{ file, want string }{
		"as written":        {written, ""},
		"saved on Windows":  {"\ufeff" + strings.ReplaceAll(written, "\n", "\r\n"), ""},
		"someone else's":    {"on: push\n", ""},
		"an edit outside":   {strings.Replace(written, "ubuntu-24.04", "self-hosted", 1), ""},
		"a secret removed":  {strings.Replace(written, `"NO": ${{ secrets.NO }}`, "", 1), "lacks `\"NO\": "},
		"a time removed":    {strings.Replace(written, `- cron: "0 0`, `# - cron: "0 0`, 1), "lacks `cron: \"0 0 * * *\"`"},
		"a wider right":     {strings.Replace(written, "contents: read", "contents: write", 1), "has no use for `contents: write`"},
		"a mark removed":    {strings.Replace(written, "# sluice:end", "", 1), "has lost the line"},
		"of a hostile size": {strings.Repeat("#", 2<<20), "over the limit"},
	} {
		got := Drift(with(runPath, c.file), config).Error()
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if got := Drift(fstest.MapFS{}, config); got != nil {
		t.Errorf("without workflows: %v", got)
	}
}

func TestRewriteKeepsLineEnds(t *testing.T) {
	old := strings.ReplaceAll(generate(t, nil, configOf(), Options{}).Run.New, "\n", "\r\n")
	got := generate(t, with(runPath, old), configOf(&cue.Job{Schedule: "@daily"}), Options{}).Run.New
	if got == old || strings.Count(got, "\n") != strings.Count(got, "\r\n") {
		t.Errorf("got %q", got)
	}
}

func TestOnlyTheUserReplacesASource(t *testing.T) {
	first, release := Source{Repo: "acme/first", Commit: "1"}, Source{Repo: "acme/release", Commit: "2"}
	unknown := with(runPath, generate(t, nil, configOf(), Options{}).Run.New)
	known := with(runPath, generate(t, nil, configOf(), Options{From: first}).Run.New)
	installs := func(fsys fstest.MapFS, from Source) bool {
		return strings.Contains(generate(t, fsys, configOf(), Options{From: from}).Run.New, from.Repo)
	}
	named := release
	named.Named = true
	if !installs(unknown, release) || installs(known, release) || !installs(known, named) {
		t.Error("a release must fill a gap, and only --from replace a source")
	}
}

func TestParseSource(t *testing.T) {
	const at = "@0123456789ABCDEF0123456789abcdef01234567"
	for from, want := range map[string][2]bool{ // on GitHub, on Gitea
		"acme/sluice" + at: {true, true}, "https://git.example.com/acme/sluice.git" + at: {false, true},
		"acme/sluice@main": {}, "acme/sluice" + at[:8]: {}, "./sluice" + at: {}, "acme/sluice\n  run: x" + at: {}, "acme/${{ x }}" + at: {},
	} {
		for i, kind := range []string{forge.GitHub, forge.Gitea} {
			if _, err := ParseSource(from, kind); (err == nil) != want[i] {
				t.Errorf("%q on %s: %v", from, kind, err)
			}
		}
	}
}

func TestOnlyProposalsWritePullRequests(t *testing.T) {
	for want, job := range map[string]*cue.Job{"pull-requests: read": {}, "pull-requests: write": {Proposes: []string{"notes/*"}}} {
		if got := generate(t, nil, configOf(job), Options{}).Run.New; !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

// Actions keeps one waiting run for each group, and cancels it when another arrives.
func TestNamedRunIsNeverDisplaced(t *testing.T) {
	const want = "\nconcurrency:\n  group: sluice-${{ github.event.inputs.jobs && github.run_id || 'due' }}\n  cancel-in-progress: false\n"
	if got := generate(t, nil, configOf(), Options{}).Run.New; !strings.Contains(got, want) {
		t.Errorf("got:\n%s", got)
	}
}

func TestGiteaWorkflowsGoWhereItLooks(t *testing.T) {
	fsys := with(".gitea/workflows/theirs.yml", "on: push")
	for kind, want := range map[string]string{forge.Gitea: ".gitea/workflows/" + RunFile, forge.GitHub: runPath} {
		if got := generate(t, fsys, configOf(), Options{Forge: kind}).Run.Path; got != want {
			t.Errorf("%s: got %s", kind, got)
		}
	}
}
