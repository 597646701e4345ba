package cue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/internal/text"
)

// maxSuggestions bounds the searches among all job names, which would otherwise
// take quadratic time.
const maxSuggestions = 50

// A graph joins the job directories and checks the rules that span jobs.
type graph struct {
	dirs   []*directory
	byName map[string]*node
	names  []string // sorted
	order  []*node  // each after those in its After
	hides  bool     // a missing name may lie in a broken directory

	suggestions int
	visits      int
	stack       []*node
}

func link(dirs []*directory) *graph {
	g := &graph{dirs: dirs, byName: make(map[string]*node, len(dirs))}
	g.index()
	for _, name := range g.names {
		g.checkReferences(g.byName[name])
	}
	for _, name := range g.names {
		g.fillAfter(g.byName[name])
	}
	for _, name := range g.names {
		if n := g.byName[name]; n.visit == 0 {
			g.visit(n)
		}
	}
	for _, n := range g.order {
		g.checkUpstream(n)
	}
	g.checkCaps()
	return g
}

func (g *graph) index() {
	for _, d := range g.dirs {
		g.hides = g.hides || d.hides
		for _, n := range d.nodes {
			first := g.byName[n.Name]
			if first == nil {
				g.byName[n.Name] = n
				continue
			}
			for _, pair := range [][2]*node{{first, n}, {n, first}} {
				pair[0].dir.add(pair[0].value, fmt.Sprintf("job %q is also defined at %s", n.Name, text.Line(pair[1].Pos.String())), "rename one of them")
			}
		}
	}
	for _, d := range g.dirs {
		if len(d.nodes) > 0 || len(d.problems) == 0 {
			continue
		}
		// It must not take the name of a real job, which it would then stop.
		name := d.standInName()
		for i := len(g.byName); g.byName[name] != nil; i++ {
			name = fmt.Sprintf("%s-invalid-%d", d.standInName(), i)
		}
		n := &node{Job: &Job{Name: name, Dir: d.path, Pos: d.problems[0].Position}, dir: d, value: &value{}}
		d.nodes, g.byName[name] = []*node{n}, n
	}
	g.names = slices.Sorted(maps.Keys(g.byName))
}

// find returns the job that a value of n names, or nil.
func (g *graph) find(n *node, at *value, name string) *node {
	target := g.byName[name]
	if target == nil && (!g.hides || !isName(name)) {
		n.dir.add(at, "there is no job "+quote(name), g.suggest(&n.dir.report, name, g.names, "define it in a directory under jobs/"))
	}
	return target
}

func (g *graph) suggest(r *report, name string, known []string, otherwise string) string {
	if g.suggestions++; g.suggestions > maxSuggestions {
		return otherwise
	}
	return r.suggest(name, known, otherwise)
}

// findOutput checks a value of the form "job" or "job/output".
func (g *graph) findOutput(n *node, at *value) {
	name, output, named := strings.Cut(at.Text, "/")
	target := g.find(n, at, name)
	if target == nil || !named || output == AnswerOutput {
		return
	}
	// A broken job's outputs are not known.
	if _, ok := target.Outputs[output]; !ok && !target.value.holdsBroken() && !n.dir.full() {
		n.dir.add(at, fmt.Sprintf("job %q has no output %s", name, quote(output)),
			g.suggest(&n.dir.report, output, slices.Sorted(maps.Keys(target.Outputs)), "declare it under that job's outputs"))
	}
}

func (g *graph) checkReferences(n *node) {
	for _, need := range n.value.get("needs").kids() {
		g.findOutput(n, need)
	}
	signal := n.value.get("trigger").get("signal")
	if v := signal.get("output"); v.sound() && !strings.Contains(v.Text, "/") {
		n.dir.add(v, quote(v.Text)+" names no output", `write "job/output"`)
	} else if v.sound() {
		g.findOutput(n, v)
		name, output, _ := strings.Cut(v.Text, "/")
		if source := g.byName[name]; source != nil && source.Outputs[output].Private && n.Trigger != nil && n.Trigger.Weight != 0 {
			n.dir.add(n.value.get("trigger").at("weight"), "the score is public, and would reveal the number in the private output "+quote(v.Text), "remove weight")
		}
	}
	for _, v := range []*value{signal.get("failing"), signal.get("sinceSuccess")} {
		if v.sound() {
			g.find(n, v, v.Text)
		}
	}
	if n.Judges == "" {
		return
	}
	switch judged := g.find(n, n.value.at("judges"), n.Judges); {
	case judged == nil:
	case judged.judge == nil:
		judged.judge = n
	default:
		for _, pair := range [][2]*node{{judged.judge, n}, {n, judged.judge}} {
			pair[0].dir.add(pair[0].value.at("judges"), fmt.Sprintf("job %q is also judged by %q", n.Judges, pair[1].Name), "keep one judge")
		}
	}
}

