package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/code"
)

// MaxAnswer bounds an answer, in bytes.
const MaxAnswer = 4 << 20

// AnswerDir holds the answers to a job's handoffs, each named for its request.
func AnswerDir(job string) string { return "answers/" + job }

// CheckAnswer validates the file called name, and returns it as dependents get
// it: UTF-8 with plain line ends, however it was saved.
func CheckAnswer(ctx context.Context, schema cue.Schema, name string, data []byte) ([]byte, error) {
	if len(data) > MaxAnswer {
		return nil, fmt.Errorf("%s: is over the limit of %d MiB for an answer", name, MaxAnswer>>20)
	}
	data, err := text.Decode(data)
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	switch ext := strings.ToLower(path.Ext(name)); {
	case err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return nil, fmt.Errorf("%s: is not UTF-8 text", name)
	case len(bytes.TrimSpace(data)) == 0:
		return nil, fmt.Errorf("%s: is empty", name)
	// Dependents get it without its name, so they could not tell.
	case schema != "" && (ext == ".yaml" || ext == ".yml"):
		return nil, fmt.Errorf("%s: an answer with a schema is JSON or plain text, never YAML", name)
	}
	return data, schema.Validate(ctx, name, data)
}

// An answerFile is one under answers/ at the default branch's tip.
type answerFile struct {
	job                 *cue.Job
	request, path, blob string
	// The rest is set only where it names the open request.
	output  receipts.Output
	invalid string
	by      receipts.Event
}

// readAnswers lists each job's answers, and validates again the one to its open handoff.
func (w *World) readAnswers(ctx context.Context) error {
	w.answers = nil
	if w.Tip == "" {
		return nil
	}
	tree, err := w.Git.Tree(w.Tip)
	if err != nil {
		return err
	}
	dirs, err := listDir(tree, "answers")
	for _, dir := range dirs {
		if job := w.Code.Job(strings.ToLower(dir.Name())); err == nil && job != nil && len(job.Problems) == 0 {
			err = w.readAnswersTo(ctx, tree, job, AnswerDir(dir.Name()))
		}
	}
	return err
}

// listDir finds nothing in what is no directory.
func listDir(tree fs.FS, dir string) ([]fs.DirEntry, error) {
	info, err := fs.Stat(tree, dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil, nil
	}
	return fs.ReadDir(tree, dir)
}

func (w *World) readAnswersTo(ctx context.Context, tree *git.Tree, job *cue.Job, dir string) error {
	entries, err := listDir(tree, dir)
	if err != nil {
		return fmt.Errorf("reading %s: %w", dir, err)
	}
	request := func(e fs.DirEntry) string {
		stem, _, _ := strings.Cut(e.Name(), ".")
		return strings.ToLower(stem)
	}
	open := w.openRequest(job.Name)
	for _, e := range entries {
		a := answerFile{job: job, request: request(e), path: path.Join(dir, e.Name())}
		if a.request == "" || a.request == "readme" || !utf8.ValidString(a.path) {
			continue
		}
		if a.blob, err = tree.Hash(a.path); err != nil {
			return err
		}
		switch {
		case a.request != open:
		case slices.ContainsFunc(entries, func(other fs.DirEntry) bool { return request(other) == a.request && other.Name() != e.Name() }):
			a.invalid = a.path + ": another file answers the same request; keep one"
		default:
			data, err := tree.ReadFile(a.path)
			if err == nil {
				data, err = CheckAnswer(ctx, job.Answer, a.path, data)
			}
			if err != nil {
				a.invalid = text.Clip(strings.ReplaceAll(err.Error(), "\n", "; "), maxSummary)
				break
			}
			a.output, a.by = w.Ledger.Keep(data, data, false), w.whoAnswered(ctx, a)
		}
		w.answers = append(w.answers, a)
	}
	return ctx.Err()
}

// openRequest returns job's handoff, also where only changes not yet committed have closed it.
func (w *World) openRequest(job string) string {
	if h := w.Ledger.State().Job(job).Handoff; h != nil {
		return h.ID
	}
	for _, e := range w.Ledger.Receipt().Events {
		if e.Job == job && e.Request != "" {
			return e.Request
		}
	}
	return ""
}

// whoAnswered names the author of the pull request that brought an answer, or
// else of its commit. An answer carries no authority, so it counts without either.
func (w *World) whoAnswered(ctx context.Context, a answerFile) receipts.Event {
	event := receipts.Event{By: "a person", Detail: a.path}
	if w.run.Run == "" {
		return event
	}
	brought := w.firstWith(ctx, w.Tip, a)
	if w.Forge != nil && brought.Hash != "" {
		pulls, _ := w.Forge.MergedPulls(ctx, brought.Hash)
		for _, p := range pulls {
			if p.Base == w.Repo.DefaultBranch && p.Author.Login != "" {
				event.By, event.Issue = p.Author.Login, p.Number
				return event
			}
		}
	}
	if len(brought.Parents) > 1 { // Its author only merged.
		brought = w.firstWith(ctx, brought.Parents[1], a)
	}
	event.By = cmp.Or(text.Clip(text.Line(brought.AuthorEmail), 100), event.By)
	return event
}

