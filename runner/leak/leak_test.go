package leak

import (
	"strings"
	"testing"
)

func TestLines(t *testing.T) {
	large := strings.Repeat(`{"k": "\xff"}, `, 200_000)
	x := Index(map[string]string{"a": "  ada@example.com\r\n}\nada@example.com, admin\n", "b": large}, 4)
	for s, want := range map[string]string{
		"to ada@example.com.":          "to ***.",
		"ada@example.com, admin } end": "*** } end",
		"<" + large + ">":              "<*** >",
		"ada@example.org":              "ada@example.org",
	} {
		if got := x.Mask(s); got != want {
			t.Errorf("Mask(%.40q) = %.40q, want %q", s, got, want)
		}
		if got := x.In(s, ""); got != (s != want) {
			t.Errorf("In(%.40q) = %v", s, got)
		}
		if x.In(s, s) {
			t.Errorf("%.40q leaks although it is public", s)
		}
	}
}
