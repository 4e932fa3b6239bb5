package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/halt"
)

// warnOfOtherStores keeps a halt of one store from passing for a halt of all that the folder knows.
func (a *app) warnOfOtherStores() {
	for _, flags := range a.workspace.OtherBackends() {
		fmt.Fprintf(os.Stderr, "%s this folder also knows another store, which was left as it is: `simload halt %s` halts it.\n", a.palette(os.Stderr).Warn("Warning:"), termfmt.Safe(flags))
	}
}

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
			halted, err := halt.Run(c.Context(), a.workspace, strings.Join(append([]string{reason}, args...), " "))
			defer a.warnOfOtherStores()
			if halted == nil {
				return err
			}
			if halted.Killed != 0 {
				fmt.Printf("The agent (process %d) did not answer, and was killed.\n", halted.Killed)
			}
			for _, r := range halted.Runs {
				fmt.Printf("simulation.%s was stopped; `simload report %s` has its figures.\n", termfmt.Safe(r.Simulation), r.ID)
			}
			if err == nil && len(halted.Runs) == 0 && halted.Killed == 0 {
				fmt.Println("It found no simulation running.")
			}
			where := "this workspace"
			if halted.Backend.Shared() {
				where = termfmt.Safe(halted.Backend.String())
			}
			if err == nil {
				fmt.Println(a.palette(os.Stdout).Bold("Halted."), "Nothing is sent from", where, "until the next apply.")
				if halted.Proxied {
					fmt.Println("No fault is in force. The dependencies' proxies pass every call on, until `simload destroy`.")
				}
			}
			return err
		},
	}
	c.Flags().StringVar(&reason, "reason", "", "why, for the runs' reports and for status")
	// In an emergency, a flag typed out of habit must not be an error.
	c.FParseErrWhitelist.UnknownFlags = true
	return c
}
