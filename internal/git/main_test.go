package git

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ci/sluice/internal/git/gittest"
)

func TestMain(m *testing.M) {
	os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	os.Setenv("XDG_CONFIG_HOME", os.DevNull)
	m.Run()
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func says(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one that says %q", err, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func newRepo(t testing.TB, options ...string) gittest.Dir {
	d := gittest.New(t)
	d.Git(append([]string{"init", "-q", "--template="}, options...)...)
	return d
}

// write commits files, given as a name and then its content.
func write(s *Store, parent string, files ...string) string {
	changes := map[string]Change{}
	for ; len(files) > 0; files = files[2:] {
		changes[files[0]] = Change{Data: []byte(files[1])}
	}
	return must(s.Write(NewCommit{Parent: parent, Changes: changes, Message: "Change", Author: "Test", Email: "test@example.com", Time: time.Unix(1e9, 0)}))
}

// contents maps each regular file to its bytes, and any other to its mode.
func contents(fsys fs.FS) map[string]string {
	all := map[string]string{}
	check(fs.WalkDir(fsys, ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			all[name] = string(must(fs.ReadFile(fsys, name)))
		} else if err == nil && !e.IsDir() {
			all[name] = e.Type().String()
		}
		return err
	}))
	return all
}

// history imports a packed main branch: a first commit of that many files,
// then commits that each change a counter and one line of a longer file.
func history(d gittest.Dir, files, commits int) (tip string) {
	var in bytes.Buffer
	file := func(name, data string) { fmt.Fprintf(&in, "M 644 inline %s\ndata %d\n%s\n", name, len(data), data) }
	for i := range commits {
		fmt.Fprintf(&in, "commit refs/heads/main\ncommitter Test <test@example.com> %d +0000\ndata 2\nc\n", 1_000_000_000+i)
		for j := 0; i == 0 && j < files; j++ {
			file(fmt.Sprintf("jobs/%d/file%d", j/3, j%3), fmt.Sprintf("package jobs\n\njobs: %q: {run: [\"sh\", \"run.sh\"]}\n", BlobHash(fmt.Append(nil, j))))
		}
		file("state/count", fmt.Sprint(i))
		file("plan", strings.Repeat("the same line\n", 200)+fmt.Sprint(i))
	}
	cmd := d.Command("fast-import", "--quiet")
	cmd.Stdin = &in
	check(cmd.Run())
	return d.Git("rev-parse", "main")
}
