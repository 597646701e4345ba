//go:build unix

package main

import (
	"fmt"
	"log"
	"strings"
)

// A project is one graph of jobs, written for Sluice and for go-task.
type project struct {
	files map[string]string
	// leaf needs nothing, and script is a file that only it depends on.
	leaf, script string
}

const (
	levels = 5
	// gatedJob has an effect, and runs only when named.
	gatedJob = "gated"
	effects  = `package policy

effects: feed: {kind: "external_api", hosts: ["feeds.example.com:443"], reversible: true, outbound: false}
`
	module   = "module: \"bench.example/repo\"\nlanguage: version: \"v0.12.0\"\n"
	template = `package lib

#Step: {
	#n:          int
	description: "Step \(#n)"
	run: ["/bin/true"]
	timeout: *"5m" | string
	env: STEP: "\(#n)"
	...
}
`
)

func jobName(i int) string { return fmt.Sprintf("job-%d", i) }

func generate(shape string, n int) project {
	p := project{leaf: jobName(0), script: "jobs/job-0/notes.sh", files: map[string]string{"policy/effects.cue": effects, "cue.mod/module.cue": module}}
	p.files["jobs/gated/job.cue"] = "package jobs\n\njobs: gated: {run: [\"/bin/true\"], effects: [\"feed\"]}\n"
	// need returns the job that job i needs, which is negative for none.
	need := func(i int) int { return i - max(n/levels, 1) }
	trigger := func(i int) string {
		if need(i) < 0 {
			return `fresh: "30d"`
		}
		return fmt.Sprintf("needs: [%q]", jobName(need(i)))
	}
	const imports = "package jobs\n\nimport \"bench.example/repo/lib\"\n\n"
	switch shape {
	case "chain":
		need = func(i int) int { return i - 1 }
		fallthrough
	case "dirs":
		for i := range n {
			dir := "jobs/" + jobName(i)
			p.files[dir+"/notes.sh"] = fmt.Sprintf("echo step %d\n", i)
			p.files[dir+"/job.cue"] = fmt.Sprintf("package jobs\n\njobs: %q: {\n\tdescription: \"Step %d\"\n\trun: [\"/bin/true\"]\n\ttimeout: \"5m\"\n\tenv: STEP: \"%[2]d\"\n\t%s\n}\n", jobName(i), i, trigger(i))
		}
	case "template":
		p.files["lib/step.cue"] = template
		p.files[p.script] = "echo step\n"
		p.files["jobs/job-0/job.cue"] = imports + `jobs: "job-0": lib.#Step & {#n: 0, fresh: "30d"}` + "\n"
		p.files["jobs/all/jobs.cue"] = fmt.Sprintf(`package jobs

import (
	"list"
	"bench.example/repo/lib"
)

for i in list.Range(1, %d, 1) {
	jobs: "job-\(i)": lib.#Step & {
		#n: i
		if i < %d {fresh: "30d"}
		if i >= %[2]d {needs: ["job-\(i-%[2]d)"]}
	}
}
`, n, -need(0))
	case "mixed":
		// Teams of ten jobs, with a template, inputs, a schema, and a scheduled job that has an effect.
		p.files["lib/step.cue"], p.script = template, "jobs/team-0/notes.sh"
		need = func(i int) int {
			if i%10 == 0 || i%10 == 9 {
				return -1
			}
			return i/10*10 + (i%10-1)/2
		}
		for i := range n {
			dir, more := fmt.Sprintf("jobs/team-%d", i/10), trigger(i)
			switch i % 10 {
			case 0:
				p.files[dir+"/jobs.cue"], p.files[dir+"/notes.sh"] = imports, strings.Repeat("echo a line of a script\n", 80)
				more += `, outputs: "n.json": {optional: true, schema: {count: int & >=0}}`
			case 9:
				more = fmt.Sprintf(`schedule: "%d 4 29 2 *", timezone: "Europe/Berlin", effects: ["feed"]`, i/10%60)
			}
			p.files[dir+"/jobs.cue"] += fmt.Sprintf("jobs: %q: lib.#Step & {#n: %d, inputs: {team: %d, tags: [\"a\", \"b\"]}, %s}\n", jobName(i), i, i/10, more)
		}
	default:
		log.Panicf("there is no shape %q", shape)
	}

	var tasks, all strings.Builder
	for i := range n {
		fmt.Fprintf(&tasks, "  %s:\n    desc: Step %d\n    env: {STEP: \"%[2]d\"}\n    cmds: [/bin/true]\n", jobName(i), i)
		if need(i) >= 0 {
			fmt.Fprintf(&tasks, "    deps: [%s]\n", jobName(need(i)))
		}
		// A task that is needed is reached through the one that needs it.
		if shape != "chain" || i == n-1 {
			fmt.Fprintf(&all, "      - %s\n", jobName(i))
		}
	}
	p.files["Taskfile.yml"] = "version: '3'\nrun: once\ntasks:\n  default:\n    deps:\n" + all.String() + tasks.String()
	return p
}