// firstWith returns the oldest of the commits up to tip that hold a, as far as they can be read.
func (w *World) firstWith(ctx context.Context, tip string, a answerFile) (first git.Commit) {
	_ = w.Git.Walk(ctx, tip, func(c git.Commit) (bool, error) {
		tree, err := w.Git.Tree(c.Hash)
		if err != nil {
			return false, err
		}
		if blob, err := tree.Hash(a.path); blob != a.blob {
			return false, err
		}
		first = c
		return true, nil
	})
	return first
}

// recordAnswers takes the valid answers, and refuses every other that the ledger has not taken before.
func (w *World) recordAnswers(tx *receipts.Tx) {
	now, files := w.Clock.Now(), map[string]map[string]receipts.AnswerFile{}
	for _, a := range w.answers {
		known, seen := tx.Job(a.job.Name).AnswerFiles[a.path]
		file := receipts.AnswerFile{Blob: a.blob}
		switch a.by.At = now; {
		case a.output.Blob != "" && answer(tx, a.job, a.request, a.output, a.by):
		case a.invalid != "":
			file.Refused = "an answer is invalid: " + a.invalid
		case a.output.Blob != "" && wasDenied(tx.Job(a.job.Name), answerOutputs(a.output)):
			file.Refused = a.path + " is an answer that was denied"
		case seen && known == file:
		default:
			file.Refused = untimely(tx.Job(a.job.Name), a)
		}
		if file.Refused != "" && file != known {
			tx.Note(receipts.Event{Kind: "answer-refused", At: now, Job: a.job.Name, Detail: file.Refused})
		}
		ofJob := files[a.job.Name]
		put(&ofJob, a.path, file)
		files[a.job.Name] = ofJob
	}
	w.refusedAnswers = nil
	for _, job := range w.Code.Jobs {
		if state := tx.Jobs[job.Name]; len(job.Problems) == 0 && (state != nil || files[job.Name] != nil) {
			tx.Edit(job.Name).AnswerFiles = files[job.Name]
		}
		if causes := RefusedAnswers(tx.Job(job.Name)); len(causes) > 0 {
			put(&w.refusedAnswers, job.Name, "; "+causes[0])
		}
		adoptJudgement(tx, w.Code, job, now)
	}
}

func untimely(state *receipts.Job, a answerFile) string {
	switch {
	case len(a.request) != len(policy.Fingerprint(nil)):
		return a.path + " is not named for a request, as `sluice answer` names it"
	case a.request == state.Answered:
		return a.path + " is stale: its request already has an answer"
	}
	return a.path + " is stale: its request was replaced or withdrawn"
}

// RefusedAnswers says why files under a job's AnswerDir do not count, the invalid ones first.
func RefusedAnswers(state *receipts.Job) (causes []string) {
	for file := range maps.Values(state.AnswerFiles) {
		if file.Refused != "" {
			causes = append(causes, file.Refused)
		}
	}
	slices.Sort(causes)
	return causes
}

// adoptJudgement takes a judge's result as the answer to the request that it was given.
func adoptJudgement(tx *receipts.Tx, set *code.Set, judge *cue.Job, now time.Time) {
	// Whether an invalid job is supervised is not known.
	judged := set.Job(judge.Judges)
	if judged == nil || len(judged.Problems) > 0 {
		return
	}
	if r := tx.Job(judge.Name).Result; r != nil {
		if output, ok := r.Outputs[cue.AnswerOutput]; ok {
			answer(tx, judged, r.Answers, output, receipts.Event{At: now, By: "job " + judge.Name})
		}
	}
}

func answerOutputs(output receipts.Output) map[string]receipts.Output {
	return map[string]receipts.Output{cue.AnswerOutput: output}
}

// answer makes an answer job's result, or offers it for review, and reports
// whether that request was still open to it.
func answer(tx *receipts.Tx, job *cue.Job, request string, output receipts.Output, event receipts.Event) bool {
	state, outputs := tx.Job(job.Name), answerOutputs(output)
	if state.Handoff == nil || state.Handoff.ID != request || wasDenied(state, outputs) {
		return false
	}
	result := newResult(job.Name, "answer:"+request, outputs, event.At)
	if last := state.Result; last != nil {
		result.Earlier = maps.Clone(last.Outputs)
		if _, wasAnswer := last.Outputs[cue.AnswerOutput]; wasAnswer {
			result.Earlier = maps.Clone(last.Earlier)
		}
	}
	state.Handoff, state.Answered, result.Answers = nil, request, request
	if job.Autonomy == cue.Supervised {
		state.Pending = result
	} else {
		state.Result = result
	}
	event.Kind, event.Job, event.Request = "answer", job.Name, request
	tx.Note(event)
	return true
}

// hasAnswer reports whether a job's result is the answer to request.
func hasAnswer(state *receipts.Job, request string) bool {
	return state.Result != nil && state.Result.Answers == request
}
