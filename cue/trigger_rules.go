package cue

import (
	"fmt"
	"regexp"
	"strings"
)

func (r *report) trigger(job *value) *Trigger {
	if !job.has("trigger") {
		if job.has("ask") {
			r.add(job.at("ask"), "only a template asks", "add a trigger, or remove ask")
		}
		return nil
	}
	if len(job.get("effects").kids()) > 0 {
		r.add(job.at("effects"), "a template cannot have effects: what starts on a signal must never reach the world",
			"remove effects, and let it ask a person or propose a pull request")
	}
	for _, name := range []string{"schedule", "fresh", "judges"} {
		if job.has(name) {
			r.add(job.at(name), "a template starts only in the initiative cycle", "remove "+name+"; the policy's initiative says when cycles run")
		}
	}
	if !job.has("run") && job.has("ask") && (len(job.get("checks").kids()) > 0 || job.has("proposes")) {
		r.add(job, "has checks or proposes, but nothing to run", "add run, or remove them")
	}
	v := job.get("trigger")
	return &Trigger{
		Signal: r.signal(v.get("signal")),
		Above:  v.get("above").number(), Priority: v.get("priority").number(), Weight: v.get("weight").number(),
	}
}

func (r *report) signal(v *value) Signal {
	if !v.sound() {
		return Signal{}
	}
	r.exactlyOne(v, "output", "failing", "sinceSuccess", "sinceChange", "issues", "lines")
	for _, pair := range [][2]string{{"output", "field"}, {"field", "output"}, {"section", "lines"}, {"match", "lines"}} {
		if v.has(pair[0]) && !v.has(pair[1]) {
			r.add(v.at(pair[0]), "works only together with "+pair[1], "add "+pair[1])
		}
	}
	s := Signal{
		Output: v.get("output").text(), Field: v.get("field").text(),
		Failing: v.get("failing").text(), SinceSuccess: v.get("sinceSuccess").text(),
		SinceChange: r.repoPath(v.get("sinceChange")), Issues: v.get("issues").text(),
		Lines: r.repoPath(v.get("lines")), Section: v.get("section").text(), Match: v.get("match").text(),
	}
	if len(s.Match) > maxPatternBytes {
		r.add(v.at("match"), fmt.Sprintf("is longer than %d bytes", maxPatternBytes), "shorten it")
	} else if _, err := regexp.Compile(s.Match); err != nil {
		r.add(v.at("match"), quote(s.Match)+" is not a regular expression", `use Go's syntax, and put \\ before a literal ( [ * + or ?`)
	}
	return s
}

func (r *report) repoPath(v *value) string {
	if !v.sound() {
		return ""
	}
	clean, err := cleanGlob(strings.TrimSuffix(v.Text, "/"))
	if err != nil || strings.ContainsAny(clean, "*?") {
		r.add(v, quote(v.Text)+" is not a plain path in the repository", `write it from the root, with no wildcard, as in "docs/decisions.md"`)
	}
	return clean
}
