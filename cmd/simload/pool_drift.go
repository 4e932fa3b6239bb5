package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/poolctl"
)

func addAsAppliedFlag(c *cobra.Command, asApplied *bool) {
	c.Flags().BoolVar(asApplied, "as-applied", false, "use the pool as it was applied, although the files differ")
}

// checkDrift compares the files with an applied pool. It fails if refuses says so, and otherwise prints any difference.
func (a *app) checkDrift(c *cobra.Command, pool string, refuses func(poolctl.Drift) bool) error {
	drift, err := poolctl.FindDrift(c.Context(), a.workspace, pool)
	if err != nil {
		return err
	}
	if refusal := drift.Refusal(); refusal != nil && refuses(drift) {
		return refusal
	}
	printNotice(drift.Notice())
	return nil
}

func printNotice(text string) {
	if text != "" {
		fmt.Fprintln(os.Stderr, termfmt.Safe(text))
	}
}
