package main

import (
	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/poolctl"
	"github.com/simload/simload/internal/lang/hclspec"
)

func (a *app) destroy() *cobra.Command {
	var flags applyFlags
	var only []string
	var inputs []hclspec.Input
	c := &cobra.Command{
		Use:   "destroy",
		Short: "Drain all load, and print its summary",
		Long: "Starts no more sessions, gives the running ones their grace, runs on_stop, and prints the summary.\n" +
			"It works from what was applied, so it needs no valid files, and no variables.\n" +
			"It exits with 3 if a run failed, and with 4 if one was incomplete.",
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			p, err := plan.MakeDestroy(c.Context(), a.workspace, inputs, only)
			if err != nil {
				return err
			}
			printNotice(poolctl.StaleChecksNotice(c.Context(), a.workspace))
			return a.runPlan(c.Context(), p, flags)
		},
	}
	flags.add(c)
	addTargetFlag(c, &only)
	addVariableFlags(c, &inputs)
	return c
}
