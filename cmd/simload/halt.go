package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/ink"
)

func (a *app) halt() *cobra.Command {
	var reason string
	c := &cobra.Command{
		Use:   "halt",
		Short: "Stop all traffic now",
		Long: "Stops all traffic at once, with no question and no on_stop. It needs no valid files. Plans made\n" +
			"before it are stale, and nothing is sent again until the next apply.",
		Args: func(c *cobra.Command, args []string) error {
			if reason != "" {
				return nil // a reason typed without quotes must still halt
			}
			return cobra.NoArgs(c, args)
		},
		RunE: func(c *cobra.Command, args []string) error {
			halted, err := a.workspace.Halt(c.Context(), strings.Join(append([]string{reason}, args...), " "))
			if halted == nil {
				return err
			}
			if halted.Killed != 0 {
				fmt.Printf("The agent (process %d) did not answer, and was killed.\n", halted.Killed)
			}
			for _, r := range halted.Runs {
				fmt.Printf("simulation.%s was stopped; `simload report %s` has its figures.\n", ink.Safe(r.Simulation), r.ID)
			}
			if err == nil {
				fmt.Println(a.ink(os.Stdout).Bold("Halted."), "Nothing is sent from this workspace until the next apply.")
			}
			return err
		},
	}
	c.Flags().StringVar(&reason, "reason", "", "why, for the runs' reports and for status")
	// In an emergency, a flag typed out of habit must not be an error.
	c.FParseErrWhitelist.UnknownFlags = true
	return c
}
