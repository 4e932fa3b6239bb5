package graph

import (
	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/state"
)

// Behavior is the drawing of one behavior, for a caller that lays it out itself.
// Its text is the user's, and is not escaped.
type Behavior struct {
	Name string `json:"name"`
	// Nodes begin with the start.
	Nodes []Node `json:"nodes"`
	Edges []Edge `json:"edges"`
}

// Node is a step, or where a behavior starts or ends.
type Node struct {
	ID string `json:"id"`
	// Kind is "start", "step", "end" or "fail".
	Kind string `json:"kind"`
	// Step is a step's key in metrics.FlowFigures.Steps, and empty for other kinds.
	Step string `json:"step,omitempty"`
	// Label is a title, and then what a step does.
	Label []string `json:"label"`
	// Calls names the behaviors that a step calls.
	Calls []string `json:"calls,omitempty"`
}

// Edge joins two nodes of a behavior, by their ids.
type Edge struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Label string `json:"label,omitempty"`
	// Key is what metrics.FlowFigures.Taken counts it by.
	Key state.Edge `json:"key"`
}

// Mask hides secrets that are written out in the labels.
func Mask(behaviors []Behavior, secrets []string) {
	for _, b := range behaviors {
		for _, n := range b.Nodes {
			for i, line := range n.Label {
				n.Label[i] = redact.Values(line, secrets)
			}
		}
		for i, e := range b.Edges {
			b.Edges[i].Label = redact.Values(e.Label, secrets)
		}
	}
}

// Behaviors returns each behavior of the graph by itself.
func (g *Graph) Behaviors() []Behavior {
	all := make([]Behavior, len(g.clusters))
	for i, c := range g.clusters {
		all[i] = Behavior{Name: c.name, Edges: c.ways}
		for _, n := range c.nodes {
			node := Node{ID: n.id, Kind: "fail", Label: n.label, Calls: c.calls[n.id]}
			switch n.shape {
			case stepShape:
				node.Kind, node.Step = "step", n.label[0]
			case terminalShape:
				node.Kind = n.label[0]
			case failShape:
			}
			all[i].Nodes = append(all[i].Nodes, node)
		}
	}
	return all
}
