package graph

import (
	"fmt"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
)

// labelWidth is in columns.
const labelWidth = 44

// quoted returns a label in quotes, wrapped and escaped.
func quoted(escape *strings.Replacer, lineBreak string, label ...string) string {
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
	dotShapes  = [...]string{terminalShape: ", shape=oval", failShape: ", shape=octagon, color=firebrick"}
	dotStrokes = [...]string{trouble: ", style=dashed, color=firebrick", call: ", style=dotted, color=royalblue, penwidth=2"}
)

// DOT returns the graph in Graphviz's language.
func (g *Graph) DOT() string {
	label := func(lines ...string) string { return quoted(dotEscape, `\n`, lines...) }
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
		fmt.Fprintf(&b, "  %s -> %s [label=%s%s]\n", e.from, e.to, label(e.label), dotStrokes[e.stroke])
	}
	return b.String() + "}\n"
}

// lines sets a step's name off from what it does.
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
	mermaidShapes  = [...]struct{ open, close string }{stepShape: {"[", "]"}, terminalShape: {"([", "])"}, failShape: {"{{", "}}"}}
	mermaidStrokes = [...]string{flow: "-->", trouble: "-.->", call: "==>"}
)

// Mermaid returns the graph as a Mermaid flowchart.
func (g *Graph) Mermaid() string {
	label := func(lines ...string) string { return quoted(mermaidEscape, "<br>", lines...) }
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	for _, c := range g.clusters {
		fmt.Fprintf(&b, "  subgraph %s [%s]\n", c.id, label("behavior."+c.name))
		for _, n := range c.nodes {
			fmt.Fprintf(&b, "    %s%s%s%s\n", n.id, mermaidShapes[n.shape].open, label(n.lines()...), mermaidShapes[n.shape].close)
		}
		b.WriteString("  end\n")
	}
	for _, e := range g.edges {
		arrow := mermaidStrokes[e.stroke]
		if e.label != "" {
			arrow += "|" + label(e.label) + "|"
		}
		fmt.Fprintf(&b, "  %s %s %s\n", e.from, arrow, e.to)
	}
	return b.String()
}
