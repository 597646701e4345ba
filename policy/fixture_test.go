package policy_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"strings"
	"testing"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/policy"
)

const day = 24 * time.Hour

var (
	noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

	ada = policy.Person{ID: 1, Login: "ada"}
	bo  = policy.Person{ID: 2, Login: "bo"}
	cy  = policy.Person{ID: 3, Login: "cy"}
	eve = policy.Person{ID: 9, Login: "eve"}
)

// signer derives a key from a name, so that every run signs the same bytes.
func signer(name string) ssh.Signer {
	seed := sha256.Sum256([]byte(name))
	s, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed[:]))
	if err != nil {
		panic(err)
	}
	return s
}

func publicKey(name string) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer(name).PublicKey())))
}

func approvers(people ...policy.Person) map[string]cue.Approver {
	all := map[string]cue.Approver{}
	for _, p := range people {
		all[p.Login] = cue.Approver{ID: p.ID, Keys: []string{publicKey(p.Login)}}
	}
	return all
}

// A scene is a live grant with all the facts around it, for a test to change one of.
type scene struct {
	gate      policy.Gate
	subject   policy.Subject
	decision  policy.Decision
	evidence  *policy.Evidence
	key       string
	namespace string
	upstream  map[string]string
	streak    int
	// after changes the signed decision.
	after func(*policy.Signed)
}

func newScene() *scene {
	mail := &cue.Effect{Name: "mail", Kind: cue.SendsEmail, Hosts: []string{"smtp.example.com:587"}, Secrets: []string{"SMTP_PASSWORD"}, Outbound: true, MaxPerDay: 20}
	s := &scene{key: "ada", namespace: "sluice-grant", upstream: map[string]string{"write": strings.Repeat("b", 64)}}
	s.gate = policy.Gate{
		Policy: &cue.Policy{Approvers: approvers(ada, bo, cy), Quorum: 2, GraduateAfter: 10, Lifetimes: cue.Lifetimes{
			Default: 4 * time.Hour, Window: 23 * time.Hour, Long: 30 * day, InboundLong: 90 * day, SingleUse: 23 * time.Hour, SingleUseLong: 7 * day}},
		Repository: policy.Repository{Name: "example/ops", ID: 42},
		Ledger:     policy.Position{First: strings.Repeat("c", 40), Sequence: 7},
		Now:        noon.Add(time.Hour), Dead: map[string]string{},
	}
	s.subject = policy.Subject{
		Job: &cue.Job{Name: "send", Approval: cue.Session, Effects: []*cue.Effect{mail}}, Digest: strings.Repeat("a", 64),
		Upstream: func() map[string]string { return s.upstream }, Streak: func() int { return s.streak },
		Uses: map[string]int{}, Starts: map[string]int{},
	}
	s.decision = policy.Decision{Version: 1, Kind: policy.Grant, Repository: s.gate.Repository, Ledger: s.gate.Ledger, Signer: "ada", Reason: "the weekly digest",
		IssuedAt: noon, ExpiresAt: noon.Add(4 * time.Hour), Jobs: []policy.Scope{s.subject.Describe(false)}}
	s.evidence = &policy.Evidence{
		Merge:  policy.Merge{Pull: 5, MergedAt: noon.Add(10 * time.Minute), MergedBy: bo},
		Before: policy.Panel{Approvers: approvers(ada, bo, cy), Quorum: 2},
	}
	return s
}

func (s *scene) scope() *policy.Scope  { return &s.decision.Jobs[0] }
func (s *scene) effect() *cue.Effect   { return s.subject.Job.Effects[0] }
func (s *scene) lasts(d time.Duration) { s.decision.ExpiresAt = s.decision.IssuedAt.Add(d) }

// reviewed has ada merge her own pull request after these reviews.
func (s *scene) reviewed(reviews ...policy.Review) {
	s.evidence.Merge.MergedBy, s.evidence.Merge.Reviews = ada, reviews
}

func review(by policy.Person, verdict policy.Verdict, minute int) policy.Review {
	return policy.Review{By: by, Verdict: verdict, At: noon.Add(time.Duration(minute) * time.Minute), SameBytes: true}
}

// content makes it a content job with a grant for its present draft.
func (s *scene) content() {
	s.subject.Job.Approval, s.decision.Uses = cue.Content, 1
	*s.scope() = s.subject.Describe(true)
	s.scope().Content = map[string]string{"write/mail.txt": policy.Hash([]byte("hello"))}
	s.scope().Draft = policy.DraftID(map[string]string{"write": "1"}, s.scope().Content)
	s.subject.Draft = s.scope().Draft
}

func (s *scene) graduated() {
	s.subject.Job.Approval, s.scope().Graduated, s.streak = cue.Content, true, 10
}

type failer interface {
	Helper()
	Fatal(...any)
}

func (s *scene) sign(t failer) *policy.Signed {
	t.Helper()
	data, err := s.decision.Encode()
	if err != nil {
		t.Fatal(err)
	}
	signature, err := sshsig.Sign(strings.NewReader(string(data)), signer(s.key), sshsig.HashSHA512, s.namespace)
	if err != nil {
		t.Fatal(err)
	}
	signed, err := policy.Open(data, sshsig.Armor(signature))
	if err != nil {
		t.Fatal(err)
	}
	if signed.Evidence = s.evidence; s.after != nil {
		s.after(signed)
	}
	return signed
}

func (s *scene) rule(t *testing.T) policy.Ruling {
	return s.gate.Rule(s.subject, []*policy.Signed{s.sign(t)})
}
