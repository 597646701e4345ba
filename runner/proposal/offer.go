package proposal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/code"
)

const (
	keptDeclined = 20
	listedFiles  = 50
	setting      = `"Allow GitHub Actions to create and approve pull requests" (Settings > Actions > General)`
)

// A Desk keeps pull requests in step with proposals.
type Desk struct {
	Git    *git.Remote
	Forge  forge.Pulls
	Ledger *receipts.Ledger
	// Branches is where they were when the ledger was read, and Base the default one.
	Branches map[string]string
	Base     string
	Code     *code.Set
}

func (d Desk) seen(branch string) string { return d.Branches[d.Base] + " " + d.Branches[branch] }

// Moved reports whether a branch has moved that p's open pull request depends on.
func (d Desk) Moved(p *receipts.Proposal) bool {
	return p.State == receipts.PullOpen && p.Seen != d.seen(p.Branch)
}

// Sync learns what became of job's pull request, offers its change if that is
// owed, and returns the proposal as it then stands. Where the change could not
// be offered, Waits says why.
func (d Desk) Sync(ctx context.Context, job string, p receipts.Proposal) (receipts.Proposal, error) {
	p.Waits = ""
	err := d.sync(ctx, job, &p)
	if !p.Owed() {
		p.Files, p.Executable, p.Deleted = nil, nil, nil
		return p, err
	}
	switch {
	case errors.Is(err, git.ErrRejected): // Most likely an overlapping run got there first.
		return p, err
	case errors.Is(err, ErrNotOpened) && errors.Is(err, forge.ErrForbidden):
		p.Waits = fmt.Sprintf("the forge does not let CI open pull requests: turn on %s and give the workflow pull-requests: write, or open one from branch %s", setting, p.Branch)
	case err != nil:
		p.Waits = text.Clip(text.Line(err.Error()), 500)
	}
	return p, nil
}

func (d Desk) sync(ctx context.Context, job string, p *receipts.Proposal) error {
	for {
		p.Branch = fmt.Sprintf("sluice/proposal/%s/%d", job, p.Round+1)
		h, pull, err := d.look(ctx, p)
		if err != nil || !p.Owed() {
			return err
		}
		// A job that ran before the merge could not know of it.
		if p.Offered == p.ID && (pull.Open || pull.Merged && p.At.Before(pull.MergedAt)) {
			p.Files, p.Deleted = nil, nil
			return nil
		}
		if pull.Open {
			return d.offer(ctx, job, p, h, pull)
		}
		if done, err := holds(d.Git, d.Branches[d.Base], p.Change); err != nil {
			return err
		} else if done {
			p.Files, p.Deleted = nil, nil
			return nil
		}
		if pull.Number == 0 {
			return d.offer(ctx, job, p, h, pull)
		}
		p.Offer = receipts.Offer{Round: p.Round + 1}
	}
}

// look reads the branch and its pull request into p. It trusts those over the
// ledger, which a crash may have left behind.
func (d Desk) look(ctx context.Context, p *receipts.Proposal) (h head, pull forge.Pull, err error) {
	if commit := d.Branches[p.Branch]; p.Owed() || commit != p.Commit {
		if h, err = readHead(ctx, d.Git, commit); err != nil {
			return h, pull, fmt.Errorf("reading branch %s: %w", p.Branch, err)
		}
	}
	if h.base != "" {
		p.Commit, p.Offered = h.commit, h.change
	}
	if p.Pull != 0 {
		pull, err = d.Forge.Pull(ctx, p.Pull)
	} else {
		pull, err = d.Forge.BranchPull(ctx, p.Branch, d.Base)
	}
	if err != nil {
		return h, pull, fmt.Errorf("reading the pull request of branch %s: %w", p.Branch, err)
	}
	if pull.Number == 0 {
		return h, pull, nil
	}
	if p.Offered == "" && p.ID != "" && strings.Contains(pull.Body, p.ID) {
		p.Offered = p.ID
	}
	p.Pull, p.URL, p.Seen = pull.Number, pull.URL, d.seen(p.Branch)
	declined := slices.DeleteFunc(slices.Clone(p.Declined), func(id string) bool { return id == p.Offered })
	switch {
	case pull.Open:
		p.State = receipts.PullOpen
	case pull.Merged:
		p.State = receipts.PullMerged
	case p.Offered != "":
		declined = append(declined, p.Offered)
		fallthrough
	default:
		p.State = receipts.PullClosed
	}
	p.Declined = declined[max(len(declined)-keptDeclined, 0):]
	return h, pull, nil
}

// offer puts the change on the branch, and opens or updates its pull request.
func (d Desk) offer(ctx context.Context, job string, p *receipts.Proposal, h head, pull forge.Pull) (err error) {
	r := Request{Branch: p.Branch, Base: d.Base, Old: h.commit, Head: h.commit, Title: title(job), Body: body(job, p.Change), Pull: pull}
	switch {
	case p.Offered == p.ID && h.commit != "":
	case h.foreign():
		return fmt.Errorf("branch %s has a person's commit, which Sluice never overwrites: merge or close its pull request, or delete the branch, and the newer proposal follows", p.Branch)
	case len(d.Code.Problems) > 0:
		return errors.New("a job is invalid, so not all sources are known that a proposal must leave alone: run `sluice check`")
	default:
		if r.Head, err = d.commit(ctx, job, h, p.Change); err != nil {
			return err
		}
	}
	pull, opened, err := r.Send(ctx, d.Git, d.Forge)
	if err == nil || errors.Is(err, ErrNotOpened) {
		d.Branches[p.Branch] = r.Head
		if r.Head != r.Old {
			p.Commit, p.Offered = r.Head, p.ID
		}
	}
	if err != nil {
		return err
	}
	p.Pull, p.URL, p.State, p.Seen = pull.Number, pull.URL, receipts.PullOpen, d.seen(p.Branch)
	p.Files, p.Deleted = nil, nil
	if opened {
		return nil
	}
	// A person may have improved the title.
	return d.Forge.EditPull(ctx, pull.Number, cmp.Or(pull.Title, r.Title), r.Body)
}

func (d Desk) commit(ctx context.Context, job string, h head, c receipts.Change) (string, error) {
	// The sources may have changed while it waited.
	if err := Forbid(d.Code, paths(c)); err != nil {
		return "", err
	}
	files := map[string]git.Change{}
	for name, stored := range c.Files {
		data, err := d.Ledger.Read(ctx, stored)
		if err != nil {
			return "", err
		}
		files[name] = git.Change{Data: data, Executable: slices.Contains(c.Executable, name)}
	}
	for _, name := range c.Deleted {
		files[name] = git.Change{Delete: true}
	}
	return write(ctx, d.Git, job, h, c, files)
}

func title(job string) string { return "Proposal from " + job }

func body(job string, c receipts.Change) string {
	var b strings.Builder
	fmt.Fprintf(&b, "The job %s proposes this change. Sluice cannot merge it.\n\n", text.Code(job))
	if c.Summary != "" {
		b.WriteString(text.Block("", c.Summary) + "\n")
	}
	all := paths(c)
	for i, name := range all[:min(len(all), listedFiles)] {
		b.WriteString("- " + text.Code(name))
		if i >= len(c.Files) {
			b.WriteString(" (deleted)")
		}
		b.WriteString("\n")
	}
	if more := len(all) - listedFiles; more > 0 {
		fmt.Fprintf(&b, "- and %d more\n", more)
	}
	fmt.Fprintf(&b, "\nClose this, and the same change is not proposed again. Commit to its branch, and the job's newer changes wait.\n\n<!-- sluice-proposal %s -->\n", c.ID)
	return b.String()
}
