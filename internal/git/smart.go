package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice-ci/sluice/internal/git/internal/odb"
	"github.com/sluice-ci/sluice/internal/git/internal/wire"
)

const (
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"
)

// smart speaks git's protocol over HTTP: version 2 for reading. Each operation
// is one request. It asks what the server offers only before it first filters.
type smart struct {
	*endpoint
	offers atomic.Pointer[[]string]
	known  sync.Map // odb.ID of commits that the server has
}

func dialHTTP(u *url.URL, token string) *smart { return &smart{endpoint: newEndpoint(u, token)} }

func command(name string) *wire.Message {
	m := &wire.Message{}
	m.Line("command=%s", name)
	m.WriteString(wire.Delim)
	return m
}

// section reads lines of a reply, and turns the server's complaint into an error.
func (s *smart) section(reply []byte) (lines []string, rest []byte, err error) {
	lines, rest, err = wire.Lines(reply)
	for _, line := range lines {
		if said, ok := strings.CutPrefix(line, "ERR "); ok && strings.Contains(said, "not our ref") {
			return nil, nil, fmt.Errorf("%w from %s: %s", ErrMissing, &s.home, s.quote(said))
		} else if ok {
			return nil, nil, fmt.Errorf("%w: %s", ErrDenied, s.quote(said))
		}
	}
	return lines, rest, s.garbled(err, "")
}

// garbled explains a reply that ended early or was something else.
func (s *smart) garbled(err error, said string) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: the reply from %s ended early: %s", ErrUnreachable, &s.home, s.quote(said))
	}
	return fmt.Errorf("read the reply from %s: %w", &s.home, err)
}

func (s *smart) capabilities(ctx context.Context) ([]string, error) {
	if offers := s.offers.Load(); offers != nil {
		return *offers, nil
	}
	reply, err := s.call(ctx, uploadPack, nil)
	if err != nil {
		return nil, err
	}
	lines, rest, err := s.section(reply)
	if err == nil && len(lines) == 1 && strings.HasPrefix(lines[0], "# service=") {
		lines, _, err = s.section(rest)
	}
	if err != nil {
		return nil, err
	}
	if !slices.Contains(lines, "version 2") {
		return nil, fmt.Errorf("%s does not speak version 2 of git's protocol\nhint: let the Git-Protocol header through any proxy", &s.home)
	}
	if slices.Contains(lines, "object-format=sha256") {
		return nil, fmt.Errorf("%s uses sha256 object names, and Sluice reads only SHA-1 repositories", &s.home)
	}
	s.offers.Store(&lines)
	return lines, nil
}

// ask sends a command and returns the reply.
func (s *smart) ask(ctx context.Context, m *wire.Message) ([]byte, error) {
	reply, err := s.call(ctx, uploadPack, append(m.Bytes(), wire.Flush...))
	if err == nil && len(reply) == 0 { // git died on the request: find out why
		_, err = s.capabilities(ctx)
	}
	return reply, err
}

func (s *smart) Refs(ctx context.Context) (Refs, error) {
	m := command("ls-refs")
	m.Line("symrefs")
	m.Line("ref-prefix HEAD")
	m.Line("ref-prefix %s", heads)
	return retry(ctx, func() (Refs, error) {
		reply, err := s.ask(ctx, m)
		if err != nil {
			return Refs{}, err
		}
		lines, _, err := s.section(reply)
		if err != nil {
			return Refs{}, err
		}
		refs := Refs{Branches: map[string]string{}}
		for _, line := range lines {
			hash, rest, _ := strings.Cut(line, " ")
			name, attribute, _ := strings.Cut(rest, " ")
			id, err := odb.ParseID(hash)
			if err != nil {
				return Refs{}, s.garbled(wire.ErrMalformed, "")
			}
			s.known.Store(id, true)
			if branch, ok := strings.CutPrefix(name, heads); ok {
				refs.Branches[branch] = hash
			} else if name == "HEAD" {
				refs.Default = strings.TrimPrefix(attribute, "symref-target:"+heads)
			}
		}
		return refs, nil
	})
}

