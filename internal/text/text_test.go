package text

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestEscapers(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Line("a\nb\x1b[2J"), "a b\ufffd[2J"},
		{Line("  ::error::x ##[error]"), "  : :error::x ## [error]"},
		{Lines("a\r\n::stop::\tb"), "a\n: :stop::\tb"},
		{Code("a `b` | c"), "`` a `b` ∣ c ``"},
		{Block("", "```\n# x"), "````\n```\n# x\n````\n"},
		{strings.ReplaceAll(Prose("@team <b> [x](https://y) #1 www.z"), "\u2060", "^"), `\@^team &lt;b\> \[x\](https\:^//y) \#^1 www\.^z`},
		{strings.ReplaceAll(Prose("GH-1 high-level gh-"), "\u2060", "^"), `GH\-^1 high-level gh-`},
		{Clip("héllo", 5), "h…"},
		{Nearest("mial", []string{"mail", "mall-feed"}), "mail"},
		{Nearest("zzz", []string{"mail"}), ""},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestDecodeHonoursAByteOrderMark(t *testing.T) {
	for _, saved := range []string{"hi", "\xef\xbb\xbfhi", "\xff\xfeh\x00i\x00", "\xfe\xff\x00h\x00i"} {
		if got, err := Decode([]byte(saved)); err != nil || string(got) != "hi" {
			t.Errorf("%q: %q, %v", saved, got, err)
		}
	}
}

func FuzzLine(f *testing.F) {
	for _, seed := range []string{"::a", " \t::a", ":::a", "###[[a", "\u00a0::a", "a\xffb\x9b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		line := Line(s)
		if !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) || strings.HasPrefix(strings.TrimSpace(line), "::") || strings.Contains(line, "##[") {
			t.Fatalf("%q became %q", s, line)
		}
	})
}
