package audit_test

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/sim"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/audit"
	"github.com/sluice-ci/sluice/runner/sandbox"
)

func (r *repo) main() string { return r.Git.Branch(sim.Main) }

// join moves the default branch to a merge that holds side's files, and files on top.
func (r *repo) join(first, side string, files sim.Files) string {
	r.Forge.Force(sim.Main, r.child(first, side, files))
	return r.main()
}

// detours checks that the audit passes, and lists just those merges.
func (r *repo) detours(want ...string) {
	r.t.Helper()
	if got := r.passes().Detours; !slices.Equal(got, want) {
		r.t.Fatalf("want detours %q, got %q", want, got)
	}
}

func listing(entries ...string) sim.Files {
	return sim.Files{"policy/people.cue": sim.People(entries...)}
}

func notes(text string) sim.Files { return sim.Files{"notes.md": text} }

// wrote is an entry for write, as the default branch holds it now.
func (r *repo) wrote() func(*receipts.Tx) {
	e := entry{Name: "write", Digest: r.Open().Code.Digest("write"), Status: receipts.Completed, Attempts: 1}
	return func(tx *receipts.Tx) { tx.Enter(e) }
}

func TestDetoursThatPass(t *testing.T) {
	changed := sim.Files{"policy/more.cue": "package policy"}
	for name, history := range map[string]func(*repo) []string{
		"under a policy that reached the first parents with the merge": func(r *repo) []string {
			local := r.child(r.main(), "", notes("local"))
			r.Push(changed)
			r.granted("send", 0)
			return []string{r.join(local, r.main(), notes("local"))}
		},
		"under a policy that the first parents had in between": func(r *repo) []string {
			local := r.child(r.main(), "", changed)
			r.Push(changed)
			r.granted("send", 0)
			return []string{r.join(local, r.main(), sim.Files{"policy/more.cue": "package policy\n// merged"})}
		},
		"that only a job's digest shows, since another run wrote first": func(r *repo) []string {
			edit := sim.Files{"jobs/more/local.sh": "local"}
			local := r.child(r.main(), "", edit)
			r.Push(sim.Files{"jobs/more/remote.sh": "remote"})
			r.Scripts["write"] = func(ctx context.Context, s *sim.Start) sandbox.Result {
				r.join(local, r.main(), edit)
				r.Run("study")
				return sim.Leave(sim.Files{"mail.txt": "hello"})(ctx, s)
			}
			r.ran("write", receipts.Completed)
			return []string{r.main()}
		},
		"none for a pull request that no run rests on": func(r *repo) []string {
			r.join(r.main(), r.child(r.main(), "", changed), nil)
			r.granted("send", 0)
			return nil
		},
		// Git cannot tell this from a grant that was added and dropped inside one pull request.
		"with a grant that the first parents never held": func(r *repo) []string {
			local := r.child(r.main(), "", notes("local"))
			grant := policy.Path(r.granted("send", 0).Authority.Grant)
			return []string{r.join(local, r.Push(sim.Files{grant: "", grant + policy.SignatureSuffix: ""}), notes("local"))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepo(t)
			r.detours(history(r)...)
		})
	}
}

func TestDetoursThatFail(t *testing.T) {
	// stray has key 1 sign a commit that rests inside a merged pull request, which lists that key for a while.
	stray := func(r *repo) string {
		side := r.child(r.main(), "", listing(inUse(0), inUse(1)))
		r.join(r.main(), r.child(side, "", listing(inUse(0))), nil)
		defer r.forge(nothing)
		return r.forge(nothing, signedBy(1), at(side))
	}
	// strayCode merges a pull request in which other code and another policy came and went.
	strayCode := func(r *repo) (wrote func(*receipts.Tx), side string) {
		fork := r.main()
		r.Push(sim.Files{"policy/more.cue": "package policy", "jobs/more/extra.sh": "other"})
		wrote, side = r.wrote(), r.Push(sim.Files{"policy/more.cue": "", "jobs/more/extra.sh": ""})
		r.join(fork, side, nil)
		return wrote, side
	}
	catches(t, []forgery{
		{"a policy from before the fork", "cannot be shown", func(r *repo) string {
			r.listKeys(inUse(0), inUse(1))
			r.listKeys(inUse(0))
			return stray(r)
		}},
		{"a policy from after the merge", "cannot be shown", func(r *repo) string {
			defer r.listKeys(inUse(0), inUse(1))
			return stray(r)
		}},
		{"code from under a policy of its own", "never had on the default branch", func(r *repo) string {
			wrote, side := strayCode(r)
			return r.forge(wrote, at(side))
		}},
		{"code from under a policy from before the fork", "never had on the default branch", func(r *repo) string {
			r.Push(sim.Files{"policy/more.cue": "package policy"})
			r.Push(sim.Files{"policy/more.cue": ""})
			wrote, _ := strayCode(r)
			return r.forge(wrote)
		}},
		{"code from under a policy from after the merge", "never had on the default branch", func(r *repo) string {
			wrote, _ := strayCode(r)
			r.Push(sim.Files{"policy/more.cue": "package policy"})
			return r.forge(wrote)
		}},
		{"code from under a policy that only a detour had", "never had on the default branch", func(r *repo) string {
			fork := r.main()
			r.Push(sim.Files{"policy/more.cue": "package policy"})
			side := r.Push(sim.Files{"policy/more.cue": ""})
			r.Forge.Force(sim.Main, fork)
			wrote, other := strayCode(r)
			r.join(r.join(fork, side, nil), other, nil)
			r.forge(nothing, at(side))
			return r.forge(wrote)
		}},
		{"code that was merged only later", "never had on the default branch", func(r *repo) string {
			fork := r.main()
			r.Push(sim.Files{"jobs/more/extra.sh": "other"})
			wrote := r.wrote()
			r.join(fork, r.main(), nil)
			return r.forge(wrote, at(fork))
		}},
		{"a way round the commit that deleted a grant", "removed from the default branch", func(r *repo) string {
			e := r.granted("send", 0)
			side := r.child(r.main(), "", notes("side"))
			path := policy.Path(e.Authority.Grant)
			data, err := fs.ReadFile(r.Open().Tree, path)
			check(r.t, err)
			r.Push(sim.Files{path: ""})
			r.join(r.Push(sim.Files{path: string(data)}), side, nil)
			r.forge(nothing, at(side))
			return r.forge(r.again(e, nil))
		}},
		{"a message that names an unmerged commit, for its policy to pass as today's", "today's policy does not list", func(r *repo) string {
			first, old := r.tip(), r.main()
			side := r.child(old, "", notes("unmerged"))
			r.listKeys(inUse(1))
			r.forge(nothing, at(side))
			for _, path := range []string{"state/head.json", "receipts/2027/01/04/rogue-1.json"} {
				r.rewrite(path, `"source": "`+side, `"source": "`+old)
			}
			return first
		}},
	})
}

func TestTheLineMustBeReadInFull(t *testing.T) {
	r := newRepo(t)
	request := audit.Request{Store: r.Git.Store(), Branch: strings.Repeat("a", 40), Ledger: r.tip()}
	if _, err := audit.Verify(t.Context(), request); !errors.Is(err, git.ErrMissing) || !strings.Contains(err.Error(), "reading the default branch") {
		t.Fatal(err)
	}
}
