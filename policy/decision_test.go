package policy_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/sluice-ci/sluice/policy"
)

// The vector is what users have stored: it must verify in every later release.
func TestVector(t *testing.T) {
	data, signature := readFile(t, "testdata/grant.json"), readFile(t, "testdata/grant.json.sig")
	signed, err := policy.Open(data, signature)
	if err != nil {
		t.Fatal(err)
	}
	s := newScene()
	signed.Evidence = s.evidence
	if r := s.gate.Rule(s.subject, []*policy.Signed{signed}); r.Permit == nil {
		t.Fatal(r.Cause)
	}
	if !bytes.Equal(s.sign(t).Bytes, data) {
		t.Errorf("the encoding has changed:\n%s", s.sign(t).Bytes)
	}
	doc := string(readFile(t, "../docs/formats.md"))
	for _, part := range []string{string(data), string(signature), signed.ID, publicKey("ada")} {
		if !strings.Contains(doc, part) {
			t.Errorf("docs/formats.md lacks:\n%s", part)
		}
	}
}

func readFile(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestParseRefuses(t *testing.T) {
	good := string(readFile(t, "testdata/grant.json"))
	for _, c := range []struct{ old, new, want string }{
		{`"uses": 0`, `"uses": 1, "uses": 0`, `line 17: "uses" appears twice`},
		{`"uses": 0`, `"uses": 1, "\u0075ses": 0`, `appears twice`},
		{`"uses": 0`, `"Uses": 0`, `"Uses" is not a known key`},
		{`"name": "send"`, `"name": "send", "all": true`, `"jobs/0/all" is not a known key`},
		{`"uses": 0`, `"uses": "0"`, `wrong type`},
		{`"uses": 0`, `"uses": -1`, `negative`},
		{`"uses": 0`, `"uses": 0, "lifts": [1]`, `only a resolve`},
		{`"name": "send"`, `"name": "send", "result": "r"`, `does not belong in a grant`},
		{`"version": 1`, `"version": 2`, `upgrade Sluice`},
		{`"version": 1,`, ``, `no format version`},
		{`"grant"`, `"Grant"`, `its kind`},
		{`"2027-01-04T16:00:00Z"`, `null`, `expires_at`},
		{`"2027-01-04T16:00:00Z"`, `"2027-01-04 16:00"`, `wrong type or form`},
		{`"jobs": [`, `"jobs": [{"name": "send"},`, `twice`},
		{"{", "\ufeff{", `byte-order mark`},
		{good, good + "{}", `not valid JSON`},
		{good, good + strings.Repeat(" ", policy.MaxSize), `larger than`},
	} {
		if _, err := policy.Parse([]byte(strings.Replace(good, c.old, c.new, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60s: got %v, want %q", c.new, err, c.want)
		}
	}
}

// What parses can be written again, and then reads the same.
func FuzzParse(f *testing.F) {
	f.Add(readFile(f, "testdata/grant.json"))
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := policy.Parse(data)
		if err != nil {
			return
		}
		once, err := d.Encode()
		if err != nil {
			t.Fatal(err)
		}
		again, _ := policy.Parse(once)
		if twice, err := again.Encode(); err != nil || !bytes.Equal(once, twice) {
			t.Fatalf("%v:\n%s\n%s", err, once, twice)
		}
	})
}
