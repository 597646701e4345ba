package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/sluice-ci/sluice/internal/git/internal/objects"
)

// allHistory is a depth. Git's own "infinite" would also deepen every have.
const allHistory = 1<<31 - 2

// smart is a Transport over HTTP. Once Refs has been asked, each operation is one request.
type smart struct {
	*endpoint
	latest atomic.Pointer[advertisement]
	known  sync.Map // hashes of commits that the server has
}

// An advertisement is what the server offers, and where any redirect led.
type advertisement struct {
	*packp.AdvRefs
	at   *transport.Endpoint
	thin bool // go-git hides this capability
}

func dialHTTP(u *url.URL, token string) *smart {
	e := &endpoint{user: "x-access-token", password: token, maxReply: objects.MaxPack}
	if token == "" {
		e.user = u.User.Username()
		e.password, _ = u.User.Password()
	}
	e.home = url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimSuffix(u.Path, "/")}
	if port := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]; strings.HasSuffix(u.Host, port) {
		e.home.Host = strings.TrimSuffix(u.Host, port) // as go-git will write it
	}
	return &smart{endpoint: e}
}

func (s *smart) advertise(ctx context.Context) (*advertisement, error) {
	at, err := transport.NewEndpoint(s.home.String())
	if err != nil {
		return nil, err
	}
	x := &exchange{endpoint: s.endpoint}
	session, err := x.client().NewUploadPackSession(at, nil)
	if err != nil {
		return nil, err
	}
	refs, err := session.AdvertisedReferencesContext(ctx)
	if errors.Is(err, transport.ErrEmptyRemoteRepository) {
		refs = packp.NewAdvRefs()
	} else if err != nil {
		return nil, x.explain(err)
	}
	for _, id := range refs.References {
		s.known.Store(id, true)
	}
	ad := &advertisement{refs, at, bytes.Contains(x.reply, []byte(capability.ThinPack+" "))}
	s.latest.Store(ad)
	return ad, nil
}

func (s *smart) Refs(ctx context.Context) (Refs, error) {
	ad, err := retry(ctx, func() (*advertisement, error) { return s.advertise(ctx) })
	if err != nil {
		return Refs{}, err
	}
	refs := Refs{Branches: map[string]string{}}
	for name, id := range ad.References {
		if branch, ok := strings.CutPrefix(name, heads); ok {
			refs.Branches[branch] = id.String()
		}
	}
	for _, link := range ad.Capabilities.Get(capability.SymRef) {
		if branch, ok := strings.CutPrefix(link, "HEAD:"+heads); ok {
			refs.Default = branch
		}
	}
	return refs, nil
}

func (s *smart) Fetch(ctx context.Context, into *Store, req FetchRequest) error {
	wants, errWants := parseHashes(req.Wants)
	haves, errHaves := parseHashes(req.Haves)
	if err := errors.Join(errWants, errHaves); err != nil || len(wants) == 0 {
		return err
	}
	if ad := s.latest.Load(); ad == nil || ad.IsEmpty() { // an empty repository does not say what it can do
		if _, err := s.Refs(ctx); err != nil {
			return err
		}
	}
	fetch := func(wants []plumbing.Hash, depth int) (cut bool, err error) {
		pack, err := retry(ctx, func() (pack []byte, err error) {
			pack, cut, err = s.fetchPack(ctx, wants, haves, depth, req.level())
			return pack, err
		})
		if err != nil {
			return false, err
		}
		if err := into.db.AddPack(pack); err != nil {
			return false, fmt.Errorf("read the reply from %s: %w", &s.home, err)
		}
		return cut, nil
	}
	// Stock git serves any reachable commit over HTTP without saying so, so ask first.
	_, err := fetch(wants, req.Depth)
	if errors.Is(err, ErrMissing) && !s.latest.Load().Capabilities.Supports(capability.AllowReachableSHA1InWant) {
		err = s.deepen(ctx, err, fetch, func() bool {
			missing, err := into.lacking(req.Wants, req.level())
			return err == nil && len(missing) == 0
		}, req.Depth)
	}
	for i := 0; i < len(wants) && err == nil; i++ {
		s.known.Store(wants[i], true)
	}
	return err
}

// deepen is for a server that serves only its refs. It fetches ever more
// behind all of them until the search is done, or else returns the refusal.
func (s *smart) deepen(ctx context.Context, refusal error, fetch func([]plumbing.Hash, int) (bool, error), done func() bool, depth int) error {
	if _, err := s.Refs(ctx); err != nil { // they may have moved
		return err
	}
	tips := slices.Collect(maps.Values(s.latest.Load().References))
	for more := len(tips) > 0; more; {
		var err error
		depth = int(min(8*int64(depth), allHistory))
		if more, err = fetch(tips, depth); err != nil || done() {
			return err
		}
		more = more && depth > 0 && depth < allHistory
	}
	return refusal
}

