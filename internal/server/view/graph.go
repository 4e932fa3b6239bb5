package view

import (
	"cmp"
	"maps"
	"slices"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/graph"
	"github.com/simload/simload/internal/state"
)

// newGraphs returns a graph of each behavior that the run has figures for. The others belong to other simulations.
func newGraphs(behaviors []graph.Behavior, flows map[string]metrics.FlowFigures) []Graph {
	list, undrawn := []Graph{}, maps.Clone(flows)
	if behaviors == nil { // the configuration could not be read
		return list
	}
	for _, b := range behaviors {
		if flow, used := flows[b.Name]; used {
			list = append(list, newGraph(b, flow))
			delete(undrawn, b.Name)
		}
	}
	// The configuration no longer has these, so only their figures say what they were.
	for _, name := range slices.Sorted(maps.Keys(undrawn)) {
		if g := newGraph(graph.Behavior{Name: name}, flows[name]); len(g.Edges) > 0 {
			list = append(list, g)
		}
	}
	return list
}

// newGraph draws a behavior as it was last applied, and adds every other edge that a client took.
func newGraph(b graph.Behavior, flow metrics.FlowFigures) Graph {
	g := graphBuilder{Graph: Graph{Behavior: b.Name, Nodes: []Node{}, Edges: []Edge{}}, ids: map[string]string{}}
	for _, n := range b.Nodes {
		g.Nodes = append(g.Nodes, Node{ID: n.ID, Kind: n.Kind, Label: n.Label, Calls: append([]string{}, n.Calls...)})
		g.ids[n.Kind+" "+n.Step] = n.ID
	}
	undrawn := slices.Clone(flow.Edges)
	for _, e := range b.Edges {
		edge := Edge{From: e.From, To: e.To, Kind: string(e.Key.Kind), Label: e.Label, Count: new(int64)}
		i := slices.IndexFunc(undrawn, func(f metrics.EdgeFigures) bool { return f.Edge == e.Key && !f.Removed })
		if i >= 0 {
			*edge.Count = undrawn[i].Count
			undrawn = slices.Delete(undrawn, i, i+1)
		}
		if len(flow.Edges) == 0 { // the run did not count transitions
			edge.Count = nil
		}
		g.Edges = append(g.Edges, edge)
	}
	for _, e := range undrawn {
		if e.Count > 0 {
			g.addEdge(e)
		}
	}
	if len(flow.Edges) > 0 {
		g.countNodes()
	}
	return g.Graph
}

type graphBuilder struct {
	Graph
	// ids are those of the nodes, by their kind and name.
	ids map[string]string
}

// addEdge adds an edge that the configuration does not show: a failure that no on_failure took, or a removed edge.
func (g *graphBuilder) addEdge(e metrics.EdgeFigures) {
	edge := Edge{Kind: string(e.Kind), Count: &e.Count, Removed: e.Removed}
	if e.From == "" {
		edge.From = g.node("start", "")
	} else {
		edge.From = g.node("step", e.From)
	}
	switch {
	case e.Kind == state.EdgeUncaught:
		edge.To, edge.Label = g.node("fail", "failed"), "failed in this step"
	case e.Kind == state.EdgeFail:
		edge.To = g.node("fail", "failed")
	case e.To == "":
		edge.To = g.node("end", "")
	default:
		edge.To = g.node("step", e.To)
	}
	if e.Removed {
		edge.Label = edge.Kind + ", since removed"
	}
	g.Edges = append(g.Edges, edge)
}

// node returns the id of a node, which it adds if the graph lacks it.
func (g *graphBuilder) node(kind, name string) string {
	key := kind + " " + name
	if g.ids[key] == "" {
		g.ids[key] = key
		n := Node{ID: key, Kind: kind, Label: []string{cmp.Or(name, kind)}, Calls: []string{}}
		if kind == "step" {
			n.Label = append(n.Label, "since removed")
		}
		g.Nodes = append(g.Nodes, n)
	}
	return g.ids[key]
}

// countNodes gives the start the clients that left it, and every other node those that entered it.
func (g *graphBuilder) countNodes() {
	entered, left := map[string]int64{}, map[string]int64{}
	for _, e := range g.Edges {
		entered[e.To] += *e.Count
		left[e.From] += *e.Count
	}
	for i, n := range g.Nodes {
		g.Nodes[i].Count = new(entered[n.ID])
		if n.Kind == "start" {
			g.Nodes[i].Count = new(left[n.ID])
		}
	}
}
