package git

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sluice-ci/sluice/internal/git/gittest"
)

func TestOpenFindsEveryKindOfRepository(t *testing.T) {
	d := newRepo(t)
	unborn := must(Open(d.Path))
	equal(t, unborn.Branch(), "main")
	is(t, errOf(unborn.Resolve("HEAD")), ErrUnknownRevision)
	equal(t, contents(must(unborn.WorkTree())), map[string]string{})

	d.Commit("a/b", "1")
	tip := d.Commit("a/b", "2")
	linked := filepath.Join(t.TempDir(), "linked")
	d.Git("worktree", "add", "-q", "-b", "other", linked)
	for name, dir := range map[string]string{
		"subdirectory": filepath.Join(d.Path, "a"),
		"linked":       linked,
		"bare":         gittest.Clone(t, d.Path, "--bare").Path,
		"shallow":      gittest.Clone(t, "file://"+d.Path, "--depth=1").Path,
		"alternates":   gittest.Clone(t, d.Path, "--shared").Path,
	} {
		t.Run(name, func(t *testing.T) {
			c := must(Open(dir))
			equal(t, must(c.Resolve("HEAD")), tip)
			equal(t, contents(must(c.Store().Tree(tip))), map[string]string{"a/b": "2"})
		})
	}
	equal(t, must(Open(linked)).Branch(), "other")
	equal(t, must(Open(filepath.Join(d.Path, "a"))).Root(), d.Path)
	is(t, errOf(Open(t.TempDir())), ErrNoRepository)
	says(t, errOf(Open(newRepo(t, "--object-format=sha256").Path)), "only SHA-1")
}

func TestResolveAgreesWithGit(t *testing.T) {
	d := newRepo(t)
	first := d.Commit("a", "1")
	d.Git("tag", "-a", "-m", "v1", "v1")
	d.Git("checkout", "-qb", "topic/x")
	d.Commit("b", "1")
	d.Git("checkout", "-q", "main")
	d.Commit("a", "2")
	d.Git("merge", "-q", "--no-edit", "topic/x")
	d.Git("update-ref", "refs/remotes/origin/main", first)
	d.Git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
	revs := []string{"HEAD", "@", "main~", "main~2", "HEAD^2", "HEAD^2^", "HEAD^0", "v1", "topic/x", "refs/heads/main", "origin/main", "origin", first, strings.ToUpper(first[:7])}
	want := strings.Fields(d.Git(append([]string{"rev-parse"}, strings.Fields(strings.Join(revs, "^0 ")+"^0")...)...))
	c := must(Open(d.Path))
	for range 2 { // loose, then packed under the open checkout
		for i, rev := range revs {
			equal(t, must(c.Resolve(rev)), want[i])
		}
		for _, rev := range []string{"", "nope", "topic", "main/x", "HEAD~9", "HEAD^3", "HEAD~x", "config", "../HEAD", "refs/../HEAD"} {
			is(t, errOf(c.Resolve(rev)), ErrUnknownRevision)
		}
		d.Git("gc", "-q", "--prune=now")
	}
}

func TestConfigLayersAndRewrites(t *testing.T) {
	d, home := newRepo(t), gittest.New(t)
	home.Write(
		"config", "[user]\nname = Global\nemail = global@example.com\n[includeIf \"gitdir:"+d.Path+"/\"]\npath = work\n[includeIf \"gitdir:/elsewhere/\"]\npath = other\n"+
			"[url \"https://short.example/\"]\ninsteadOf = f\n[url \"https://forge.example/\"]\ninsteadOf = forge:\n",
		"work", "[user]\nsigningKey = work.pub\n", "other", "[user]\nsigningKey = other.pub\n")
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home.Path, "config"))
	equal(t, must(Open(d.Path)).Origin(), "")
	d.Git("config", "user.name", "Local")
	d.Git("remote", "add", "origin", "forge:o/r.git")
	c := must(Open(d.Path))
	equal(t, []string{c.Config("user.name"), c.Config("user.email"), c.Config("user.signingkey"), c.Origin()},
		[]string{"Local", "global@example.com", "work.pub", "https://forge.example/o/r.git"})
}

