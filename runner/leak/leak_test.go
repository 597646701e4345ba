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

func TestWholeIgnoresLineEnds(t *testing.T) {
	// The last is what a tool that adds carriage returns makes of a file that has them.
	ends := []string{"\n", "\r\n", "\r", "\r\r\n"}
	for _, theirs := range ends {
		private := map[string]string{"list": "first" + theirs + "second" + theirs}
		for _, ours := range ends {
			if !Whole(private, []byte("first"+ours+"second")) {
				t.Errorf("a copy with %q for %q is not found", ours, theirs)
			}
		}
		if Whole(private, []byte("first"+theirs)) {
			t.Errorf("a part with %q counts as the whole", theirs)
		}
	}
}

func TestInReadsUTF16(t *testing.T) {
	const line = "ada@example.com"
	x, wide := Index(map[string]string{"list": line}, 4), "\xff\xfe"+strings.Join(strings.Split(line, ""), "\x00")+"\x00"
	if !x.In(wide, "") {
		t.Error("a private line is not found")
	}
	if x.In(wide, line) || x.In(line, wide) {
		t.Error("a line leaks although it is public")
	}
}
