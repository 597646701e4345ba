package diff

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice-ci/sluice/cue"
)

// A Field is one of a manifest that differs. A side that lacks it is empty.
type Field struct {
	Name   string `json:"name"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// effectField starts the names of the fields that a job takes from the policy.
const effectField = "effects."

// blankJob is what a new job is compared with, so that defaults go unsaid.
func blankJob() *cue.Job {
	return &cue.Job{Autonomy: cue.Autonomous, Approval: cue.Session, Timezone: "UTC", Timeout: 10 * time.Minute, Retries: 1, BlockAfter: 3}
}

func changedFields(old, now *cue.Job) (fields []Field) {
	before, after := fieldsOf(old), fieldsOf(now)
	// An effect's own fields are news only where the job had it and keeps it.
	for _, was := range old.Effects {
		for _, is := range now.Effects {
			if was.Name == is.Name {
				addEffect(before, was)
				addEffect(after, is)
			}
		}
	}
	for _, name := range keysOfBoth(before, after) {
		if before[name] != after[name] {
			fields = append(fields, Field{name, before[name], after[name]})
		}
	}
	return fields
}

// fieldsOf writes each field as a manifest would, and an unset one as "".
func fieldsOf(j *cue.Job) map[string]string {
	var needs []string
	for _, need := range j.Needs {
		if needs = append(needs, need.Job); need.Output != "" {
			needs[len(needs)-1] += "/" + need.Output
		}
	}
	f := map[string]string{
		"description": literal(j.Description), "owner": literal(j.Owner), "run": literal(j.Run),
		"schedule": literal(j.Schedule), "timezone": literal(j.Timezone), "lateness": span(j.Lateness), "fresh": span(j.Fresh),
		"needs": literal(needs), "autonomy": literal(j.Autonomy), "effects": literal(j.EffectNames()), "approval": literal(j.Approval),
		"sources": literal(j.Sources), "reads": literal(j.Reads), "checks": literal(j.Checks),
		"timeout": span(j.Timeout), "retries": literal(j.Retries), "pauseWhenIdle": span(j.PauseWhenIdle),
		"answer": string(j.Answer), "judges": literal(j.Judges), "proposes": literal(j.Proposes), "trigger": literal(j.Trigger), "ask": literal(j.Ask),
	}
	if j.CatchUpAll {
		f["catchUp"] = `"all"`
	}
	if j.BlockAfter > 0 {
		f["blockAfter"] = literal(j.BlockAfter)
	}
	for name, value := range j.Env {
		f["env."+name] = fmt.Sprintf("%q", value)
	}
	for name, output := range j.Outputs {
		f["outputs."+name] = literal(output)
	}
	var inputs map[string]jsontext.Value
	if err := json.Unmarshal(j.Inputs, &inputs); err != nil {
		f["inputs"] = string(j.Inputs)
	}
	for name, value := range inputs {
		f["inputs."+name] = string(value)
	}
	return f
}

func addEffect(f map[string]string, e *cue.Effect) {
	prefix := effectField + e.Name + "."
	f[prefix+"hosts"], f[prefix+"secrets"] = literal(e.Hosts), literal(e.Secrets)
	for _, t := range traits(e) {
		f[prefix+t.name] = t.value
	}
}

// literal is v as JSON, which CUE reads too, or "" for an empty string or list.
func literal[T any](v T) string {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.SpaceAfterComma(true), jsontext.SpaceAfterColon(true))
	switch s := string(data); {
	case err != nil:
		return fmt.Sprint(v)
	case s == `""` || s == "[]" || s == "null":
		return ""
	default:
		return s
	}
}

func span(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return literal(cue.FormatDuration(d))
}
