package policy

import (
	"errors"
	"fmt"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/keys"
)

// A Signed is a decision's file with what is known about its review. Only a
// Gate says whether it counts.
type Signed struct {
	*Decision
	ID               string
	Bytes, Signature []byte
	// Evidence is nil until a merge is proven; Doubt then says why it is not.
	Evidence *Evidence
	Doubt    string

	// verified remembers, by key, whether that key made the signature.
	verified map[string]bool
	scopes   map[string]int
}

// Evidence is a merge, and who could approve before it.
type Evidence struct {
	Merge  Merge `json:"merge"`
	Before Panel `json:"before"`
}

// A Panel is the part of a policy that says who approves.
type Panel struct {
	Approvers map[string]cue.Approver `json:"approvers"`
	Quorum    int                     `json:"quorum"`
}

// PanelOf returns a policy's panel.
func PanelOf(p *cue.Policy) Panel { return Panel{Approvers: p.Approvers, Quorum: p.Quorum} }

// Open parses a decision's file and pairs it with its detached signature.
func Open(data, signature []byte) (*Signed, error) {
	d, err := Parse(data)
	if err != nil {
		return nil, err
	}
	s := &Signed{Decision: d, ID: Hash(data), Bytes: data, Signature: signature,
		verified: map[string]bool{}, scopes: make(map[string]int, len(d.Jobs))}
	for i, scope := range d.Jobs {
		s.scopes[scope.Name] = i
	}
	return s, nil
}

// Scope returns what the decision says about a job.
func (s *Signed) Scope(job string) (Scope, bool) {
	i, ok := s.scopes[job]
	if !ok {
		return Scope{}, false
	}
	return s.Jobs[i], true
}

// Name returns the approver with that account, or "".
func (p Panel) Name(who Person) string {
	if who.Bot || who.ID < 1 {
		return ""
	}
	for name, a := range p.Approvers {
		if a.ID == who.ID {
			return name
		}
	}
	return ""
}

// Holder returns the approver who holds that key, or "".
func (p Panel) Holder(key keys.Public) string {
	for name, a := range p.Approvers {
		for _, line := range a.Keys {
			if k, err := keys.Parse(line); err == nil && k.Fingerprint() == key.Fingerprint() {
				return name
			}
		}
	}
	return ""
}

// SignedBy returns the approver that the decision names as its signer, provided
// that one of their keys in the panel signed it.
func (s *Signed) SignedBy(p Panel) (Person, error) {
	approver, listed := p.Approvers[s.Signer]
	switch {
	case !listed:
		return Person{}, fmt.Errorf("its signer %q is not an approver", s.Signer)
	case len(s.Signature) == 0:
		return Person{}, errors.New("it has no signature file beside it")
	case !s.signedByAny(approver.Keys):
		return Person{}, fmt.Errorf("its signature is not from a key of %s: the key is unknown, or the file was edited", s.Signer)
	}
	return Person{ID: approver.ID, Login: s.Signer}, nil
}

func (s *Signed) signedByAny(lines []string) bool {
	for _, line := range lines {
		ok, tried := s.verified[line]
		if !tried {
			key, err := keys.Parse(line)
			ok = err == nil && key.Verify(keys.GrantNamespace, s.Bytes, s.Signature) == nil
			s.verified[line] = ok
		}
		if ok {
			return true
		}
	}
	return false
}
