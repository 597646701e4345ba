package diff

import (
	"fmt"

	"github.com/sluice-ci/sluice/internal/render"
)

const (
	// maxNodes and maxEdges are what a graph can hold and still be read;
	// beyond openNodes, or with no edge, it is folded.
	maxNodes  = 30
	maxEdges  = 100
	openNodes = 12
)

// graph draws the affected jobs, what they need and the effects that they reach.
func (r *Report) graph() render.Section {
	g, index := &render.Graph{}, map[string]int{}
	node := func(key string, n render.Node) (int, bool) {
		if _, known := index[key]; !known && len(g.Nodes) < maxNodes {
			index[key], g.Nodes = len(g.Nodes), append(g.Nodes, n)
		}
		i, known := index[key]
		return i, known
	}
	drawn := r.Jobs[:min(len(r.Jobs), maxNodes*2/3)]
	tones := map[Kind]render.Tone{Added: render.Good, Changed: render.Warn, Removed: render.Bad, Invalid: render.Bad}
	for _, job := range drawn {
		n := render.Node{Label: job.Name, Tone: tones[job.Change]}
		if n.Tone != render.Plain {
			n.Label += " (" + string(job.Change) + ")"
		}
		node(job.Name, n)
	}
	for i, job := range drawn {
		manifest := valid(r.head, job.Name)
		if manifest == nil {
			continue
		}
		for _, name := range manifest.After {
			if from, ok := node(name, render.Node{Label: name, Tone: render.Faint}); ok && len(g.Edges) < maxEdges {
				g.Edges = append(g.Edges, [2]int{from, i})
			}
		}
		for _, e := range manifest.Effects {
			if to, ok := node(effectField+e.Name, render.Node{Label: "effect " + e.Name, Round: true}); ok && len(g.Edges) < maxEdges {
				g.Edges = append(g.Edges, [2]int{i, to})
			}
		}
	}
	s := render.Section{Title: "Jobs affected", Graph: g}
	if len(g.Nodes) > openNodes || len(g.Edges) == 0 {
		s.Fold = "a graph"
	}
	if len(drawn) < len(r.Jobs) {
		s.Fold = fmt.Sprintf("a graph of %d of %d jobs", len(drawn), len(r.Jobs))
	}
	return s
}
