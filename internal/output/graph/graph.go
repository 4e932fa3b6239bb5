// Package graph draws a configuration's behaviors, as Graphviz DOT, as Mermaid, or as data for the dashboard.
//
// Labels are source text, never evaluated values, so a drawing needs no variables and cannot reveal a sensitive one.
package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/state"
)

// Graph is the nodes and edges of some behaviors, independent of the output format.
type Graph struct {
	clusters []*cluster
	// queues belong to no behavior.
	queues []Node
	// arrows are what DOT and Mermaid draw: the behaviors' edges, without duplicates, the calls between behaviors, and
	// the puts and takes.
	arrows []arrow
}

// cluster is the subgraph of one behavior.
type cluster struct {
	Behavior
	id string
}

// Behavior is the graph of one behavior as data, for a caller that does its own layout. Its text is not escaped.
type Behavior struct {
	Name string `json:"name"`
	// The first node is the start.
	Nodes []Node `json:"nodes"`
	Edges []Edge `json:"edges"`
}

// Node is a step, or where a behavior starts or ends.
type Node struct {
	ID string `json:"id"`
	// Kind is "start", "step", "end" or "fail". Outside a Behavior it may be "queue".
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
	// Key is the edge as metrics.FlowFigures lists it.
	Key state.Edge `json:"key"`
}

type arrow struct {
	from, to string
	style    arrowStyle
	label    string
}

type arrowStyle uint8

const (
	flowArrow arrowStyle = iota
	// failureArrow is on_failure or on_timeout.
	failureArrow
	callArrow
	queueArrow
)

// New builds the graph of the named behaviors and those that they call, or of all if names is empty.
// The configuration must have compiled without errors.
func New(cfg *hclspec.Config, names []string) (*Graph, error) {
	b := builder{source: newSource(cfg), clusters: map[string]*cluster{}, queueIDs: map[string]string{}}
	declared := slices.Sorted(maps.Keys(b.behaviors))
	if len(names) == 0 {
		names = declared
	}
	for _, name := range names {
		name = strings.TrimPrefix(name, "behavior.")
		if b.behaviors[name] == nil {
			return nil, fmt.Errorf("there is no behavior named %q.%s", name, suggest.Hint(name, declared))
		}
		b.addBehavior(name)
	}
	return &b.graph, nil
}

// Behaviors returns the graph as data, one behavior at a time.
func (g *Graph) Behaviors() []Behavior {
	behaviors := make([]Behavior, len(g.clusters))
	for i, c := range g.clusters {
		behaviors[i] = c.Behavior
	}
	return behaviors
}

// Mask replaces the secrets that appear literally in the labels.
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

type builder struct {
	source
	graph    Graph
	clusters map[string]*cluster
	queueIDs map[string]string
}

func (b *builder) addArrow(a arrow) {
	if !slices.Contains(b.graph.arrows, a) {
		b.graph.arrows = append(b.graph.arrows, a)
	}
}

// addNode adds a node unless it exists, and returns its full id. Ids contain no user text, so they need no escaping.
func (c *cluster) addNode(n Node) string {
	n.ID = c.id + "_" + n.ID
	if !slices.ContainsFunc(c.Nodes, func(other Node) bool { return other.ID == n.ID }) {
		c.Nodes = append(c.Nodes, n)
	}
	return n.ID
}

// addBehavior adds a behavior unless it exists, and returns the id of its start node.
func (b *builder) addBehavior(name string) string {
	if c := b.clusters[name]; c != nil {
		return c.Nodes[0].ID
	}
	c := &cluster{id: fmt.Sprint("b", len(b.clusters)), Behavior: Behavior{Name: name}}
	b.clusters[name] = c
	b.graph.clusters = append(b.graph.clusters, c)
	start := c.addNode(Node{ID: "start", Kind: "start", Label: []string{"start"}})
	steps := nestedBlocks(b.behaviors[name], "step")
	eb := edgeBuilder{builder: b, cluster: c, steps: map[string]string{"": start}}
	for i, step := range steps {
		n := Node{fmt.Sprint("step", i), "step", step.Name(), b.stepLabel(step), b.calledBehaviors(step)}
		eb.steps[step.Name()] = c.addNode(n)
		if i == 0 {
			eb.addEdge(state.Edge{To: step.Name(), Kind: state.EdgeStart}, "")
		}
	}
	for _, step := range steps {
		eb.addCallAndFailureEdges(step)
		eb.addSuccessEdges(step)
		b.addQueueArrows(step, eb.steps[step.Name()])
	}
	return start
}

