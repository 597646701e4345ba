// Package server is the other end of internal/git, for the loopback forge: it
// serves a store over smart HTTP, and merges. Nothing that runs jobs imports it.
package server

import (
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/git/internal/odb"
	"github.com/sluice-ci/sluice/internal/git/internal/wire"
)

// The two services of git's protocol.
const (
	UploadPack  = "git-upload-pack"
	ReceivePack = "git-receive-pack"
)

// A Repo serves one repository. Reading needs protocol version 2, the default since git 2.26.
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
	if service == UploadPack && !strings.Contains(r.Header.Get("Git-Protocol"), "version=2") {
		http.Error(w, "this server needs protocol.version=2", http.StatusBadRequest)
		return
	}
	out, kind := &wire.Message{}, "result"
	body, err := readBody(w, r)
	switch {
	case err != nil:
	case r.Method == http.MethodGet:
		kind = "advertisement"
		repo.advertise(out, service)
	case service == UploadPack:
		err = repo.upload(out, body)
	default:
		err = repo.receive(out, body)
	}
	if err != nil {
		out.Reset()
		out.Line("ERR %s", err)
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
	return io.ReadAll(http.MaxBytesReader(w, body, odb.MaxPack))
}

func (repo Repo) advertise(out *wire.Message, service string) {
	out.Line("# service=%s", service)
	out.WriteString(wire.Flush)
	defer out.WriteString(wire.Flush)
	if service == UploadPack {
		for _, line := range []string{"version 2", "ls-refs=unborn", "fetch=shallow filter", "object-format=sha1"} {
			out.Line("%s", line)
		}
		return
	}
	refs := repo.Refs()
	if len(refs) == 0 {
		refs = map[string]string{"capabilities^{}": odb.ID{}.String()}
	}
	offers := "\x00report-status delete-refs side-band-64k quiet ofs-delta object-format=sha1"
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		out.Line("%s %s%s", refs[name], name, offers)
		offers = ""
	}
}
