package receipts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
)

// Skew is how far the clocks of two runs may differ: each is held to within two
// minutes of the forge's.
const Skew = 5 * time.Minute

// A BadCommit is the first commit of a ledger that fails its audit.
type BadCommit struct {
	Commit, Cause string
}

func (b *BadCommit) Error() string { return b.Unwrap().Error() }

// Unwrap returns the Fault that it amounts to.
func (b *BadCommit) Unwrap() error {
	return &Fault{Cause: fmt.Sprintf("the ledger fails verification at commit %s: %s", b.Commit, b.Cause),
		Next: "run `git fetch` and verify again, in case this clone is out of date. If it still fails, " +
			"`git show " + policy.Short(b.Commit) + "` shows the commit, and docs/audit.md says what to do"}
}

// Bad is a finding about the commit under audit, which Audit then names.
func Bad(format string, args ...any) error {
	return &BadCommit{Cause: text.Clip(fmt.Sprintf(format, args...), 1000)}
}

// blame names commit in a finding. Any other error means that the audit could not tell.
func blame(commit string, err error) error {
	if bad, ok := errors.AsType[*BadCommit](err); ok {
		return &BadCommit{Commit: commit, Cause: bad.Cause}
	}
	return err
}

// Trust says which runner keys the default branch lists. Nothing in the ledger can add one.
type Trust struct {
	Today []cue.RunnerKey
	// At returns those listed at a commit of that branch. It is called concurrently.
	At func(source string) ([]cue.RunnerKey, error)
}

// A Link is a commit that is properly signed and in its place. It is valid only
// while it is being visited.
type Link struct {
	Commit  string
	Time    time.Time
	Receipt Receipt
	State   *State
	// Earlier is the parent's state, with only those of its jobs that may have
	// changed. A job that is new is there too, and empty.
	Earlier *State

	tree *git.Tree
}

// Record returns the decision that the commit keeps under that identity.
func (l *Link) Record(id string) (r Record, err error) {
	err = readFile(l.tree, recordPath(id), &r)
	return r, err
}

// sourceTrailer ends a commit's message with the default branch's commit that its run had read.
const sourceTrailer = "\nSource: "

// Chain lists the commits of the ledger that ends at tip, and the sources that
// their messages name, both oldest first. Nothing is verified yet.
func Chain(ctx context.Context, store *git.Store, tip string) (chain, sources []string, err error) {
	for hash := tip; ctx.Err() == nil; {
		c, err := store.Commit(hash)
		if err != nil {
			return nil, nil, blame(hash, unreadable("it", err))
		}
		_, source, _ := strings.Cut(strings.TrimSpace(c.Message), sourceTrailer)
		if len(source) == len(hash) && (len(sources) == 0 || sources[len(sources)-1] != source) {
			sources = append(sources, strings.Clone(source))
		}
		if chain = append(chain, hash); len(c.Parents) == 0 {
			slices.Reverse(chain)
			slices.Reverse(sources)
			return chain, sources, nil
		}
		hash = c.Parents[0]
	}
	return nil, nil, ctx.Err()
}

// Audit checks each commit of a Chain and then visits it, oldest first. The
// first finding, its own or visit's, is returned as a *BadCommit.
func Audit(ctx context.Context, store *git.Store, chain []string, trust Trust, visit func(*Link) error) error {
	a := auditor{chain: chain, state: newState(), lastAllowed: lastAllowed(chain, trust.Today)}
	for e := range (&reader{store: store, trust: trust}).entries(ctx, chain) {
		err := e.err
		if err == nil {
			err = a.place(e)
		}
		if err == nil {
			err = visit(a.advance(e))
		}
		if err != nil {
			return blame(e.commit.Hash, err)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if a.unvouched != "" {
		return blame(a.unvouched, Bad("today's policy does not list the key that signed it, and no listed key has signed a later commit"))
	}
	return nil
}

// lastAllowed maps each of today's keys to the last sequence number that it may have signed.
func lastAllowed(chain []string, today []cue.RunnerKey) map[string]int64 {
	last := map[string]int64{}
	for _, k := range today {
		key, err := keys.Parse(k.Key)
		if err != nil {
			continue
		}
		n := int64(len(chain))
		if k.LastCommit != "" {
			n = int64(slices.Index(chain, k.LastCommit) + 1) // 0 if it was retired on another history
		}
		if earlier, twice := last[key.Fingerprint()]; !twice || n < earlier {
			last[key.Fingerprint()] = n
		}
	}
	return last
}

// An auditor holds what the commits so far require of the next.
type auditor struct {
	chain       []string
	lastAllowed map[string]int64
	state       *State
	parts       [buckets]map[string]*Job
	latest      time.Time
	// unvouched is the first commit since the last that one of today's keys signed.
	unvouched string
}

// place checks that e continues the commits before it.
func (a *auditor) place(e *entry) error {
	head, was := e.head, a.state.Head
	last, listed := a.lastAllowed[e.signer]
	switch {
	case len(e.commit.Parents) > 1:
		return Bad("it is a merge, and a run writes none")
	case head.Sequence != was.Sequence+1:
		return Bad("it has sequence number %d where %d belongs: commits were dropped, added or reordered", head.Sequence, was.Sequence+1)
	case head.First != a.chain[0]:
		return Bad("it belongs to the ledger that began with %s, and this one began with %s", policy.Short(head.First), policy.Short(a.chain[0]))
	case listed && head.Sequence > last:
		return Bad("the policy has retired the key that signed it, %s, and it is not at or before that key's lastCommit", e.signer)
	case was.Sequence > 0 && head.Repository != was.Repository:
		return Bad("it belongs to the repository with id %d, and the commits before it to %d", head.Repository, was.Repository)
	case e.receipt.Source != head.Source || e.receipt.Repository.ID != 0 && e.receipt.Repository.ID != head.Repository:
		return Bad("its receipt and its state name different repositories or commits")
	case e.commit.Time.Before(a.latest.Add(-Skew)):
		return Bad("it is dated %s, after a commit of %s", policy.Stamp(e.commit.Time), policy.Stamp(a.latest))
	}
	if listed {
		a.unvouched = ""
	} else if a.unvouched == "" {
		a.unvouched = e.commit.Hash
	}
	if e.commit.Time.After(a.latest) {
		a.latest = e.commit.Time
	}
	return nil
}

// advance applies the files that e changed to the running state.
func (a *auditor) advance(e *entry) *Link {
	s := a.state
	earlier := &State{Head: s.Head, Books: s.Books, Jobs: map[string]*Job{}}
	if s.Head = e.head; e.books != nil {
		s.Books = *e.books
	}
	for i, part := range e.parts {
		if part == nil {
			continue
		}
		for name, j := range a.parts[i] {
			earlier.Jobs[name] = j
			delete(s.Jobs, name)
		}
		for name, j := range part {
			if s.Jobs[name] = j; earlier.Jobs[name] == nil {
				earlier.Jobs[name] = &Job{}
			}
		}
		a.parts[i] = part
	}
	return &Link{Commit: e.commit.Hash, Time: e.commit.Time, Receipt: e.receipt, State: s, Earlier: earlier, tree: e.tree}
}