func TestWorkTreeShowsWhatGitWouldAdd(t *testing.T) {
	d := newRepo(t)
	d.Commit("kept.log", "tracked", "build/kept", "tracked", "gone", "x", "src/a", "a")
	d.Write(".gitignore", "\ufeff*.log\r\n!want.log\r\n/build/\r\n", "src/.gitignore", "tmp\n", ".git/info/exclude", "secret\n",
		"new.log", "", "want.log", "", "build/new", "", "build/want.log", "", "src/tmp/x", "", "tmp", "", "src/secret", "", "src/build/x", "")
	check(os.Remove(filepath.Join(d.Path, "gone")))
	w := must(must(Open(d.Path)).WorkTree())
	want := map[string]string{}
	for name := range strings.FieldsSeq(d.Git("ls-files", "-co", "--exclude-standard")) {
		if name != "gone" {
			want[name] = string(must(os.ReadFile(filepath.Join(d.Path, name))))
		}
	}
	equal(t, contents(w), want)
	equal(t, []bool{w.Tracked("kept.log"), w.Tracked("want.log"), PlainTree(d.Path).Tracked("want.log")}, []bool{true, false, true})
	is(t, errOf(w.ReadFile("new.log")), fs.ErrNotExist)
	is(t, errOf(PlainTree(d.Path).ReadFile(".git/HEAD")), fs.ErrNotExist)
	check(fstest.TestFS(w, "src/a", "build/kept"))
}

func TestLinksAreNeverFollowed(t *testing.T) {
	d := newRepo(t)
	d.Write("real/file", "x")
	check(os.Symlink("real", filepath.Join(d.Path, "dir")))
	check(os.Symlink("real/file", filepath.Join(d.Path, "file")))
	tip := d.Commit()
	c := must(Open(d.Path))
	for _, fsys := range []fs.FS{must(c.WorkTree()), PlainTree(d.Path), must(c.Store().Tree(tip))} {
		equal(t, contents(fsys), map[string]string{"real/file": "x", "dir": "L---------", "file": "L---------"})
		says(t, errOf(fs.ReadFile(fsys, "file")), "not a regular file")
		is(t, errOf(fs.ReadFile(fsys, "dir/file")), fs.ErrNotExist)
	}
}

func TestConvertedCheckoutReadsAsCommitted(t *testing.T) {
	origin := newRepo(t)
	origin.Write("run.sh", "a\nb\n")
	check(os.Chmod(filepath.Join(origin.Path, "run.sh"), 0o755))
	origin.Commit("dos.txt", "a\r\n", "edited", "a\n")
	d := gittest.Clone(t, origin.Path, "-c", "core.autocrlf=true")
	equal(t, string(must(os.ReadFile(filepath.Join(d.Path, "run.sh")))), "a\r\nb\r\n")
	d.Write("edited", "b\r\n")
	check(os.Chmod(filepath.Join(d.Path, "run.sh"), 0o600))
	w := must(must(Open(d.Path)).WorkTree())
	equal(t, contents(w), map[string]string{"run.sh": "a\nb\n", "dos.txt": "a\r\n", "edited": "b\r\n"})
	equal(t, must(w.Stat("run.sh")).Mode(), 0o644)
	d.Git("config", "core.filemode", "false")
	equal(t, must(must(must(Open(d.Path)).WorkTree()).Stat("run.sh")).Mode(), 0o755)
}

func TestSparseCheckoutShowsEveryTrackedFile(t *testing.T) {
	d := newRepo(t)
	d.Commit("a/x", "1", "b/c/x", "2", "b/c/y", "3")
	d.Git("sparse-checkout", "set", "a")
	equal(t, contents(must(must(Open(d.Path)).WorkTree())), map[string]string{"a/x": "1", "b/c/x": "2", "b/c/y": "3"})
	d.Git("sparse-checkout", "reapply", "--sparse-index")
	says(t, errOf(must(Open(d.Path)).WorkTree()), "--no-sparse-index")
}

func TestMissingBlobIsNotAMissingFile(t *testing.T) {
	origin := newRepo(t)
	tip := origin.Commit("grants/a.json", "{}")
	origin.Git("config", "uploadpack.allowFilter", "true")
	tree := must(must(Open(gittest.Clone(t, "file://"+origin.Path, "--filter=blob:none", "--no-checkout").Path)).Store().Tree(tip))
	equal(t, len(must(tree.ReadDir("grants"))), 1)
	_, err := tree.ReadFile("grants/a.json")
	if !errors.Is(err, ErrMissing) || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestSwappedObjectIsRefused(t *testing.T) {
	d := newRepo(t)
	d.Commit("a", "1", "b", "2")
	file := func(data string) string {
		hash := BlobHash([]byte(data))
		return filepath.Join(d.Path, ".git", "objects", hash[:2], hash[2:])
	}
	check(os.Rename(file("2"), file("1")))
	says(t, errOf(must(Open(d.Path)).Store().Blob(BlobHash([]byte("1")))), "does not match its hash")
}
