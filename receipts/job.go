package receipts

import (
	"time"

	"github.com/sluice-ci/sluice/policy"
)

// Job is what the ledger remembers of one job.
type Job struct {
	Marks Marks `json:"marks,omitzero"`
	// Runs holds the workflow runs that named it, so that a re-run repeats nothing.
	Runs map[string]time.Time `json:"runs,omitempty"`

	// Result is its latest success. Pending awaits review.
	Result  *Result `json:"result,omitempty"`
	Pending *Result `json:"pending,omitempty"`
	// Last is how it last ended, and History its recent outcomes, oldest first.
	Last    *Ending  `json:"last,omitempty"`
	History []Status `json:"history,omitempty"`
	// Settled is when it last ended without failing.
	Settled  time.Time `json:"settled,omitzero"`
	Failures int       `json:"failures,omitzero"`

	Claim *Claim `json:"claim,omitempty"`
	Block *Block `json:"block,omitempty"`
	// Reply is a person's answer to its last question.
	Reply string `json:"reply,omitempty"`

	Uses    map[string]int  `json:"uses,omitempty"` // by grant
	Windows []policy.Window `json:"windows,omitempty"`
	// Lapsed names, by grant, the job that ran as other code than the grant shows.
	Lapsed map[string]string `json:"lapsed,omitempty"`
	// Streak counts verbatim sends in a row under the code that StreakOf fingerprints.
	Streak   int    `json:"streak,omitzero"`
	StreakOf string `json:"streak_of,omitempty"`
	// Drafts holds those recently claimed, and DeniedBytes those refused for good.
	Drafts      map[string]SentDraft `json:"drafts,omitempty"`
	DeniedBytes []string             `json:"denied_bytes,omitempty"`

	// Handoff is its open request, and Answered the last one that was answered.
	Handoff  *Handoff `json:"handoff,omitempty"`
	Answered string   `json:"answered,omitempty"`
	// AnswerFiles holds those on the default branch, by path.
	AnswerFiles map[string]AnswerFile `json:"answer_files,omitempty"`

	Proposal *Proposal `json:"proposal,omitempty"`
}

// An AnswerFile was taken as an answer, unless Refused says why not.
type AnswerFile struct {
	Blob    string `json:"blob"`
	Refused string `json:"refused,omitempty"`
}

// Marks records which slots a job has spent.
type Marks struct {
	// Cursor is the time up to which no slot of Schedule, a cron line and its zone, is owed.
	Schedule string    `json:"schedule,omitempty"`
	Cursor   time.Time `json:"cursor,omitzero"`
	// Consumed identifies the upstream results that it last ran on.
	Consumed string `json:"consumed,omitempty"`
	// Turn is the key of the last slot that it spent.
	Turn string `json:"turn,omitempty"`
}

// A Slot is one occasion for a job to run.
type Slot struct {
	// Key identifies it among the job's slots.
	Key string `json:"key"`
	// Time is the time that the run stands for; Cron says that a schedule set it.
	Time time.Time `json:"time"`
	Cron bool      `json:"cron,omitzero"`
	// Upstream identifies the results that it runs on.
	Upstream string `json:"upstream,omitempty"`
	// Run is the workflow run that named the job, if one did.
	Run string `json:"run,omitempty"`
}

// A Result is a set of outputs that a job published.
type Result struct {
	ID      string            `json:"id"`
	At      time.Time         `json:"at"`
	Outputs map[string]Output `json:"outputs,omitempty"`
	// Digest is the code that made it, unless a person reviewed it. Sequence is
	// the commit that published it.
	Digest   string `json:"digest,omitempty"`
	Sequence int64  `json:"sequence,omitzero"`
	// Answers is the handoff that an answer, or a judge's result, is for.
	Answers string `json:"answers,omitempty"`
	// Earlier keeps, beside an answer, the job's own last outputs for its next run.
	Earlier map[string]Output `json:"earlier,omitempty"`
	// Change is what a result under review proposes. Its files are among Outputs until then.
	Change *Change `json:"change,omitempty"`
}

// Hashes maps the names of its outputs to their SHA-256.
func (r *Result) Hashes() map[string]string {
	hashes := map[string]string{}
	if r != nil {
		for name, o := range r.Outputs {
			hashes[name] = o.SHA256
		}
	}
	return hashes
}

// An Output locates a stored file.
type Output struct {
	// SHA256 is that of the plain bytes, even where Private ones are stored encrypted.
	SHA256  string `json:"sha256"`
	Private bool   `json:"private,omitzero"`
	Size    int    `json:"size"`
	Blob    string `json:"blob"`
	// SealedTo fingerprints the runner keys that can open a private output.
	SealedTo string `json:"sealed_to,omitempty"`
	// Commit holds a large output, which has left the tip.
	Commit string `json:"commit,omitempty"`
}

// An Ending is how a job last ended.
type Ending struct {
	Status  Status    `json:"status"`
	At      time.Time `json:"at"`
	Summary string    `json:"summary,omitempty"`
	Digest  string    `json:"digest"`
}

// A Claim is the right of one run to start a job's effects, once.
type Claim struct {
	ID       string    `json:"id"`
	Run      string    `json:"run"`
	Slot     Slot      `json:"slot"`
	Digest   string    `json:"digest"`
	Grant    string    `json:"grant"`
	Draft    string    `json:"draft,omitempty"`
	Effects  []string  `json:"effects,omitempty"`
	At       time.Time `json:"at"`
	Deadline time.Time `json:"deadline"`
	// Unread is the draft that a graduated send takes, where Draft is one that a grant pins.
	Unread string `json:"unread_draft,omitempty"`
	// Before is what the job's Marks were, should the slot be returned.
	Before Marks `json:"before,omitzero"`
	// Repeatable says that a second start would do no harm.
	Repeatable bool `json:"repeatable,omitzero"`
	// Unknown says that the outcome is indeterminate, and waits for a person.
	Unknown bool `json:"unknown,omitzero"`
}

// A Block is a question that stops a job until its code changes or a person replies.
type Block struct {
	ID       string `json:"id"`
	Question string `json:"question"`
	Digest   string `json:"digest"`
	// Resume gives the job its slot back, where a second start is safe.
	Resume *Marks `json:"resume,omitempty"`
}

// A SentDraft is a draft that a claim took.
type SentDraft struct {
	Sequence int64     `json:"sequence"`
	At       time.Time `json:"at"`
	// Owed says that its slot was given back.
	Owed bool `json:"owed,omitzero"`
}

// A Handoff is a request for judgment.
type Handoff struct {
	ID   string    `json:"id"`
	Task string    `json:"task"`
	At   time.Time `json:"at"`
	// Path is where the job left Context, relative to SLUICE_OUT.
	Path    string `json:"context_path"`
	Context Output `json:"context"`
}
