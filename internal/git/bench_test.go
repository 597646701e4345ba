package git

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func BenchmarkRead3000PackedFiles(b *testing.B) {
	d := newRepo(b, "--bare")
	tip := history(d, 3000, 1)
	d.Git("repack", "-adfq")
	for b.Loop() {
		r := NewRemote(nil, must(Open(d.Path)).Store())
		check(r.Need(b.Context(), tip))
		equal(b, len(contents(must(r.Tree(tip)))), 3002)
	}
}

func BenchmarkFetchAndRead3000Files(b *testing.B) {
	server := newRepo(b, "--bare")
	tip := history(server, 3000, 1)
	server.Git("repack", "-adfq")
	pack := must(os.ReadFile(must(filepath.Glob(filepath.Join(server.Path, "objects", "pack", "*.pack")))[0]))
	for b.Loop() {
		s := NewStore()
		check(s.db.AddPack(pack))
		equal(b, len(contents(must(s.Tree(tip)))), 3002)
	}
}

func BenchmarkWalk10000Commits(b *testing.B) {
	d := newRepo(b, "--bare")
	tip := history(d, 30, 10_000)
	for b.Loop() {
		r := NewRemote(nil, must(Open(d.Path)).Store())
		check(r.WalkWhole(b.Context(), tip, func(c Commit) (bool, error) {
			return true, errOf(must(r.Tree(c.Hash)).ReadFile("plan"))
		}))
	}
}

func BenchmarkPushToMemory(b *testing.B) {
	r, tip := NewRemote(NewMemory("main"), NewStore()), ""
	for i := 0; b.Loop(); i++ {
		next := write(r.Store, tip, "state/count", fmt.Sprint(i))
		check(r.Push(b.Context(), "main", tip, next))
		tip = next
	}
}