func (s *smart) Fetch(ctx context.Context, into *Store, req FetchRequest) error {
	for _, hash := range slices.Concat(req.Wants, req.Haves) {
		if _, err := odb.ParseID(hash); err != nil {
			return err
		}
	}
	if len(req.Wants) == 0 {
		return nil
	}
	pack, err := retry(ctx, func() ([]byte, error) { return s.fetchPack(ctx, req) })
	if err != nil {
		return err
	}
	for _, hash := range req.Wants {
		id, _ := odb.ParseID(hash) // checked above
		s.known.Store(id, true)
	}
	return s.garbled(into.db.AddPack(pack), "")
}

func (s *smart) fetchPack(ctx context.Context, req FetchRequest) ([]byte, error) {
	m := command("fetch")
	m.Line("thin-pack")
	m.Line("ofs-delta")
	m.Line("no-progress")
	if req.NoBlobs {
		offers, err := s.capabilities(ctx)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(offers, func(o string) bool { return strings.HasPrefix(o, "fetch=") && strings.Contains(o, "filter") }) {
			m.Line("filter blob:none")
		}
	}
	for _, hash := range req.Wants {
		m.Line("want %s", hash)
	}
	for _, hash := range req.Haves {
		m.Line("shallow %s", hash) // or the server would take its ancestors as had
		m.Line("have %s", hash)
	}
	depth := req.Depth
	if depth == 0 {
		depth = 1<<31 - 2 // git's own "infinite" would also deepen every have
	}
	m.Line("deepen %d", depth)
	m.Line("done")
	reply, err := s.ask(ctx, m)
	const packSection = "000dpackfile\n"
	for err == nil && string(reply[:min(len(reply), len(packSection))]) != packSection {
		_, reply, err = s.section(reply)
	}
	if err != nil {
		return nil, err
	}
	pack, said, err := wire.Demux(reply[len(packSection):])
	return pack, s.garbled(err, said)
}

func (s *smart) Push(ctx context.Context, from *Store, branch, old, new string) error {
	u, err := newUpdate(from, branch, old, new)
	if err != nil {
		return err
	}
	// A new branch may build on a commit of the checkout that is no longer a
	// tip. Asking about it is cheaper than sending the history behind it.
	questions := 3
	ids, err := u.objects(func(id odb.ID) bool {
		if _, ok := s.known.Load(id); ok || old != "" || questions == 0 || u.db.Made(id) {
			return ok
		}
		questions--
		return s.has(ctx, id)
	})
	if err != nil {
		return err
	}
	pack, err := u.db.Pack(ids)
	if err != nil {
		return err
	}
	m := &wire.Message{}
	m.Line("%s %s %s\x00 report-status side-band-64k quiet", u.old, u.new, heads+branch)
	m.WriteString(wire.Flush)
	m.Write(pack)
	reply, err := s.call(ctx, receivePack, m.Bytes())
	if err == nil {
		err = s.verdict(reply, branch)
	}
	if err == nil {
		s.known.Store(u.new, true)
	}
	return err
}

// has fetches nothing but a commit's presence. Any failure is a no.
func (s *smart) has(ctx context.Context, commit odb.ID) bool {
	hash := []string{commit.String()}
	_, err := s.fetchPack(ctx, FetchRequest{Wants: hash, Haves: hash, Depth: 1})
	if err == nil {
		s.known.Store(commit, true)
	}
	return err == nil
}

// verdict reads the report on a push. Without one, the outcome is unknown.
func (s *smart) verdict(reply []byte, branch string) error {
	report, said, _ := wire.Demux(reply)
	lines, _, _ := wire.Lines(report)
	for _, line := range lines {
		if line == "ok "+heads+branch {
			return nil
		}
		if why, ok := strings.CutPrefix(line, "ng "+heads+branch+" "); ok {
			kind := ErrRejected
			if strings.Contains(why, "declined") || strings.Contains(why, "denied") || strings.Contains(why, "unpack") {
				kind = ErrDenied // a hook, a rule or a check, which a second try would meet too
			}
			return fmt.Errorf("%w: %s: %s", kind, branch, s.quote(why+" "+said))
		}
	}
	return s.garbled(io.ErrUnexpectedEOF, said)
}
