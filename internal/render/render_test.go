package render

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestWithinKeepsWholeSectionsAndTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		doc, kept := Doc{Title: "Plan"}, Doc{Title: "Plan"}
		for range rapid.IntRange(1, 8).Draw(t, "sections") {
			s := Section{Title: strings.Repeat("@", rapid.IntRange(1, 90).Draw(t, "title")), Columns: []string{"A"}, Whole: rapid.Bool().Draw(t, "whole")}
			for range rapid.IntRange(0, 20).Draw(t, "items") {
				item := strings.Repeat("x", rapid.IntRange(1, 700).Draw(t, "size"))
				s.Add(Code(item))
				s.Lines = append(s.Lines, item)
			}
			if doc.Sections = append(doc.Sections, s); s.Whole {
				kept.Sections = append(kept.Sections, s)
			}
		}
		limit := rapid.IntRange(0, 60_000).Draw(t, "limit")
		got, ok := doc.Within(limit, "Read on elsewhere.")
		switch {
		case !ok && len(kept.Markdown())+cutNoteSize <= limit:
			t.Fatal("it gave up with room to spare")
		case !ok:
			return
		case len(got) > limit, strings.Count(got, "```")%2 != 0:
			t.Fatalf("%d bytes, or an open block", len(got))
		case (got != doc.Markdown()) != strings.HasSuffix(got, "Read on elsewhere.\n"):
			t.Fatal("it must say that it cut, and only then")
		}
		for _, s := range kept.Sections {
			if !strings.Contains(got, Doc{Sections: []Section{s}}.Markdown()) {
				t.Fatal("a whole section was cut")
			}
		}
	})
}

func TestOnlyWholeSectionsKeepLongCellsAndAllRows(t *testing.T) {
	long := strings.Repeat("x", 2*maxCell)
	for _, whole := range []bool{false, true} {
		s := Section{Columns: []string{"A"}, Rows: [][]Cell{{Mixed("a {}", long)}, {Text("second")}}, Limit: 1, Whole: whole}
		if got := (Doc{Sections: []Section{s}}).Markdown(); strings.Contains(got, long) != whole || strings.Contains(got, "second") != whole {
			t.Errorf("whole is %v, and it gave %s", whole, got)
		}
	}
}

func TestHostileTextIsInert(t *testing.T) {
	const hostile = "@team\n# a|b `<img>\"]"
	s := Section{Columns: []string{"A", "Unused"}, Rows: [][]Cell{{Mixed("is {} to {}.", hostile, "{}"), {}}}, Fold: hostile,
		Lines: []string{"```", "# b"}, Graph: &Graph{Nodes: []Node{{Label: hostile}}}}
	want := "<details><summary><code>@team # a|b `&lt;img&gt;&#34;]</code></summary>\n\n" +
		"| A |\n|---|\n| is `` @team # a∣b `<img>\"] `` to `{}`. |\n\n" +
		"````\n```\n# b\n````\n\n" +
		"```mermaid\nflowchart LR\n  n0[\"?team?? a?b ??img???\"]\n```\n\n</details>\n\n"
	if got := (Doc{Sections: []Section{s}}).Markdown(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestANarrowTerminalGetsLaterColumnsBelowTheirRow(t *testing.T) {
	s := Section{Columns: []string{"Job", "Unused", "State", "Why", "Command"}}
	s.Add(Code("send"), Text(""), Text("held"), Text("its grant ended, and the code has changed since"), Code("sluice approve send --ttl 3d --long"))
	s.Add(Code("write"), Text(""), Text("due"), Text(""), Code(""))
	const narrow = `JOB    STATE
send   held
    why: its grant ended, and
         the code has changed
         since
    command: sluice approve send --ttl 3d --long
write  due
`
	if got := (Doc{Sections: []Section{s}, Width: 30}).Terminal(false); got != narrow {
		t.Errorf("got\n%s", got)
	}
	if wide, free := (Doc{Sections: []Section{s}, Width: 98}).Terminal(false), (Doc{Sections: []Section{s}}).Terminal(false); wide != free {
		t.Errorf("a table that just fits is\n%swant\n%s", wide, free)
	}
}
