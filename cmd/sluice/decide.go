package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/policy/sign"
	"github.com/sluice-ci/sluice/runner"
)

// maxBody keeps a pull request's text under every forge's limit.
const maxBody = 60_000

// signing is the one path by which a person's decision is shown, signed and
// offered for merging.
type signing struct {
	keyFile, reason string
	yes             bool
	// branch, if set, carries the decision in place of a branch of its own.
	branch string
	key    *sign.Key
}

func (s *signing) flags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.keyFile, "key", "", "sign with the SSH or cosign key in `FILE`, not one from ssh-agent or ~/.ssh")
	cmd.Flags().StringVar(&s.reason, "reason", "", "say why, for reviewers and the audit")
	cmd.Flags().BoolVarP(&s.yes, "yes", "y", false, "do not ask before signing")
}

// find returns the person's key, which must be an approver's.
func (s *signing) find(env *env, world *runner.World) (key *sign.Key, err error) {
	if s.key == nil {
		s.key, err = sign.Find(sign.Options{File: s.keyFile, Getenv: env.getenv, Passphrase: env.passphrase,
			Accept: func(k keys.Public) bool { return policy.PanelOf(world.Policy).Holder(k) != "" }})
	}
	return s.key, err
}

// unseal looks for the key only if something private is read.
func (s *signing) unseal(env *env, world *runner.World) runner.Unseal {
	return func(sealed []byte) ([]byte, error) {
		key, err := s.find(env, world)
		if err != nil {
			return nil, fmt.Errorf("it is private: %w", err)
		}
		return key.Unseal(sealed)
	}
}

// submit shows the requests, signs them once the person agrees, and opens one
// pull request. It touches neither the work tree nor any local branch.
func (s *signing) submit(ctx context.Context, env *env, world *runner.World, requests ...*runner.Request) error {
	var doc render.Doc
	for _, r := range requests {
		doc.Sections = append(doc.Sections, world.Explain(&r.Decision)...)
	}
	env.printDoc(doc)
	for _, r := range requests {
		for _, shown := range r.Shown {
			fmt.Fprintf(env.stdout, "\n--- %s ---\n%s\n", text.Line(label(shown)), strings.TrimSuffix(text.Lines(readable(shown.Data)), "\n"))
		}
	}
	key, err := s.find(env, world)
	if err != nil {
		return err
	}
	signer := policy.PanelOf(world.Policy).Holder(key.Public())
	if !s.yes {
		if err := env.confirm(fmt.Sprintf("\nSign as %s and open a pull request?", signer)); err != nil {
			return err
		}
	}

	change := pullRequest{author: signer, title: requests[0].Title(), branch: s.branch, files: map[string]git.Change{}}
	if len(requests) > 1 {
		change.title = "Renew expiring grants"
	}
	// Two open pull requests that remove one file would conflict, as renames of it.
	if pending, err := world.Pending(ctx); err == nil && len(pending) == 0 && s.branch == "" {
		for _, path := range world.DeadFiles() {
			change.files[path] = git.Change{Delete: true}
		}
	}
	ids := make([]string, len(requests))
	for i, r := range requests {
		r.Decision.Signer, r.Decision.Reason = signer, s.reason
		id, err := signRequest(world, key, r, change.files)
		if err != nil {
			return err
		}
		ids[i], change.branch = id, cmp.Or(change.branch, runner.DecisionBranch(id))
		fmt.Fprintf(env.stdout, "\nSigned %s %s.\n", r.Decision.Kind, policy.Short(id))
	}
	change.body = pullBody(doc, s.reason, world.Policy.Quorum)
	for i, r := range requests {
		for _, shown := range r.Shown {
			change.body += shownBody(shown, readCommand(r, ids[i], change.branch, shown), maxBody-len(change.body))
		}
	}
	pull, err := change.open(ctx, world)
	if err != nil {
		return err
	}
	fmt.Fprintf(env.stdout, "It counts once pull request #%d is merged, with %s: %s\n", pull.Number, quorumWords(world.Policy.Quorum), text.Line(pull.URL))
	return nil
}

// signRequest adds a request's files to a commit, and returns its identity.
func signRequest(world *runner.World, key *sign.Key, r *runner.Request, files map[string]git.Change) (string, error) {
	data, err := r.Decision.Encode()
	if err != nil {
		return "", fmt.Errorf("the decision cannot be written: %w", err)
	}
	signature, err := key.Sign(data)
	if err != nil {
		return "", err
	}
	id := policy.Hash(data)
	files[policy.Path(id)] = git.Change{Data: data}
	files[policy.Path(id)+policy.SignatureSuffix] = git.Change{Data: signature}
	for _, draft := range r.Shown {
		if r.Decision.Kind != policy.Grant {
			break
		}
		if draft.Private {
			if draft.Data, err = runner.Seal(world.Policy, draft.Data); err != nil {
				return "", err
			}
		}
		files[policy.ContentPath(id, draft.Job, draft.Name, draft.Private)] = git.Change{Data: draft.Data}
	}
	return id, nil
}

func quorumWords(quorum int) string {
	if quorum <= 1 {
		return "an approver approving or merging it"
	}
	return fmt.Sprintf("%s besides the signer approving or merging it", text.Count(quorum-1, "approver"))
}

func label(shown runner.Shown) string {
	name := fmt.Sprintf("%s: %s", shown.Job, shown.Name)
	if shown.Edited {
		name += " (edited)"
	}
	return name
}

func readable(data []byte) string {
	if !utf8.Valid(data) {
		return fmt.Sprintf("(%d bytes that are not UTF-8 text)", len(data))
	}
	return string(data)
}

func pullBody(doc render.Doc, reason string, quorum int) string {
	body := fmt.Sprintf("This counts once it is merged, with %s. The files are what counts, not this text.\n\n", quorumWords(quorum))
	if reason != "" {
		body += fmt.Sprintf("Reason: %s\n\n", text.Prose(text.Clip(reason, 1000)))
	}
	coverage, _ := doc.Within(maxBody/2, "The decision's file lists every job.")
	return body + coverage
}

// shownBody puts a file into the pull request's text, or else the command that prints it.
func shownBody(shown runner.Shown, command string, room int) string {
	head := fmt.Sprintf("## %s\n\nSHA-256 `%s`\n\n", text.Code(label(shown)), policy.Hash(shown.Data))
	if shown.Private {
		return head + "Private. An approver reads it with:\n\n" + text.Block("sh", command) + "\n"
	}
	if block := text.Block("", string(shown.Data)); utf8.Valid(shown.Data) && len(head)+len(block) <= room {
		return head + block + "\n"
	}
	return head + "Too long to show, or not text. Read it with:\n\n" + text.Block("sh", command) + "\n"
}

// readCommand prints the very bytes that a decision is about. For a grant the
// ledger will not do: it has neither an edit nor a draft that a newer one replaced.
func readCommand(r *runner.Request, id, branch string, shown runner.Shown) string {
	if r.Decision.Kind != policy.Grant {
		return fmt.Sprintf("sluice log %s --output %s", shown.Job, shellWord(shown.Name))
	}
	command := fmt.Sprintf("git fetch -q origin %s && git show %s", shellWord(branch), shellWord("FETCH_HEAD:"+policy.ContentPath(id, shown.Job, shown.Name, shown.Private)))
	if shown.Private {
		command += runner.Decrypt
	}
	return command
}

func shellWord(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/:._-", r)
	}) {
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	return s
}
