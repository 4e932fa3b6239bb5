package graph

import (
	"fmt"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
)

const labelWidth = 44 // columns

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
	dotShapes = map[string]string{
		"start": ", shape=oval", "end": ", shape=oval", "fail": ", shape=octagon, color=firebrick",
		"queue": ", shape=cylinder",
	}
	dotStyles = [...]string{
		failureArrow: ", style=dashed, color=firebrick",
		callArrow:    ", style=dotted, color=royalblue, penwidth=2",
		queueArrow:   ", color=darkgreen, penwidth=2",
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
		fmt.Fprintf(&b, "  subgraph cluster_%s {\n    label=%s\n", c.id, label("behavior."+c.Name))
		for _, n := range c.Nodes {
			fmt.Fprintf(&b, "    %s [label=%s%s]\n", n.ID, label(n.lines()...), dotShapes[n.Kind])
		}
		b.WriteString("  }\n")
	}
	for _, n := range g.queues {
		fmt.Fprintf(&b, "  %s [label=%s%s]\n", n.ID, label(n.lines()...), dotShapes[n.Kind])
	}
	for _, e := range g.arrows {
		fmt.Fprintf(&b, "  %s -> %s [label=%s%s]\n", e.from, e.to, label(e.label), dotStyles[e.style])
	}
	return b.String() + "}\n"
}

// lines returns the label, with a blank line after a step's name.
func (n Node) lines() []string {
	if len(n.Label) == 1 {
		return n.Label
	}
	return append([]string{n.Label[0], ""}, n.Label[1:]...)
}

// Mermaid reads HTML, Markdown, formulas, icons and directives in a label. It writes an entity as #34;.
var mermaidEscape = func() *strings.Replacer {
	pairs := []string{"%%", "#37;#37;", "__", "#95;#95;"}
	for _, r := range "\"#&<>`*$\\|:[]" {
		pairs = append(pairs, string(r), fmt.Sprintf("#%d;", r))
	}
	return strings.NewReplacer(pairs...)
}()

var (
	mermaidShapes = map[string]string{"step": "[%s]", "start": "([%s])", "end": "([%s])", "fail": "{{%s}}"}
	mermaidArrows = [...]string{flowArrow: "-->", failureArrow: "-.->", callArrow: "==>", queueArrow: "==>"}
)

// Mermaid returns the graph as a Mermaid flowchart.
func (g *Graph) Mermaid() string {
	label := func(lines ...string) string { return quoteLabel(mermaidEscape, "<br>", lines...) }
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	for _, c := range g.clusters {
		fmt.Fprintf(&b, "  subgraph %s [%s]\n", c.id, label("behavior."+c.Name))
		for _, n := range c.Nodes {
			fmt.Fprintf(&b, "    %s"+mermaidShapes[n.Kind]+"\n", n.ID, label(n.lines()...))
		}
		b.WriteString("  end\n")
	}
	for _, n := range g.queues {
		fmt.Fprintf(&b, "  %s[(%s)]\n", n.ID, label(n.lines()...))
	}
	for _, e := range g.arrows {
		line := mermaidArrows[e.style]
		if e.label != "" {
			line += "|" + label(e.label) + "|"
		}
		fmt.Fprintf(&b, "  %s %s %s\n", e.from, line, e.to)
	}
	return b.String()
}
