package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// Export writes dir as a clean clone on the default branch, and beside it
// dir.git as its origin, with every branch. Both must be absent or empty.
func Export(dir string, from *git.Memory) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	origin := dir + ".git"
	for _, name := range []string{dir, origin} {
		if entries, err := os.ReadDir(name); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is in the way\nhint: name a directory that is new or empty", name)
		}
	}
	refs, err := from.Refs(context.Background())
	if err != nil {
		return err
	}
	tip := refs.Branches[refs.Default]
	tree, err := from.Store().Tree(tip)
	if err != nil {
		return fmt.Errorf("export %s: %w", refs.Default, err)
	}
	branch := plumbing.NewBranchReferenceName(refs.Default)
	head := plumbing.NewSymbolicReference(plumbing.HEAD, branch)
	inOrigin := []*plumbing.Reference{head}
	inClone := []*plumbing.Reference{
		head, plumbing.NewHashReference(branch, plumbing.NewHash(tip)),
		plumbing.NewSymbolicReference(plumbing.NewRemoteHEADReferenceName("origin"), plumbing.NewRemoteReferenceName("origin", refs.Default)),
	}
	var tips []plumbing.Hash
	for name, hash := range refs.Branches {
		id := plumbing.NewHash(hash)
		tips = append(tips, id)
		inOrigin = append(inOrigin, plumbing.NewHashReference(plumbing.NewBranchReferenceName(name), id))
		inClone = append(inClone, plumbing.NewHashReference(plumbing.NewRemoteReferenceName("origin", name), id))
	}
	pack, err := packAll(from.Store().Objects(), tips)
	if err != nil {
		return err
	}
	bare, clone := config.NewConfig(), config.NewConfig()
	bare.Core.IsBare = true
	clone.Remotes["origin"] = &config.RemoteConfig{Name: "origin", URLs: []string{origin}}
	clone.Branches[refs.Default] = &config.Branch{Name: refs.Default, Remote: "origin", Merge: branch}
	if _, err := create(origin, bare, pack, inOrigin); err != nil {
		return err
	}
	storage, err := create(filepath.Join(dir, ".git"), clone, pack, inClone)
	if err != nil {
		return err
	}
	idx, err := checkOut(dir, tree)
	if err != nil {
		return err
	}
	return storage.SetIndex(idx)
}

func packAll(db *objects.DB, tips []plumbing.Hash) ([]byte, error) {
	selection := objects.Selection{DB: db, Level: objects.Blobs}
	commits, err := db.Ancestry(tips, 0, nil)
	if err == nil {
		err = selection.History(commits, func(plumbing.Hash) bool { return false }, plumbing.ZeroHash)
	}
	if err != nil {
		return nil, err
	}
	var pack bytes.Buffer
	err = db.WritePack(&pack, selection.Hashes)
	return pack.Bytes(), err
}

func create(gitDir string, settings *config.Config, pack []byte, refs []*plumbing.Reference) (*filesystem.Storage, error) {
	s := filesystem.NewStorage(osfs.New(gitDir), cache.NewObjectLRUDefault())
	err := errors.Join(s.Init(), s.SetConfig(settings), packfile.UpdateObjectStorage(s, bytes.NewReader(pack)))
	for _, ref := range refs {
		err = errors.Join(err, s.SetReference(ref))
	}
	return s, err
}

// checkOut writes a tree's files, which must all be regular, and returns their index.
func checkOut(dir string, tree *git.Tree) (*index.Index, error) {
	if err := os.CopyFS(dir, tree); err != nil {
		return nil, err
	}
	idx := &index.Index{Version: 2}
	return idx, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case name == ".git":
			return fs.SkipDir
		case err != nil || e.IsDir():
			return err
		}
		written, errInfo := e.Info()
		stored, errStat := tree.Stat(name)
		hash, errHash := tree.Hash(name)
		if err := errors.Join(errInfo, errStat, errHash); err != nil {
			return err
		}
		entry := idx.Add(name)
		entry.Hash, entry.Size, entry.ModifiedAt = plumbing.NewHash(hash), uint32(written.Size()), written.ModTime()
		entry.Mode, err = filemode.NewFromOSFileMode(stored.Mode())
		return err
	})
}
