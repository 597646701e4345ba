package git

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"pgregory.net/rapid"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
	"github.com/sluice-ci/sluice/internal/testenv"
)

func TestTreeIsAFileSystem(t *testing.T) {
	d := newRepo(t)
	first := d.Commit("a/x", "1", "a.b", "2", "a-", "3", "run", "4")
	d.Git("update-index", "--chmod=+x", "run")
	d.Git("commit", "-qm", "Mode")
	c := must(Open(d.Path))
	tree := must(c.Store().Tree(must(c.Resolve("HEAD"))))
	check(fstest.TestFS(tree, "a/x", "a.b", "a-", "run"))
	equal(t, must(tree.Stat("run")).Mode(), 0o755)
	equal(t, must(tree.Hash("a")), d.Git("rev-parse", "HEAD:a"))
	equal(t, must(c.Store().Diff(first, must(c.Resolve("HEAD")))), []string{"run"})

	d.Git("update-index", "--add", "--cacheinfo", "160000,"+first+",sub")
	d.Git("commit", "-qm", "Submodule")
	equal(t, must(must(c.Store().Tree(must(c.Resolve("HEAD")))).Stat("sub")).Mode(), fs.ModeIrregular)
}

func TestTreeRefusesNamesThatEscape(t *testing.T) {
	s := NewStore()
	for _, names := range [][]string{{".."}, {".GIT"}, {"a/b"}, {"a", "a"}} {
		var entries []object.TreeEntry
		for _, name := range names {
			entries = append(entries, object.TreeEntry{Name: name, Mode: filemode.Regular, Hash: blobID(nil)})
		}
		commit := s.db.Put(objects.Encoded(plumbing.CommitObject, []byte("tree "+must(s.db.PutTree(entries)).String()+"\n\n")))
		says(t, errOf(must(s.Tree(commit.String())).ReadDir(".")), "name")
	}
}

