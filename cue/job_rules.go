package cue

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

const defaultBlockAfter = 3

// job builds a job from a value that has been conformed, and checks the rules
// that need no other job. p is nil where the policy could not be evaluated.
func (n *node) job(p *Policy) {
	v, j, r := n.value, n.Job, n.dir
	j.Description, j.Owner = v.get("description").text(), v.get("owner").text()
	j.Run = r.command(v.get("run"))
	j.Schedule, j.Timezone = v.get("schedule").text(), cmp.Or(v.get("timezone").text(), "UTC")
	n.schedule = r.schedule(v)
	j.CatchUpAll = v.get("catchUp").text() == "all"
	j.Lateness, j.Fresh, j.Timeout = r.duration(v.get("lateness")), r.duration(v.get("fresh")), r.duration(v.get("timeout"))
	j.Autonomy, j.Approval = Autonomy(v.get("autonomy").text()), Approval(v.get("approval").text())
	j.Retries, j.BlockAfter = v.get("retries").int(), v.get("blockAfter").int()
	j.Sources, j.Reads = r.globs(v.get("sources")), r.globs(v.get("reads"))
	j.Answer = Schema(v.get("answer").get("schema").text())
	j.Judges, j.Ask = v.get("judges").text(), v.get("ask").text()
	if j.StatesApproval = v.has("approval"); j.Judges != "" && j.Approval == Content {
		r.add(v.get("approval"), "a content grant cannot pin the handoff that a judge is given", `use approval: "each-run"`)
	}
	j.Inputs, j.Env = r.inputs(v.get("inputs")), r.env(v.get("env"))
	j.Outputs = r.outputs(v)
	j.Checks = r.checks(v.get("checks"), j.Outputs)
	j.Proposes = r.proposes(v.get("proposes").get("paths"))
	j.Trigger = r.trigger(v)

	for _, need := range sortedSet(v.get("needs").texts()) {
		name, output, _ := strings.Cut(need, "/")
		j.Needs = append(j.Needs, Need{name, output})
	}
	if idle := v.get("pauseWhenIdle"); idle.bool() {
		j.PauseWhenIdle = 7 * day
	} else if idle.text() != "false" {
		j.PauseWhenIdle = r.duration(idle)
	}
	if !v.has("run") && !v.has("ask") {
		r.add(v, "run is missing", `add the program and its arguments, as in run: ["sh", "job.sh"]`)
	}
	if p != nil {
		r.effects(j, v, p)
	}
}

func (r *report) effects(j *Job, v *value, p *Policy) {
	for _, name := range v.get("effects").kids() {
		if e := p.Effects[name.Text]; e == nil && !r.full() {
			r.add(name, "effect "+quote(name.Text)+" is not in the catalogue",
				r.suggest(name.Text, slices.Sorted(maps.Keys(p.Effects)), "declare it under effects in policy/"))
		} else if e != nil && !slices.Contains(j.Effects, e) {
			j.Effects = append(j.Effects, e)
		}
	}
	if len(j.Effects) == 0 {
		return
	}
	slices.SortFunc(j.Effects, func(a, b *Effect) int { return strings.Compare(a.Name, b.Name) })
	if j.BlockAfter == 0 && j.Irreversible() {
		j.BlockAfter = defaultBlockAfter
	}
	if len(j.Reads) > 0 {
		r.add(v.at("reads"), "a job with effects cannot have reads: what it sends would change without review",
			"list the files under sources, or read them in a job that this one needs")
	}
	if j.CatchUpAll && j.Irreversible() {
		r.add(v.at("catchUp"), `"all" would repeat an irreversible effect for every missed slot`, `use "latest"`)
	}
	if j.Timeout > p.RunBudget && p.RunBudget > 0 {
		r.add(v.at("timeout"), fmt.Sprintf("a timeout of %s exceeds the runBudget of %s, so its effects could never start", FormatDuration(j.Timeout), FormatDuration(p.RunBudget)),
			"shorten timeout, or raise runBudget in policy/")
	}
	secrets := j.Secrets()
	if len(secrets) > 0 && slices.Contains(j.Hosts(), anyHost) {
		r.add(v.at("effects"), "a job that reaches "+anyHost+" cannot hold a secret, and this one holds "+secrets[0], "split it into two jobs, or name the hosts")
	}
	for _, secret := range secrets {
		if variable := v.get("env").stated(secret); variable != nil {
			r.add(variable, "is also a secret of the job's effects", "remove it here; a secret never belongs in the repository")
		}
	}
}

