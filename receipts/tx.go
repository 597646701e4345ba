package receipts

import (
	"cmp"
	"slices"

	"github.com/sluice-ci/sluice/policy"
)

// A Tx is the next commit in the making.
type Tx struct {
	*State
	Receipt Receipt

	files map[string][]byte
	// noted says that the receipt alone is worth a commit.
	noted bool
	err   error
}

// Edit returns a job's state, to be changed.
func (tx *Tx) Edit(job string) *Job {
	if tx.Jobs[job] == nil {
		tx.Jobs[job] = &Job{}
	}
	return tx.Jobs[job]
}

// Enter adds to the receipt a job that ran. It replaces the entry of its claim.
func (tx *Tx) Enter(e Entry) {
	tx.noted = true
	if e.Authority != nil {
		sameClaim := func(old Entry) bool { return old.Authority != nil && old.Authority.Claim == e.Authority.Claim }
		if i := slices.IndexFunc(tx.Receipt.Jobs, sameClaim); i >= 0 {
			tx.Receipt.Jobs[i] = e
			return
		}
	}
	tx.Receipt.Jobs = append(tx.Receipt.Jobs, e)
}

// Note adds an event to the receipt.
func (tx *Tx) Note(e Event) {
	tx.noted = true
	tx.Receipt.Events = append(tx.Receipt.Events, e)
}

// Honour keeps a known decision and its evidence, so that neither a later run
// nor an audit has to ask the forge.
func (tx *Tx) Honour(s *policy.Signed) {
	data, err := encode(Record{Decision: string(s.Bytes), Signature: s.Signature, Evidence: *s.Evidence})
	if err != nil {
		tx.err = err
	}
	tx.files[recordPath(s.ID)] = data
	tx.Decisions[s.ID].Honoured = true
}

// Touch asks for a commit even if the state is as it was.
func (tx *Tx) Touch() { tx.noted = true }

// Replace puts outputs in the place of others, which are given by their blobs.
func (tx *Tx) Replace(byBlob map[string]Output) {
	tx.eachOutput(func(_ string, o Output) Output { return cmp.Or(byBlob[o.Blob], o) })
}
