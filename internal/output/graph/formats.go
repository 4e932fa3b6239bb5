package graph

import (
	"fmt"
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/state"
)

// labelWidth is in columns.
const labelWidth = 44

// quoteLabel returns a label in quotes, wrapped and escaped.
func quoteLabel(escape *strings.Replacer, lineBreak string, label ...string) string {
	var lines []string
	for _, text := range label {
		for _, line := range termfmt.Wrap(termfmt.Safe(text), labelWidth) {
			lines = append(lines, escape.Replace(strings.TrimSpace(line)))
		}
	}
	return `"` + strings.Join(lines, lineBreak) + `"`
}

// Graphviz reads backslash escapes and HTML entities in a plain label.
var dotEscape = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

var (
	dotShapes = [...]string{terminalShape: ", shape=oval", failShape: ", shape=octagon, color=firebrick"}
	dotStyles = [...]string{
		failureEdge: ", style=dashed, color=firebrick",
		callEdge:    ", style=dotted, color=royalblue, penwidth=2",
	}
)

// DOT returns the graph in Graphviz's language.
func (g *Graph) DOT() string {
	label := func(lines ...string) string { return quoteLabel(dotEscape, `\n`, lines...) }
	var b strings.Builder
	b.WriteString(`digraph behaviors {
  graph [fontname="sans-serif", labeljust=l, style=rounded, color=gray]
  node [fontname="sans-serif", fontsize=11, shape=box, height=0.3]
  edge [fontname="sans-serif", fontsize=10]
`)
	for _, c := range g.clusters {
		fmt.Fprintf(&b, "  subgraph cluster_%s {\n    label=%s\n", c.id, label("behavior."+c.name))
		for _, n := range c.nodes {
			fmt.Fprintf(&b, "    %s [label=%s%s]\n", n.id, label(n.lines()...), dotShapes[n.shape])
		}
		b.WriteString("  }\n")
	}
	for _, e := range g.edges {
		fmt.Fprintf(&b, "  %s -> %s [label=%s%s]\n", e.from, e.to, label(e.label), dotStyles[e.style])
	}
	return b.String() + "}\n"
}

// lines returns the label, with a blank line after a step's name.
func (n node) lines() []string {
	if len(n.label) == 1 {
		return n.label
	}
	return append([]string{n.label[0], ""}, n.label[1:]...)
}

// Mermaid reads HTML, Markdown, formulas, icons and directives in a label, and
// writes an entity as #34;.
var mermaidEscape = func() *strings.Replacer {
	pairs := []string{"%%", "#37;#37;", "__", "#95;#95;"}
	for _, r := range "\"#&<>`*$\\|:[]" {
		pairs = append(pairs, string(r), fmt.Sprintf("#%d;", r))
	}
	return strings.NewReplacer(pairs...)
}()

var (
	mermaidShapes = [...]string{stepShape: "[%s]", terminalShape: "([%s])", failShape: "{{%s}}"}
	mermaidArrows = [...]string{flowEdge: "-->", failureEdge: "-.->", callEdge: "==>"}
)

// Mermaid returns the graph as a Mermaid flowchart.
func (g *Graph) Mermaid() string {
	label := func(lines ...string) string { return quoteLabel(mermaidEscape, "<br>", lines...) }
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	for _, c := range g.clusters {
		fmt.Fprintf(&b, "  subgraph %s [%s]\n", c.id, label("behavior."+c.name))
		for _, n := range c.nodes {
			fmt.Fprintf(&b, "    %s"+mermaidShapes[n.shape]+"\n", n.id, label(n.lines()...))
		}
		b.WriteString("  end\n")
	}
	for _, e := range g.edges {
		arrow := mermaidArrows[e.style]
		if e.label != "" {
			arrow += "|" + label(e.label) + "|"
		}
		fmt.Fprintf(&b, "  %s %s %s\n", e.from, arrow, e.to)
	}
	return b.String()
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
	// Key is the edge's key for metrics.FlowFigures.Taken.
	Key state.Edge `json:"key"`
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

// Behaviors returns the graph as data, one behavior at a time.
func (g *Graph) Behaviors() []Behavior {
	all := make([]Behavior, len(g.clusters))
	for i, c := range g.clusters {
		all[i] = Behavior{Name: c.name, Edges: c.keyedEdges}
		for _, n := range c.nodes {
			data := Node{ID: n.id, Kind: "fail", Label: n.label, Calls: c.calls[n.id]}
			switch n.shape {
			case stepShape:
				data.Kind, data.Step = "step", n.label[0]
			case terminalShape:
				data.Kind = n.label[0]
			case failShape:
			}
			all[i].Nodes = append(all[i].Nodes, data)
		}
	}
	return all
}