func (r *report) command(v *value) []string {
	for i, word := range v.kids() {
		if strings.Contains(word.Text, "\x00") {
			r.add(word, "holds a NUL character", "remove it")
		} else if i == 0 && strings.TrimSpace(word.Text) == "" {
			r.add(word, "names no program", `start with the program, as in ["sh", "job.sh"]`)
		}
	}
	return v.texts()
}

func (r *report) inputs(v *value) []byte {
	if !v.sound() {
		return []byte("{}")
	}
	inputs := v.appendJSON(nil)
	if len(inputs) > maxInputBytes {
		r.add(v, fmt.Sprintf("is over the limit of %d MiB", maxInputBytes>>20), "keep the data in a file beside the job")
	}
	return inputs
}

func (r *report) env(v *value) map[string]string {
	if len(v.kids()) == 0 {
		return nil
	}
	env := map[string]string{}
	for _, variable := range v.kids() {
		if setByRunner(variable.Name) {
			r.add(variable, "Sluice sets this variable for every job", "use another name, or set it in the job's script")
		} else if strings.Contains(variable.Text, "\x00") {
			r.add(variable, "holds a NUL character", "remove it")
		}
		env[variable.Name] = variable.Text
	}
	return env
}

func (r *report) globs(v *value) []string {
	var globs []string
	for _, item := range v.kids() {
		glob, err := cleanGlob(item.Text)
		if err != nil {
			r.add(item, quote(item.Text)+" "+err.Error(), `write a glob from the repository's root, such as "docs/**"`)
		}
		globs = append(globs, glob)
	}
	return sortedSet(globs)
}

func (r *report) proposes(v *value) []string {
	for _, item := range v.kids() {
		glob, err := cleanGlob(item.Text)
		// A wildcard is no protected name, so this holds only if every match is protected.
		if err == nil && Protected(glob) {
			r.add(item, quote(item.Text)+" lies in a protected place",
				"propose other files; only people change code, policy, decisions, workflows and owners")
		}
	}
	return r.globs(v)
}

const outputNameHint = "use a file name or a relative path, with no part that starts with a dot"

func (r *report) outputs(job *value) map[string]Output {
	declared := job.get("outputs")
	if declared == nil && !job.has("judges") {
		return nil
	}
	outputs := map[string]Output{}
	if job.has("judges") {
		outputs[AnswerOutput] = Output{}
	}
	if declared == nil {
		return outputs
	}
	folded := map[string]string{}
	for _, v := range declared.Kids {
		outputs[v.Name] = Output{Schema: Schema(v.get("schema").text()), Optional: v.get("optional").bool(), Private: v.get("private").bool()}
		if !isOutputName(v.Name) {
			r.add(v, "this name is not allowed", outputNameHint)
			continue
		}
		parts, _ := foldPath(v.Name)
		name := strings.Join(parts, "/")
		if parts[0] == AnswerOutput && (v.Name != AnswerOutput || !job.has("judges")) {
			r.add(v, "this name is kept for the answer to a handoff", "use another name")
		} else if other, taken := folded[name]; taken {
			r.add(v, "is the same file as "+quote(other)+" on some systems", "use another name")
		}
		folded[name] = v.Name
	}
	for _, name := range slices.Sorted(maps.Keys(folded)) {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if other, taken := folded[dir]; taken {
				r.add(declared.at(folded[name]), "lies inside "+quote(other)+", which is a file", "use another name")
			}
		}
	}
	return outputs
}

func (r *report) checks(v *value, outputs map[string]Output) []Check {
	var checks []Check
	for _, item := range v.kids() {
		c := Check{Run: r.command(item.get("run")), Exists: item.get("exists").text(), NotIncreased: item.get("notIncreased").text()}
		r.exactlyOne(item, "run", "exists", "notIncreased")
		if c.Exists != "" && !isOutputName(c.Exists) {
			r.add(item.at("exists"), quote(c.Exists)+" is not a name that a job can leave", outputNameHint)
		}
		if _, declared := outputs[c.NotIncreased]; c.NotIncreased != "" && !declared && !r.full() {
			r.add(item.at("notIncreased"), quote(c.NotIncreased)+" is not an output, so there is no previous one to compare with",
				r.suggest(c.NotIncreased, slices.Sorted(maps.Keys(outputs)), "declare it under outputs"))
		}
		checks = append(checks, c)
	}
	return checks
}

func (r *report) exactlyOne(v *value, names ...string) {
	stated := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !v.has(name) })
	// A misspelt field has been reported already.
	if len(stated) > 1 || len(stated) == 0 && !v.holdsBroken() {
		r.add(v, "takes exactly one of "+either(names), "keep one here, and give any other an entry of its own")
	}
}