// fetchPack asks for no more than the server offers, and reports whether history was cut short.
func (s *smart) fetchPack(ctx context.Context, wants, haves []plumbing.Hash, depth int, level objects.Level) (pack []byte, cut bool, err error) {
	ad := s.latest.Load()
	if ad.IsEmpty() {
		return nil, false, fmt.Errorf("%w from %s, which is empty", ErrMissing, &s.home)
	}
	req := packp.NewUploadPackRequest()
	req.Wants = slices.Clone(wants) // go-git sorts them
	ask := func(c capability.Capability) bool {
		return ad.Capabilities.Supports(c) && req.Capabilities.Set(c) == nil
	}
	ask(capability.OFSDelta)
	ask(capability.NoProgress)
	banded := ask(capability.Sideband64k)
	if level == objects.Trees && ask(capability.Filter) {
		req.Filter = packp.FilterBlobNone()
	}
	// Each have is named as shallow too, or the server would take its ancestors as had.
	if ask(capability.Shallow) {
		req.Haves, req.Shallows, req.Depth = slices.Clone(haves), slices.Clone(haves), packp.DepthCommits(cmp.Or(depth, allHistory))
	}
	if ad.thin { // without it, git sends the files of a shallow have again
		err = req.Capabilities.Set(capability.ThinPack)
	}
	x := &exchange{endpoint: s.endpoint}
	session, errSession := x.client().NewUploadPackSession(ad.at, nil)
	if err = errors.Join(err, errSession); err != nil {
		return nil, false, err
	}
	resp, err := session.UploadPack(ctx, req)
	if err != nil {
		return nil, false, x.explain(err)
	}
	var body io.Reader = resp
	if banded {
		body = sideband.NewDemuxer(sideband.Sideband64k, resp)
	}
	if pack, err = io.ReadAll(body); err == nil && (len(pack) == 0 || banded && !bytes.HasSuffix(x.reply, pktline.FlushPkt)) {
		err = io.ErrUnexpectedEOF
	}
	// The server does not repeat a boundary that we named.
	return pack, len(resp.Shallows)+len(resp.Unshallows) > 0, x.explain(err)
}

func (s *smart) Push(ctx context.Context, from *Store, branch, old, new string) error {
	u, err := newUpdate(from, branch, old, new)
	ad := s.latest.Load()
	if err == nil && ad == nil {
		ad, err = s.advertise(ctx)
	}
	if err != nil {
		return err
	}
	// A new branch may build on a commit of the checkout that is no longer a
	// tip. Asking about it is cheaper than sending the history behind it.
	questions := 3
	ids, err := u.objects(func(id plumbing.Hash) bool {
		if _, ok := s.known.Load(id); ok || old != "" || questions == 0 || u.db.Made(id) || !ad.Capabilities.Supports(capability.Shallow) {
			return ok
		}
		questions--
		return s.has(ctx, id)
	})
	var pack bytes.Buffer
	if err == nil {
		err = u.db.WritePack(&pack, ids)
	}
	if err != nil {
		return err
	}
	var said strings.Builder
	req := packp.NewReferenceUpdateRequest()
	req.Commands = []*packp.Command{{Name: plumbing.NewBranchReferenceName(branch), Old: u.old, New: u.new}}
	req.Packfile, req.Progress = io.NopCloser(&pack), &said
	x := &exchange{endpoint: s.endpoint}
	session, err := x.client().NewReceivePackSession(ad.at, nil)
	if err = errors.Join(err, req.Capabilities.Decode([]byte("report-status side-band-64k quiet"))); err != nil {
		return err
	}
	report, err := session.ReceivePack(ctx, req)
	if report == nil || len(report.CommandStatuses) != 1 { // the outcome is unknown
		return x.explain(fmt.Errorf("%w %s", cmp.Or(err, io.ErrUnexpectedEOF), &said))
	}
	if err == nil {
		s.known.Store(u.new, true)
		return nil
	}
	kind, why := ErrRejected, report.CommandStatuses[0].Status
	if strings.Contains(why, "declined") || strings.Contains(why, "denied") || strings.Contains(why, "unpack") {
		kind = ErrDenied // a hook, a rule or a check, which a second try would meet too
	}
	return fmt.Errorf("%w: %s: %s", kind, branch, s.quote(why+" "+said.String()))
}

// has fetches nothing but a commit's presence. Any failure is a no.
func (s *smart) has(ctx context.Context, commit plumbing.Hash) bool {
	only := []plumbing.Hash{commit}
	_, _, err := s.fetchPack(ctx, only, only, 1, objects.Blobs)
	if err == nil {
		s.known.Store(commit, true)
	}
	return err == nil
}
