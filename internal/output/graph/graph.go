// Package graph draws a configuration's behaviors, as Graphviz DOT, as Mermaid, or as data for the dashboard.
//
// Labels contain source text and never evaluated values, so a drawing needs no
// variables and cannot reveal a sensitive one.
package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/state"
)

// Graph is the nodes and edges of some behaviors, independent of the output format.
type Graph struct {
	clusters []*cluster
	edges    []edge
}

// cluster is the subgraph of one behavior.
type cluster struct {
	id, name string
	nodes    []node
	// keyedEdges has an edge for each transition that a run counts. Graph.edges merges those that look the same.
	keyedEdges []Edge
	// calls lists the behaviors that each node calls, by node id.
	calls map[string][]string
}

type node struct {
	id    string
	shape shape
	label []string
}

type shape uint8

const (
	stepShape shape = iota
	// terminalShape is a behavior's start or end.
	terminalShape
	failShape
)

type edge struct {
	from, to string
	style    edgeStyle
	label    string
}

type edgeStyle uint8

const (
	flowEdge edgeStyle = iota
	// failureEdge is on_failure or on_timeout.
	failureEdge
	callEdge
)

// New builds the graph of the named behaviors and those that they call, or of all if names is empty.
// The configuration must have compiled without errors.
func New(cfg *hclspec.Config, names []string) (*Graph, error) {
	b := builder{source: newSource(cfg), clusters: map[string]*cluster{}}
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

// builder adds behaviors to a graph.
type builder struct {
	source
	graph    Graph
	clusters map[string]*cluster
}

func (b *builder) link(from, to string, s edgeStyle, label string) {
	if e := (edge{from, to, s, label}); !slices.Contains(b.graph.edges, e) {
		b.graph.edges = append(b.graph.edges, e)
	}
}

// addNode adds a node unless it exists, and returns its full id. Ids contain no user text, so they need no escaping.
func (c *cluster) addNode(id string, s shape, label ...string) string {
	id = c.id + "_" + id
	if !slices.ContainsFunc(c.nodes, func(n node) bool { return n.id == id }) {
		c.nodes = append(c.nodes, node{id, s, label})
	}
	return id
}

func (c *cluster) start() string { return c.addNode("start", terminalShape, "start") }

// addBehavior adds a behavior unless it exists, and returns the id of its start node.
func (b *builder) addBehavior(name string) string {
	if c := b.clusters[name]; c != nil {
		return c.start()
	}
	c := &cluster{id: fmt.Sprint("b", len(b.clusters)), name: name, calls: map[string][]string{}}
	b.clusters[name] = c
	b.graph.clusters = append(b.graph.clusters, c)
	start := c.start()
	steps := nestedBlocks(b.behaviors[name], "step")
	eb := edgeBuilder{builder: b, cluster: c, steps: map[string]string{"": start}}
	for i, step := range steps {
		eb.steps[step.Name()] = c.addNode(fmt.Sprint("step", i), stepShape, b.stepLabel(step)...)
		if i == 0 {
			eb.addEdge(state.Edge{To: step.Name(), Kind: state.EdgeStart}, "")
		}
	}
	for _, step := range steps {
		eb.addCallAndFailureEdges(step)
		eb.addSuccessEdges(step)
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
func targetStep(e hcl.Expression) (name string) {
	if e != nil {
		_, name = splitReference(e)
	}
	return name
}

// addEdge adds one transition. A fail leads to a node of its own, which carries the label.
func (eb edgeBuilder) addEdge(key state.Edge, label string) {
	from, to, s := eb.steps[key.From], eb.steps[key.To], flowEdge
	switch {
	case key.Kind == state.EdgeFail:
		to, label = eb.cluster.addNode("fail_"+from, failShape, label), ""
	case key.To == "":
		to = eb.cluster.addNode("end", terminalShape, "end")
	case key.Kind == state.EdgeOnFailure || key.Kind == state.EdgeOnTimeout:
		s = failureEdge
	}
	eb.link(from, to, s, label)
	eb.cluster.keyedEdges = append(eb.cluster.keyedEdges, Edge{From: from, To: to, Label: label, Key: key})
}

func (eb edgeBuilder) addCallAndFailureEdges(step *hclspec.Block) {
	from := eb.steps[step.Name()]
	for _, item := range elements(argument(step, "do")) {
		for _, e := range elements(item) {
			if kind, name := splitReference(e); kind == "behavior" && !slices.Contains(eb.cluster.calls[from], name) {
				eb.cluster.calls[from] = append(eb.cluster.calls[from], name)
				eb.link(from, eb.addBehavior(name), callEdge, "calls")
			}
		}
	}
	if e := argument(step, "on_failure"); e != nil {
		eb.addEdge(state.Edge{From: step.Name(), To: targetStep(e), Kind: state.EdgeOnFailure}, "on_failure")
	}
	for _, wait := range nestedBlocks(step, "wait") {
		if e := argument(wait, "on_timeout"); e != nil {
			eb.addEdge(state.Edge{From: step.Name(), To: targetStep(e), Kind: state.EdgeOnTimeout}, "on_timeout")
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
		key := state.Edge{From: step.Name(), To: targetStep(argument(branch, "to")), Kind: state.EdgeBranch, Branch: i + 1}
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
		eb.addEdge(state.Edge{From: step.Name(), To: targetStep(argument(step, "next")), Kind: state.EdgeNext}, restLabel)
	}
}
