package receipts

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"path"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"
)

const (
	headPath  = "state/head.json"
	booksPath = "state/books.json"
	boardPath = "README.md"
	planPath  = "plan.json"

	// buckets spreads jobs over a fixed number of files: a claim rewrites little,
	// and a fetch of many jobs brings few objects.
	buckets = 8
	// largeOutput is the size above which an output leaves the tip at once.
	largeOutput = 64 << 10
)

func bucketOf(job string) int     { return int(crc32.ChecksumIEEE([]byte(job)) % buckets) }
func bucketPath(i int) string     { return fmt.Sprintf("state/jobs-%d.json", i) }
func recordPath(id string) string { return "decisions/" + id + ".json" }

func encode[T any](v T) ([]byte, error) {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.WithIndent(" "), jsontext.AllowInvalidUTF8(true))
	return append(data, '\n'), err
}

// decode reads one file of a ledger commit. A missing file is damage, like any
// other fault: it never means that nothing has run yet.
func decode[T any](tree fs.FS, name string, into *T) error {
	data, err := fs.ReadFile(tree, name)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return damaged("%s cannot be read: %v", name, err)
	}
	return nil
}

func readHead(tree fs.FS, commit string) (Head, error) {
	var h Head
	err := decode(tree, headPath, &h)
	switch {
	case h.Format > Format:
		return h, &Fault{Cause: fmt.Sprintf("the ledger has format %d, and this Sluice reads %d", h.Format, Format), Next: "upgrade Sluice"}
	case err != nil:
		return h, err
	case h.Format < 1 || h.Sequence < 1 || len(h.Receipts) == 0:
		return h, damaged("%s is incomplete", headPath)
	case h.Sequence == 1:
		h.First = commit
	}
	return h, nil
}

func readState(tree fs.FS, commit string) (*State, error) {
	s := newState()
	var err error
	if s.Head, err = readHead(tree, commit); err != nil {
		return nil, err
	}
	var parts [buckets]map[string]*Job
	var g errgroup.Group
	g.Go(func() error { return decode(tree, booksPath, &s.Books) })
	for i := range parts {
		g.Go(func() error { return decode(tree, bucketPath(i), &parts[i]) })
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	for _, part := range parts {
		for name, j := range part {
			s.Jobs[name] = j
		}
	}
	return s, nil
}

func readReceipt(tree fs.FS, h Head) (Receipt, error) {
	var s statement
	err := decode(tree, h.Receipts[len(h.Receipts)-1].Path, &s)
	return s.Predicate, err
}

// files encodes all of the state but its Head.
func (s *State) files() (map[string][]byte, error) {
	var parts [buckets]map[string]*Job
	for name, j := range s.Jobs {
		i := bucketOf(name)
		if parts[i] == nil {
			parts[i] = map[string]*Job{}
		}
		parts[i][name] = j
	}
	var encoded [buckets + 1][]byte
	var g errgroup.Group
	g.Go(func() (err error) { encoded[buckets], err = encode(s.Books); return err })
	for i := range parts {
		g.Go(func() (err error) { encoded[i], err = encode(parts[i]); return err })
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	files := map[string][]byte{booksPath: encoded[buckets]}
	for i := range parts {
		files[bucketPath(i)] = encoded[i]
	}
	return files, nil
}

// eachOutput visits every stored file that the state refers to, with its path
// on the branch, and keeps what visit returns.
func (s *State) eachOutput(visit func(path string, o Output) Output) {
	all := func(dir string, outputs map[string]Output) {
		for name, o := range outputs {
			outputs[name] = visit(path.Join(dir, name), o)
		}
	}
	for name, j := range s.Jobs {
		if j.Result != nil {
			all("outputs/"+name, j.Result.Outputs)
			all("outputs/"+name+"/.earlier", j.Result.Earlier)
		}
		if j.Pending != nil {
			all("review/"+name, j.Pending.Outputs)
			all("review/"+name+"/.earlier", j.Pending.Earlier)
		}
		if j.Proposal != nil {
			all("proposals/"+name, j.Proposal.Files)
		}
		if h := j.Handoff; h != nil {
			h.Context = visit("outputs/"+name+"/.context", h.Context)
		}
	}
	for _, send := range s.Notices.Unsent {
		all("sent/"+send.Claim, send.Content)
	}
}

// stored maps the paths that the state keeps at the tip to their blobs.
func (s *State) stored() map[string]string {
	blobs := map[string]string{}
	s.eachOutput(func(path string, o Output) Output {
		if o.Commit == "" {
			blobs[path] = o.Blob
		}
		return o
	})
	return blobs
}

// PrivateOutputs lists the encrypted files that the state refers to.
func (s *State) PrivateOutputs() (private []Output) {
	s.eachOutput(func(_ string, o Output) Output {
		if o.Private {
			private = append(private, o)
		}
		return o
	})
	return private
}
