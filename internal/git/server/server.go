// Package server is the other end of internal/git, for the loopback forge: it
// serves a store over smart HTTP, and merges. Nothing that runs jobs imports it.
package server

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// The two services of git's protocol.
const (
	UploadPack  = "git-upload-pack"
	ReceivePack = "git-receive-pack"
)

// A Repo serves one repository. It speaks version 0 of the protocol, as go-git does.
type Repo struct {
	Store *git.Store
	// Head is the default branch's full ref name.
	Head string
	// Refs returns commits by full ref name.
	Refs func() map[string]string
	// Update moves a ref, where "" is no commit. Its error is shown to the client.
	Update func(ref, old, new string) error
}

// Route tells which service a request is for, if any, and the repository's path.
func Route(r *http.Request) (repo, service string) {
	repo, discovery := strings.CutSuffix(r.URL.Path, "/info/refs")
	if service = r.URL.Query().Get("service"); !discovery {
		repo, service = path.Split(repo)
	}
	if service != UploadPack && service != ReceivePack {
		return "", ""
	}
	return strings.TrimSuffix(strings.Trim(repo, "/"), ".git"), service
}

func (repo Repo) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, service := Route(r)
	out, kind := &bytes.Buffer{}, "result"
	body, err := readBody(w, r)
	switch {
	case err != nil:
	case r.Method == http.MethodGet:
		kind = "advertisement"
		err = repo.advertise(out, service)
	case service == UploadPack:
		err = upload(out, repo.Store.Objects(), body)
	default:
		err = repo.receive(out, body)
	}
	if err != nil {
		out.Reset()
		_ = (&pktline.ErrorLine{Text: fmt.Sprintf("%.500s", err)}).Encode(out) // a short line cannot fail
	}
	w.Header().Set("Content-Type", "application/x-"+service+"-"+kind)
	w.Header().Set("Cache-Control", "no-cache")
	_, _ = out.WriteTo(w) // the client has gone
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body := r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		var err error
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	return io.ReadAll(http.MaxBytesReader(w, body, objects.MaxPack))
}

func (repo Repo) advertise(out io.Writer, service string) error {
	ad, offers := packp.NewAdvRefs(), "report-status delete-refs side-band-64k quiet ofs-delta"
	ad.Prefix = [][]byte{[]byte("# service=" + service), pktline.Flush}
	for name, hash := range repo.Refs() {
		ad.References[name] = plumbing.NewHash(hash)
	}
	if service == UploadPack {
		offers = "multi_ack_detailed side-band-64k no-progress shallow deepen-relative filter allow-tip-sha1-in-want allow-reachable-sha1-in-want"
		if head, ok := ad.References[repo.Head]; ok {
			ad.Head, offers = &head, offers+" symref=HEAD:"+repo.Head
		}
	}
	return errors.Join(ad.Capabilities.Decode([]byte(offers)), ad.Encode(out))
}

// send writes the last part of a reply, in a side band if the client asked for one.
func send(out io.Writer, data []byte, banded bool) (err error) {
	if !banded {
		_, err = out.Write(data)
		return err
	}
	for part := range slices.Chunk(data, pktline.MaxPayloadSize-1) { // go-git's own parts are too long for its encoder
		_, errPart := sideband.NewMuxer(sideband.Sideband64k, out).Write(part)
		err = errors.Join(err, errPart)
	}
	return errors.Join(err, pktline.NewEncoder(out).Flush())
}