// edgeBuilder adds the edges that leave the steps of one behavior.
type edgeBuilder struct {
	*builder
	cluster *cluster
	// steps has the node id of each step, by name. The start node is under "".
	steps map[string]string
}

// targetStep returns the name of the step that e refers to, or "" for the end if e is nil.
func (s source) targetStep(e hcl.Expression) (name string) {
	if e != nil {
		_, name = s.splitReference(e)
	}
	return name
}

// addEdge adds one transition. A step's fail argument leads to a node of its own, which carries the label.
func (eb edgeBuilder) addEdge(key state.Edge, label string) {
	from, to, s := eb.steps[key.From], eb.steps[key.To], flowArrow
	switch {
	case key.Kind == state.EdgeFail:
		to, label = eb.cluster.addNode(Node{ID: "fail_" + from, Kind: "fail", Label: []string{label}}), ""
	case key.To == "":
		to = eb.cluster.addNode(Node{ID: "end", Kind: "end", Label: []string{"end"}})
	case key.Kind == state.EdgeOnFailure || key.Kind == state.EdgeOnTimeout:
		s = failureArrow
	}
	eb.addArrow(arrow{from, to, s, label})
	eb.cluster.Edges = append(eb.cluster.Edges, Edge{From: from, To: to, Label: label, Key: key})
}

func (s source) calledBehaviors(step *hclspec.Block) (names []string) {
	for _, item := range s.elements(argument(step, "do")) {
		for _, e := range s.elements(item) {
			if kind, name := s.splitReference(e); kind == "behavior" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (eb edgeBuilder) addCallAndFailureEdges(step *hclspec.Block) {
	for _, name := range eb.calledBehaviors(step) {
		eb.addArrow(arrow{eb.steps[step.Name()], eb.addBehavior(name), callArrow, "calls"})
	}
	if e := argument(step, "on_failure"); e != nil {
		eb.addEdge(state.Edge{From: step.Name(), To: eb.targetStep(e), Kind: state.EdgeOnFailure}, "on_failure")
	}
	for _, wait := range nestedBlocks(step, "wait") {
		if e := argument(wait, "on_timeout"); e != nil {
			eb.addEdge(state.Edge{From: step.Name(), To: eb.targetStep(e), Kind: state.EdgeOnTimeout}, "on_timeout")
		}
	}
}

// addSuccessEdges adds where a step goes once its actions have succeeded: its fail, or its branches and next.
func (eb edgeBuilder) addSuccessEdges(step *hclspec.Block) {
	if reason := argument(step, "fail"); reason != nil {
		eb.addEdge(state.Edge{From: step.Name(), Kind: state.EdgeFail}, "fail "+eb.text(reason))
		return
	}
	// remaining is the percent that no branch takes. It is known while every branch has only a literal percent.
	remaining, known, restLabel := 100.0, true, ""
	for i, branch := range nestedBlocks(step, "branch") {
		label := eb.conditionLabel(branch)
		key := state.Edge{From: step.Name(), To: eb.targetStep(argument(branch, "to")), Kind: state.EdgeBranch, Branch: i + 1}
		if label == "" {
			eb.addEdge(key, restLabel)
			return
		}
		eb.addEdge(key, label)
		percent, isLiteral := numberLiteral(argument(branch, "percent"))
		remaining -= percent
		known = known && isLiteral && argument(branch, "when") == nil
		restLabel = "otherwise"
		if known {
			restLabel = termfmt.Number(remaining) + "%"
		}
	}
	// Rounding must not leave an edge after 33.3 + 33.3 + 33.4.
	if !known || remaining > 1e-9 {
		eb.addEdge(state.Edge{From: step.Name(), To: eb.targetStep(argument(step, "next")), Kind: state.EdgeNext}, restLabel)
	}
}