func TestWriteAndDiffFollowAModel(t *testing.T) {
	// Names that sort differently as files and as directories.
	name := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a.b", "a0"}), 1, 3), func(p []string) string { return strings.Join(p, "/") })
	s := NewStore()
	rapid.Check(t, func(rt *rapid.T) {
		model, tip := map[string]string{}, ""
		for range 6 {
			drawn := rapid.MapOfN(name, rapid.SampledFrom([]string{"", "1", "2"}), 0, 3).Draw(rt, "changes")
			next, changes, clash := maps.Clone(model), map[string]Change{}, false
			for _, name := range slices.Sorted(maps.Keys(drawn)) {
				changes[name] = Change{Data: []byte(drawn[name]), Delete: drawn[name] == ""}
				if next[name] = drawn[name]; drawn[name] == "" {
					maps.DeleteFunc(next, func(other, _ string) bool { return strings.HasPrefix(other+"/", name+"/") })
				}
				for other := range next {
					clash = clash || drawn[name] != "" && (strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/"))
				}
			}
			hash, err := s.Write(NewCommit{Parent: tip, Changes: changes})
			if clash != (err != nil) {
				rt.Fatalf("clash is %v, but the error is %v", clash, err)
			} else if clash {
				continue
			}
			var flat, changed []string
			for name, data := range next {
				if flat = append(flat, name, data); model[name] != data {
					changed = append(changed, name)
				}
			}
			for name := range model {
				if next[name] == "" {
					changed = append(changed, name)
				}
			}
			slices.Sort(changed)
			if !maps.Equal(contents(must(s.Tree(hash))), next) || !slices.Equal(must(s.Diff(tip, hash)), changed) ||
				must(s.Commit(hash)).Tree != must(s.Commit(write(s, "", flat...))).Tree {
				rt.Fatalf("from %v, want %v", model, next)
			}
			model, tip = next, hash
		}
	})
}

func TestWriteReusesObjects(t *testing.T) {
	s := NewStore()
	first := write(s, "", "dir/a", "1")
	tree := must(s.Tree(first))
	moved := must(s.Write(NewCommit{Parent: first, Changes: map[string]Change{
		"dir": {Delete: true}, "copy": {Blob: must(tree.Hash("dir"))}, "file": {Blob: must(tree.Hash("dir/a"))},
	}}))
	equal(t, contents(must(s.Tree(moved))), map[string]string{"copy/a": "1", "file": "1"})
	is(t, errOf(s.Write(NewCommit{Changes: map[string]Change{"a": {Blob: BlobHash([]byte("absent"))}}})), ErrMissing)
}

func TestWriteRefusesWhatFsckWould(t *testing.T) {
	for _, name := range []string{"", ".", "/a", "a/", "a//b", "a/../b", "a\x00", ".git", "a/.GIT/b", ".git. ", "GIT~1/x", `a\.git\b`, ".g\u200cit", ".git::$INDEX_ALLOCATION", ".gitmodules", ".gitattributes/x"} {
		says(t, errOf(NewStore().Write(NewCommit{Changes: map[string]Change{name: {}}})), "does not allow")
	}
	says(t, errOf(NewStore().Write(NewCommit{Author: "a\nparent x"})), "line break")
}

func TestGitVerifiesOurSignature(t *testing.T) {
	keygen, d := testenv.Need(t, "ssh-keygen"), newRepo(t, "--bare")
	key := filepath.Join(d.Path, "key")
	check(exec.Command(keygen, "-q", "-t", "ed25519", "-N", "", "-f", key).Run())
	d.Write("signers", "* "+string(must(os.ReadFile(key+".pub"))))
	var payload, signature []byte
	s, when := NewStore(), time.Unix(1e9, 0).UTC()
	hash := must(s.Write(NewCommit{
		Changes: map[string]Change{"a/x": {}, "a.b": {Executable: true}}, Message: "Subject\n\ngpgsig in a body\n", Author: "Runner", Email: "r@example.com", Time: when,
		Sign: func(p []byte) (_ []byte, err error) {
			cmd := exec.Command(keygen, "-Y", "sign", "-n", "git", "-f", key)
			payload, cmd.Stdin = p, bytes.NewReader(p)
			signature, err = cmd.Output()
			return signature, err
		},
	}))
	check(must(Dial(d.Path, "")).Push(t.Context(), s, "main", "", hash))
	d.Git("fsck", "--strict")
	d.Git("-c", "gpg.ssh.allowedSignersFile=signers", "verify-commit", "main")
	equal(t, must(must(Open(d.Path)).Store().Commit(hash)), Commit{
		Hash: hash, Tree: d.Git("rev-parse", "main^{tree}"), Message: "Subject\n\ngpgsig in a body\n",
		AuthorEmail: "r@example.com", AuthorTime: when, Time: when, Signature: signature, Payload: payload,
	})
	says(t, errOf(parseCommit([]byte("tree "+hash+"\ngpgsig a\ngpgsig b\n\n"))), "two signatures")
	says(t, errOf(parseCommit([]byte("tree "+hash+"\ngpgsig a\nparent "+hash+"\n\n"))), "comes before")
}

func FuzzCommit(f *testing.F) {
	f.Add([]byte("tree " + BlobHash(nil) + "\nauthor A <a> 1 +0000\ncommitter A <a> 1 +0000\ngpgsig a\n b\n\nMessage\n"))
	f.Add([]byte("tree " + BlobHash(nil) + "\ngpgsig a\nparent " + BlobHash(nil) + "\n\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseCommit(data)
		if err != nil {
			return
		}
		// What a signature covers must say all that the commit says.
		signed, err := parseCommit(c.Payload)
		if err != nil || signed.Tree != c.Tree || signed.Message != c.Message || !signed.Time.Equal(c.Time) || !slices.Equal(signed.Parents, c.Parents) {
			t.Errorf("the commit is %+v, but its payload is %+v: %v", c, signed, err)
		}
	})
}
