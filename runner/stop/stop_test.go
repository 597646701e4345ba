package stop

import (
	"reflect"
	"testing"

	"github.com/sluice-ci/sluice/internal/forge"
)

func TestWhatIsNotUnderstoodHaltsEverything(t *testing.T) {
	const denial = `<!-- sluice {"kind":"deny","job":"send"} -->`
	all := Stop{Kind: Halt}
	for _, c := range []struct {
		name, label, body string
		want              Stop
	}{
		{"a denial", Label, denial + "\r\nwords", Stop{Kind: Deny, Job: "send"}},
		{"one job's halt", HaltLabel, `<!-- sluice {"kind":"halt","job":"send"} -->`, Stop{Kind: Halt, Job: "send"}},
		{"an issue from a phone", HaltLabel, "", all},
		{"a denial that was given the halt's label", HaltLabel, denial, all},
		{"a marker inside the reason", HaltLabel, "stop\n" + `<!-- sluice {"kind":"halt","job":"none"} -->`, all},
		{"a damaged marker", Label, `<!-- sluice {"kind":"deny","job":} -->`, all},
		{"a denial of no job", Label, `<!-- sluice {"kind":"deny"} -->`, all},
		{"a revocation of no grant", Label, `<!-- sluice {"kind":"revoke"} -->`, all},
	} {
		if got := parse(forge.Issue{Body: c.body}, c.label); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}
