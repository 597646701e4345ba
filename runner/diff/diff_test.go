package diff

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/render"
)

// eachField changes the fields of the struct v one at a time, and calls check each time.
func eachField(v reflect.Value, skip []string, check func(name string)) {
	for field, value := range v.Fields() {
		if slices.Contains(skip, field.Name) {
			continue
		}
		if value.Kind() == reflect.Struct {
			eachField(value, nil, check)
			continue
		}
		old := reflect.ValueOf(value.Interface())
		value.Set(sample(value.Type()))
		check(field.Name)
		value.Set(old)
	}
}

// sample returns a value that is no default.
func sample(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	switch t.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString("other")
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(7 * time.Hour))
	case reflect.Uint8:
		v.SetUint('x')
	case reflect.Float64:
		v.SetFloat(0.7)
	case reflect.Slice:
		v = reflect.Append(v, sample(t.Elem()))
	case reflect.Map:
		v = reflect.MakeMap(t)
		v.SetMapIndex(sample(t.Key()), sample(t.Elem()))
	case reflect.Pointer:
		v = sample(t.Elem()).Addr()
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				value.Set(sample(field.Type))
			}
		}
	}
	return v
}

func testPolicy() *cue.Policy {
	return &cue.Policy{Quorum: 2, GraduateAfter: 3, Lifetimes: cue.Lifetimes{Window: time.Hour}, NeverGraduate: []string{"mail"},
		Heartbeat: "https://example.com/beat", Notify: []cue.NotifyTarget{{Secret: "HOOK"}},
		Approvers: map[string]cue.Approver{"ada": {ID: 1, Keys: []string{"one"}}},
		Effects:   map[string]*cue.Effect{"mail": {Name: "mail", Kind: cue.MovesMoney, MaxPerDay: 5}}}
}

func policyChanges(now *cue.Policy) (said []string) {
	comparePolicies(testPolicy(), now, func(d Direction, _ string, what render.Cell) { said = append(said, string(d)+": "+what.Text) })
	return said
}

// A field added to the schema must not change unseen.
func TestEveryFieldIsCompared(t *testing.T) {
	p, job := testPolicy(), blankJob()
	seen := func(name string) {
		if len(policyChanges(p)) == 0 {
			t.Errorf("a change to the policy's %s goes unreported", name)
		}
	}
	eachField(reflect.ValueOf(p).Elem(), nil, seen)
	eachField(reflect.ValueOf(p.Effects["mail"]).Elem(), []string{"Name"}, seen)
	eachField(reflect.ValueOf(job).Elem(), []string{"Name", "Dir", "Pos", "Problems", "After", "StatesApproval"}, func(name string) {
		if len(changedFields(blankJob(), job)) == 0 {
			t.Errorf("a change to a job's %s goes unreported", name)
		}
	})
}

func TestPolicyDirections(t *testing.T) {
	for want, change := range map[string]func(*cue.Policy){
		"widens: quorum goes from 2 to 1":                        func(p *cue.Policy) { p.Quorum = 1 },
		"narrows: quorum goes from 2 to 3":                       func(p *cue.Policy) { p.Quorum = 3 },
		"widens: publicLedger goes from false to true":           func(p *cue.Policy) { p.PublicLedger = true },
		"widens: toolPaths gains /opt":                           func(p *cue.Policy) { p.ToolPaths = []string{"/opt"} },
		"widens: lifetimes.window goes from 1h to 2h":            func(p *cue.Policy) { p.Lifetimes.Window *= 2 },
		"widens: neverGraduate loses mail":                       func(p *cue.Policy) { p.NeverGraduate = nil },
		"widens: graduateAfter goes from 3 to 1":                 func(p *cue.Policy) { p.GraduateAfter = 1 },
		"widens: notify loses the address in the secret HOOK":    func(p *cue.Policy) { p.Notify = nil },
		"alters: heartbeat goes from https://example.com/beat t": func(p *cue.Policy) { p.Heartbeat = "" },
		"widens: runnerKeys gains k":                             func(p *cue.Policy) { p.RunnerKeys = []cue.RunnerKey{{Key: "k"}} },
		"widens: approver ada becomes another account":           func(p *cue.Policy) { p.Approvers["ada"] = cue.Approver{ID: 2, Keys: []string{"one"}} },
		"widens: maxPerDay goes from 5 to unlimited":             func(p *cue.Policy) { p.Effects["mail"].MaxPerDay = 0 },
		"widens: kind goes from moves_money to sends_email":      func(p *cue.Policy) { p.Effects["mail"].Kind = cue.SendsEmail },
		"widens: reversible goes from false to true":             func(p *cue.Policy) { p.Effects["mail"].Reversible = true },
		"widens: idempotent goes from false to true":             func(p *cue.Policy) { p.Effects["mail"].Idempotent = true },
		"narrows: outbound goes from false to true":              func(p *cue.Policy) { p.Effects["mail"].Outbound = true },
	} {
		p := testPolicy()
		if change(p); len(policyChanges(p)) != 1 || !strings.HasPrefix(policyChanges(p)[0], want) {
			t.Errorf("got %q, want %q", policyChanges(p), want)
		}
	}
}

func TestJobWeakenings(t *testing.T) {
	strict := &cue.Job{Approval: cue.EachRun, Autonomy: cue.Supervised, Outputs: map[string]cue.Output{"list": {Private: true}}}
	loose := &cue.Job{Approval: cue.Session, Autonomy: cue.Autonomous, Outputs: map[string]cue.Output{"list": {}}, Judges: "triage"}
	var said []string
	note := func(_ Direction, what render.Cell) { said = append(said, what.Text) }
	compareJob(strict, loose, note)
	compareJob(loose, strict, note)
	want := []string{"approval goes from each-run to session", "autonomy goes from supervised to autonomous",
		"answers the handoffs of triage in place of a person", "output list is no longer private"}
	if !slices.Equal(said, want) {
		t.Errorf("got %q, want %q", said, want)
	}
}

func TestRangesLoseNoName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`(a|b-)0?1?[0-9]`), 0, 40, rapid.ID).Draw(t, "names")
		var expanded []string
		for _, entry := range ranges(names) {
			name, last, isRange := strings.Cut(entry, " … ")
			for expanded = append(expanded, name); isRange && name != last && len(expanded) < 100; expanded = append(expanded, name) {
				stem, n := strings.TrimRight(name, "0123456789"), 0
				for _, digit := range name[len(stem):] {
					n = n*10 + int(digit-'0')
				}
				name = fmt.Sprintf("%s%0*d", stem, len(name)-len(stem), n+1)
			}
		}
		if slices.Sort(expanded); !slices.Equal(expanded, slices.Sorted(slices.Values(names))) {
			t.Fatalf("%q stands for %q", ranges(names), expanded)
		}
	})
}

func TestExcerptsKeepTheDifference(t *testing.T) {
	same := strings.Repeat("é", 1000)
	if a, b := excerpts(same+"old"+same, same+"new"+same); !strings.Contains(a, "éoldé") || !strings.Contains(b, "énewé") || len(b) > maxValue {
		t.Errorf("got %q and %q", a, b)
	}
}
