package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
)

// fitHelp wraps descriptions and flags to the terminal, or without one to 80 columns.
func fitHelp(root *cobra.Command) {
	columns := func() int { return min(cmp.Or(width(os.Stdout), 80), 110) }
	cobra.AddTemplateFunc("columns", columns)
	cobra.AddTemplateFunc("reflow", func(text string) string {
		return strings.Join(termfmt.Wrap(strings.ReplaceAll(text, "\n", " "), columns()), "\n")
	})
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", ".FlagUsagesWrapped columns"))
	root.SetHelpTemplate("{{or .Long .Short | reflow}}\n\n{{.UsageString}}")
}
