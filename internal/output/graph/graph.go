// Package graph draws a configuration's behaviors, as Graphviz DOT or Mermaid.
//
// Labels are made of source text and never of values, so a drawing needs no
// variables and cannot show what a sensitive one holds.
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

// Graph is a drawing of some behaviors, in no format yet.
type Graph struct {
	clusters []*cluster
	edges    []edge
}

// cluster is one behavior.
type cluster struct {
	id, name string
	nodes    []node
	// ways keeps apart the edges that are drawn as one. calls are by node.
	ways  []Edge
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
	stroke   stroke
	label    string
}

type stroke uint8

const (
	flow stroke = iota
	// trouble is on_failure or on_timeout.
	trouble
	call
)

// New draws the named behaviors and those that they call, or all if none is
// named. The configuration must have compiled without errors.
func New(cfg *hclspec.Config, names []string) (*Graph, error) {
	d := drawer{source: newSource(cfg), clusters: map[string]*cluster{}}
	declared := slices.Sorted(maps.Keys(d.behaviors))
	if len(names) == 0 {
		names = declared
	}
	for _, name := range names {
		name = strings.TrimPrefix(name, "behavior.")
		if d.behaviors[name] == nil {
			return nil, fmt.Errorf("there is no behavior named %q.%s", name, suggest.Hint(name, declared))
		}
		d.behavior(name)
	}
	return &d.graph, nil
}

type drawer struct {
	source
	graph    Graph
	clusters map[string]*cluster
}

func (d *drawer) link(from, to string, s stroke, label string) {
	if e := (edge{from, to, s, label}); !slices.Contains(d.graph.edges, e) {
		d.graph.edges = append(d.graph.edges, e)
	}
}

// add returns the id of the cluster's node, which it adds if it is new. Ids
// hold nothing that a user wrote, so they need no escaping.
func (c *cluster) add(id string, s shape, label ...string) string {
	id = c.id + "_" + id
	if !slices.ContainsFunc(c.nodes, func(n node) bool { return n.id == id }) {
		c.nodes = append(c.nodes, node{id, s, label})
	}
	return id
}

func (c *cluster) start() string { return c.add("start", terminalShape, "start") }

// behavior draws a behavior once, and returns its start.
func (d *drawer) behavior(name string) string {
	if c := d.clusters[name]; c != nil {
		return c.start()
	}
	c := &cluster{id: fmt.Sprint("b", len(d.clusters)), name: name, calls: map[string][]string{}}
	d.clusters[name], d.graph.clusters = c, append(d.graph.clusters, c)
	start := c.start()
	steps := nested(d.behaviors[name], "step")
	w := ways{drawer: d, cluster: c, steps: map[string]string{"": start}}
	for i, step := range steps {
		w.steps[step.Name()] = c.add(fmt.Sprint("step", i), stepShape, d.describe(step)...)
		if i == 0 {
			w.draw(state.Edge{To: step.Name(), Kind: state.EdgeStart}, "")
		}
	}
	for _, step := range steps {
		w.detours(step)
		w.onward(step)
	}
	return start
}

// ways draws the edges that leave the steps of one behavior.
type ways struct {
	*drawer
	cluster *cluster
	// steps holds ids by name, and the start's under none.
	steps map[string]string
}

// target returns the name of the step that e refers to, or "" for the end if e is nil.
func target(e hcl.Expression) (name string) {
	if e != nil {
		_, name = reference(e)
	}
	return name
}

// draw adds an edge. That of a fail leads to a node of its own, which takes the label.
func (w ways) draw(key state.Edge, label string) {
	from, to, s := w.steps[key.From], w.steps[key.To], flow
	switch {
	case key.Kind == state.EdgeFail:
		to, label = w.cluster.add("fail_"+from, failShape, label), ""
	case key.To == "":
		to = w.cluster.add("end", terminalShape, "end")
	case key.Kind == state.EdgeOnFailure || key.Kind == state.EdgeOnTimeout:
		s = trouble
	}
	w.link(from, to, s, label)
	w.cluster.ways = append(w.cluster.ways, Edge{From: from, To: to, Label: label, Key: key})
}

func (w ways) detours(step *hclspec.Block) {
	from := w.steps[step.Name()]
	for _, item := range elements(argument(step, "do")) {
		for _, e := range elements(item) {
			if kind, name := reference(e); kind == "behavior" && !slices.Contains(w.cluster.calls[from], name) {
				w.cluster.calls[from] = append(w.cluster.calls[from], name)
				w.link(from, w.behavior(name), call, "calls")
			}
		}
	}
	if e := argument(step, "on_failure"); e != nil {
		w.draw(state.Edge{From: step.Name(), To: target(e), Kind: state.EdgeOnFailure}, "on_failure")
	}
	for _, wait := range nested(step, "wait") {
		if e := argument(wait, "on_timeout"); e != nil {
			w.draw(state.Edge{From: step.Name(), To: target(e), Kind: state.EdgeOnTimeout}, "on_timeout")
		}
	}
}

func (w ways) onward(step *hclspec.Block) {
	if reason := argument(step, "fail"); reason != nil {
		w.draw(state.Edge{From: step.Name(), Kind: state.EdgeFail}, "fail "+w.text(reason))
		return
	}
	// left is the percent that no branch takes, while that is known.
	left, known, rest := 100.0, true, ""
	for i, branch := range nested(step, "branch") {
		label := w.chance(branch)
		key := state.Edge{From: step.Name(), To: target(argument(branch, "to")), Kind: state.EdgeBranch, Branch: i + 1}
		if label == "" {
			w.draw(key, rest)
			return
		}
		w.draw(key, label)
		percent, written := number(argument(branch, "percent"))
		left, known, rest = left-percent, known && written && argument(branch, "when") == nil, "otherwise"
		if known {
			rest = termfmt.Number(left) + "%"
		}
	}
	// Rounding must not leave a way open after 33.3 + 33.3 + 33.4.
	if !known || left > 1e-9 {
		w.draw(state.Edge{From: step.Name(), To: target(argument(step, "next")), Kind: state.EdgeNext}, rest)
	}
}