func (g *graph) fillAfter(n *node) {
	for _, need := range n.Needs {
		n.After = append(n.After, need.Job)
		if up := g.byName[need.Job]; up != nil && up.judge != nil && up.judge != n {
			n.After = append(n.After, up.judge.Name)
		}
	}
	if n.Judges != "" {
		n.After = append(n.After, n.Judges)
	}
	n.After = sortedSet(n.After)
}

// visit is Tarjan's search, which yields the order and the cycles at once.
func (g *graph) visit(n *node) {
	g.visits++
	n.visit, n.low, n.onStack = g.visits, g.visits, true
	bottom := len(g.stack)
	g.stack = append(g.stack, n)
	for _, name := range n.After {
		switch up := g.byName[name]; {
		case up == nil:
		case up.visit == 0:
			g.visit(up)
			n.low = min(n.low, up.low)
		case up.onStack:
			n.low = min(n.low, up.visit)
		}
	}
	if n.low != n.visit {
		return
	}
	group := g.stack[bottom:]
	if len(group) > 1 || slices.Contains(n.After, n.Name) {
		g.refuseCycle(group)
	}
	for _, member := range group {
		member.onStack = false
	}
	g.order, g.stack = append(g.order, group...), g.stack[:bottom]
}

// refuseCycle also cuts the cycle, so that no walk along After can loop.
func (g *graph) refuseCycle(group []*node) {
	var names []string
	for _, n := range group[:min(len(group), 10)] {
		names = append(names, n.Name)
	}
	if len(group) > len(names) {
		names = append(names, "…")
	}
	cause := "is in a cycle of jobs that wait for each other: " + strings.Join(names, ", ")
	for _, n := range group {
		n.dir.add(n.value.at("needs"), cause, "remove one of these needs; a job also waits for the job it judges, and for the judges of its needs")
		n.After, n.Needs = nil, nil
	}
}

// checkUpstream keeps effects away from what no reviewer of a grant saw. The
// jobs that n needs have been checked before it.
func (g *graph) checkUpstream(n *node) {
	via := &n.cameVia
	for _, need := range n.Needs {
		up := g.byName[need.Job]
		if need.Output == AnswerOutput || up != nil && need.Job != n.Judges && (up.value.has("answer") || up.judge != nil || up.Judges != "") {
			via.answer = need.Job
		}
		if up != nil {
			if up.Trigger != nil {
				via.template = up.Name
			}
			via.template, via.answer = cmp.Or(via.template, up.cameVia.template), cmp.Or(via.answer, up.cameVia.answer)
		}
	}
	if judged := g.byName[n.Judges]; judged != nil {
		if via.template = cmp.Or(via.template, judged.cameVia.template); judged.Trigger != nil {
			via.template = judged.Name
		}
	}
	if len(n.Effects) == 0 {
		return
	}
	if via.template != "" {
		n.dir.add(n.value.at("needs"), fmt.Sprintf("a job with effects cannot depend on the template %q: what starts on a signal must never reach the world", via.template),
			"remove that dependency, or the effects")
	}
	if via.answer != "" && !n.value.has("approval") {
		n.dir.add(n.value.at("effects"), fmt.Sprintf("has effects downstream of the answer of %s, but does not state its approval", quote(via.answer)),
			`add approval: "content", so that a person reads what it sends`)
	}
}

// checkNeverGraduate refuses a name that forbids nothing: it is likely misspelt,
// which would let the real one graduate.
func (g *graph) checkNeverGraduate(r *report, v *value, p *Policy) {
	entries := v.get("neverGraduate").kids()
	if g.hides || len(entries) == 0 {
		return
	}
	known := slices.AppendSeq(slices.Clone(g.names), maps.Keys(p.Effects))
	for _, kind := range shapes().policy.child("effects").elem.child("kind").alts {
		known = append(known, kind.literal)
	}
	slices.Sort(known)
	for _, entry := range entries {
		if _, ok := slices.BinarySearch(known, entry.Text); !ok {
			r.add(entry, quote(entry.Text)+" is not a kind, an effect or a job", g.suggest(r, entry.Text, known, "remove it"))
		}
	}
}

func (g *graph) config(p *Policy) *Config {
	c := &Config{Policy: p, Jobs: make([]*Job, len(g.order)), byName: make(map[string]*Job, len(g.order))}
	for _, d := range g.dirs {
		d.assignProblems()
		c.Problems = append(c.Problems, d.problems...)
	}
	c.Problems = inFileOrder(c.Problems)
	for i, n := range g.order {
		c.Jobs[i], c.byName[n.Name] = n.Job, n.Job
	}
	return c
}
