package server

import (
	"bytes"
	"errors"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

func (repo Repo) receive(out *bytes.Buffer, body []byte) error {
	// go-git reads only one line of a shallow clone's boundary, which connected makes needless.
	for len(body) > 4 && bytes.HasPrefix(body[4:], []byte("shallow ")) {
		rest := bytes.NewBuffer(body)
		pktline.NewScanner(rest).Scan()
		body = rest.Bytes()
	}
	if bytes.Equal(body, pktline.FlushPkt) { // git probes before a large request
		return nil
	}
	req, pack := packp.NewReferenceUpdateRequest(), bytes.NewBuffer(body)
	if err := req.Decode(pack); err != nil {
		return err
	}
	report := packp.ReportStatus{UnpackStatus: "ok"}
	if pack.Len() > 0 {
		report.UnpackStatus = status(repo.Store.Objects().AddPack(pack.Bytes()))
	}
	for _, c := range req.Commands {
		result := &packp.CommandStatus{ReferenceName: c.Name, Status: "unpacker error"}
		if report.UnpackStatus == "ok" {
			result.Status = status(repo.update(c))
		}
		report.CommandStatuses = append(report.CommandStatuses, result)
	}
	var encoded bytes.Buffer
	return errors.Join(report.Encode(&encoded), send(out, encoded.Bytes(), req.Capabilities.Supports(capability.Sideband64k)))
}

func status(err error) string {
	if err != nil {
		return err.Error()
	}
	return "ok"
}

func (repo Repo) update(c *packp.Command) error {
	var old, new string
	if !c.Old.IsZero() {
		old = c.Old.String()
	}
	if !c.New.IsZero() {
		if new = c.New.String(); !repo.connected(c.New) {
			return errors.New("missing necessary objects")
		}
	}
	return repo.Update(c.Name.String(), old, new)
}

// connected reports whether a commit is whole, back to the refs or to its root.
func (repo Repo) connected(id plumbing.Hash) bool {
	db, tips := repo.Store.Objects(), map[string]bool{}
	for _, tip := range repo.Refs() {
		tips[tip] = true
	}
	commits, err := db.Ancestry([]plumbing.Hash{id}, 0, func(id plumbing.Hash) bool { return tips[id.String()] })
	for _, commit := range commits {
		if held, _ := db.Holds(commit, objects.Blobs); !held {
			return false
		}
	}
	return err == nil
}
