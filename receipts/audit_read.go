package receipts

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/keys"
)

// Commits are read ahead in batches of at most maxBatch, and of about batchJobs
// jobs in all, so that memory is bounded however large one commit is.
const (
	maxBatch   = 64
	batchJobs  = 4096
	maxReaders = 8
)

// An entry is all that can be learnt of a commit apart from the others.
type entry struct {
	commit git.Commit
	tree   *git.Tree
	// signer is the fingerprint of its key.
	signer  string
	head    Head
	receipt Receipt
	// books and parts are nil where the parent has the same file.
	books *Books
	parts [buckets]map[string]*Job
	err   error
}

// A reader checks signatures and decodes files on every core.
type reader struct {
	store *git.Store
	trust Trust
	keys  sync.Map // runnerKey by its line in the policy
}

type runnerKey struct {
	keys.Public
	fingerprint string
}

// stateFiles holds the blobs of the buckets, and last that of the books.
type stateFiles [buckets + 1]string

// entries yields the chain's entries in order. It ends early only with ctx.
func (r *reader) entries(ctx context.Context, chain []string) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var readers sync.WaitGroup
		defer readers.Wait()
		defer cancel()
		size, ahead := r.batchSize(chain[len(chain)-1]), make(chan chan []*entry, min(runtime.GOMAXPROCS(0), maxReaders))
		readers.Go(func() {
			defer close(ahead)
			for from := 0; from < len(chain); from += size {
				batch := make(chan []*entry, 1)
				select {
				case ahead <- batch:
					readers.Go(func() { batch <- r.batch(chain, from, min(from+size, len(chain))) })
				case <-ctx.Done():
					return
				}
			}
		})
		for batch := range ahead {
			for _, e := range <-batch {
				if !yield(e) {
					return
				}
			}
		}
	}
}

func (r *reader) batchSize(tip string) int {
	if tree, err := r.store.Tree(tip); err == nil {
		if s, err := readState(tree, tip); err == nil {
			return max(min(batchJobs/(len(s.Jobs)+1), maxBatch), 1)
		}
	}
	return 1 // The audit will say what is wrong with it.
}

func (r *reader) batch(chain []string, from, to int) []*entry {
	var files stateFiles
	if from > 0 {
		// Whatever is wrong with the parent is found in its own batch.
		if tree, err := r.store.Tree(chain[from-1]); err == nil {
			files = blobsOf(tree)
		}
	}
	entries := make([]*entry, 0, to-from)
	for _, hash := range chain[from:to] {
		e := &entry{}
		e.err = r.read(e, hash, &files)
		e.commit.Hash, entries = hash, append(entries, e)
	}
	return entries
}

var statePaths = sync.OnceValue(func() (paths stateFiles) {
	for i := range buckets {
		paths[i] = bucketPath(i)
	}
	paths[buckets] = booksPath
	return paths
})

func blobsOf(tree *git.Tree) (blobs stateFiles) {
	for i, path := range statePaths() {
		blobs[i], _ = tree.Hash(path) // Reading it says why there is none.
	}
	return blobs
}

// read fills e. files are the parent's, and become the commit's own.
func (r *reader) read(e *entry, hash string, files *stateFiles) (err error) {
	if e.commit, err = r.store.Commit(hash); err != nil {
		return unreadable("it", err)
	}
	if e.commit.Signature == nil {
		return Bad("it is not signed")
	}
	if e.tree, err = r.store.Tree(hash); err != nil {
		return unreadable("it", err)
	}
	if err := r.readHead(e); err != nil {
		return err
	}
	var s statement
	if err := readFile(e.tree, e.head.Receipts[len(e.head.Receipts)-1].Path, &s); err != nil {
		return err
	}
	if e.receipt = s.Predicate; s.Type != statementType || s.PredicateType != predicateType {
		return Bad("its receipt is not a statement of Sluice's")
	}
	before := *files
	*files = blobsOf(e.tree)
	for i, blob := range files {
		switch {
		case blob != "" && blob == before[i]:
		case i == buckets:
			e.books = &Books{}
			err = readFile(e.tree, booksPath, e.books)
		default:
			e.parts[i], err = readBucket(e.tree, i)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readHead believes nothing in the head until a key of the policy that it names has vouched for it.
func (r *reader) readHead(e *entry) error {
	if err := readFile(e.tree, headPath, &e.head); err != nil {
		return err
	}
	listed, err := r.trust.At(e.head.Source)
	if err != nil {
		return err
	}
	for _, k := range listed {
		key := r.key(k.Key)
		if key.Verify(keys.CommitNamespace, e.commit.Payload, e.commit.Signature) != nil {
			continue
		}
		if k.LastCommit != "" {
			return Bad("the policy had already retired the key that signed it, %s", key.fingerprint)
		}
		e.signer = key.fingerprint
		return e.head.complete(e.commit.Hash)
	}
	return Bad("it is not signed by a runner key of the policy at that time: it was edited, or another key signed it")
}

func (r *reader) key(line string) runnerKey {
	if key, ok := r.keys.Load(line); ok {
		return key.(runnerKey)
	}
	public, _ := keys.Parse(line) // The zero key verifies nothing.
	key := runnerKey{public, public.Fingerprint()}
	r.keys.Store(line, key)
	return key
}

// complete checks the format, and gives the first commit the hash that it cannot hold.
func (h *Head) complete(commit string) error {
	switch {
	case h.Format > Format:
		return &Fault{Cause: fmt.Sprintf("the ledger's commit %s has format %d, and this Sluice reads %d", commit, h.Format, Format), Next: "upgrade Sluice"}
	case h.Format < 1 || len(h.Receipts) == 0:
		return Bad("%s is incomplete", headPath)
	case h.Sequence == 1:
		h.First = commit
	}
	return nil
}

func readBucket(tree *git.Tree, i int) (map[string]*Job, error) {
	var part map[string]*Job
	if err := readFile(tree, bucketPath(i), &part); err != nil {
		return nil, err
	}
	for name, j := range part {
		// A run would let a second copy in another file stand in for the first.
		if j == nil || bucketOf(name) != i {
			return nil, Bad("job %q does not belong in %s", name, bucketPath(i))
		}
	}
	if part == nil {
		part = map[string]*Job{}
	}
	return part, nil
}

func readFile[T any](tree *git.Tree, name string, into *T) error {
	data, err := tree.ReadFile(name)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	return unreadable(name, err)
}

// unreadable is a finding, unless the clone merely lacks the object.
func unreadable(what string, err error) error {
	if err == nil || errors.Is(err, git.ErrMissing) {
		return err
	}
	return Bad("%s cannot be read: %v", what, err)
}
