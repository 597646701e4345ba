package main

import (
	"fmt"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/text"
)

func printProblems(env *env, problems cue.Problems) {
	if len(problems) > 0 {
		fmt.Fprintf(env.stderr, "%s\n%s\n", text.Lines(problems.Error()), text.Count(len(problems), "problem"))
	}
	annotate(env, "error", problems)
}

func printWarnings(env *env, warnings cue.Problems) {
	for _, p := range warnings {
		fmt.Fprintln(env.stderr, text.Lines("warning: "+p.Error()))
	}
	annotate(env, "warning", warnings)
}

// annotate has Actions show each problem on its line. The runner reads commands
// from stderr too, which leaves stdout to --json.
func annotate(env *env, level string, problems cue.Problems) {
	if env.getenv("GITHUB_ACTIONS") != "true" {
		return
	}
	data := strings.NewReplacer("%", "%25", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	for _, p := range problems {
		place := "file=" + property.Replace(text.Line(p.File))
		if p.Line > 0 {
			place += fmt.Sprintf(",line=%d,col=%d", p.Line, max(p.Column, 1))
		}
		message := strings.TrimPrefix(p.Error(), p.Position.String()+": ")
		fmt.Fprintf(env.stderr, "::%s %s::%s\n", level, place, data.Replace(text.Lines(message)))
	}
}
