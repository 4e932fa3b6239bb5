package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/output/graph"
)

var graphFormats = map[string]func(*graph.Graph) string{"dot": (*graph.Graph).DOT, "mermaid": (*graph.Graph).Mermaid}

func (a *app) graph() *cobra.Command {
	var inputs []hclspec.Input
	var format string
	c := &cobra.Command{
		Use:   "graph [BEHAVIOR...]",
		Short: "Draw the behaviors",
		Long: "Prints the named behaviors and those that they call, or all of them, for Graphviz or Mermaid.\n" +
			"It needs no values for variables, and contacts nothing.",
		Example: "  simload graph | dot -Tsvg > behaviors.svg",
		RunE: func(c *cobra.Command, behaviors []string) error {
			write := graphFormats[format]
			if write == nil {
				return fmt.Errorf("-format is dot or mermaid, not %q", format)
			}
			g, warnings, err := a.workspace.Loader().Graph(c.Context(), inputs, behaviors)
			if err != nil {
				return err
			}
			a.printDiagnostics(warnings)
			_, err = fmt.Print(write(g))
			return err
		},
	}
	addVariableFlags(c, &inputs)
	c.Flags().StringVar(&format, "format", "dot", "the `language` to print: dot or mermaid")
	return c
}
