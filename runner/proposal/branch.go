package proposal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/receipts"
)

// These commits are not signed: the runner's signature on files that a job chose
// could pass for a ledger. So the committer tells them from a person's, who
// replaces it also by amending or rebasing.
const (
	author = "Sluice"
	email  = "runner@sluice.invalid"
)

// A head is a proposal branch's last commit. Where the runner wrote it, it says
// which change it holds and on which base, so a crash after a push loses nothing.
type head struct {
	commit       string
	change, base string
}

func (h head) foreign() bool { return h.commit != "" && h.base == "" }

func readHead(ctx context.Context, remote *git.Remote, commit string) (head, error) {
	h := head{commit: commit}
	if commit == "" {
		return h, nil
	}
	if err := remote.Need(ctx, commit); err != nil {
		return h, err
	}
	c, err := remote.Commit(commit)
	header, _, _ := bytes.Cut(c.Payload, []byte("\n\n"))
	if _, trailers, ok := strings.Cut(c.Message, "\n\n"); ok && bytes.Contains(header, []byte("\ncommitter "+author+" <"+email+"> ")) {
		_, _ = fmt.Sscanf(trailers, "Proposal: %s\nBase: %s", &h.change, &h.base) // Without them it is foreign.
	}
	return h, err
}

// write returns a commit that continues h, and whose pull request shows files and nothing else.
func write(ctx context.Context, remote *git.Remote, job string, h head, c receipts.Change, files map[string]git.Change) (string, error) {
	commit := func(subject string, to head, n git.NewCommit) (head, error) {
		n.Message = fmt.Sprintf("%s\n\nProposal: %s\nBase: %s\n", subject, to.change, to.base)
		n.Author, n.Email, n.Time = author, email, c.At
		var err error
		to.commit, err = remote.Write(n)
		return to, err
	}
	if h.commit == "" {
		h = head{commit: c.Base, base: c.Base}
	}
	if err := remote.Need(ctx, h.base, c.Base); err != nil {
		return "", err
	}
	earlier, err1 := remote.Diff(h.base, h.commit)
	moved, err2 := remote.Diff(h.base, c.Base)
	if err := errors.Join(err1, err2); err != nil {
		return "", err
	}
	// The branch catches up only where it would otherwise conflict. The merge adds
	// nothing of its own, since merging by rebase drops it.
	if slices.ContainsFunc(moved, func(name string) bool {
		_, now := files[name]
		_, before := slices.BinarySearch(earlier, name)
		return now || before
	}) {
		kept, err := copyFrom(remote, h.commit, earlier)
		if err == nil {
			h, err = commit("Merge the default branch", head{change: h.change, base: c.Base}, git.NewCommit{Parent: h.commit, Merge: c.Base, Changes: kept})
		}
		if err != nil {
			return "", err
		}
	}
	changes, err := copyFrom(remote, h.base, earlier)
	if err != nil {
		return "", err
	}
	maps.Copy(changes, files)
	h, err = commit(title(job), head{change: c.ID, base: h.base}, git.NewCommit{Parent: h.commit, Changes: changes})
	return h.commit, err
}

// copyFrom returns the changes that make paths what they are at commit.
func copyFrom(remote *git.Remote, commit string, paths []string) (map[string]git.Change, error) {
	tree, err := remote.Tree(commit)
	if err != nil {
		return nil, err
	}
	changes := map[string]git.Change{}
	for _, name := range paths {
		if changes[name], err = at(tree, name); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

func at(tree *git.Tree, name string) (git.Change, error) {
	info, err := tree.Stat(name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
		return git.Change{Delete: true}, nil
	} else if err != nil {
		return git.Change{}, err
	}
	blob, err := tree.Hash(name)
	return git.Change{Blob: blob, Executable: info.Mode()&0o100 != 0}, err
}

// holds reports whether commit has all of c already.
func holds(remote *git.Remote, commit string, c receipts.Change) (bool, error) {
	found, err := copyFrom(remote, commit, paths(c))
	for name, f := range found {
		if f.Blob != c.Files[name].Blob || f.Executable != slices.Contains(c.Executable, name) {
			return false, nil
		}
	}
	return err == nil, err
}

func paths(c receipts.Change) []string {
	return append(slices.Sorted(maps.Keys(c.Files)), c.Deleted...)
}
