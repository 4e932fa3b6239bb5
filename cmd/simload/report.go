package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) report() *cobra.Command {
	var asJSON bool
	c := &cobra.Command{
		Use:   "report [RUN]",
		Short: "Print a run's result and figures",
		Long:  "Prints the latest run, or the one named by its id or by its simulation. A run that is still\ngoing is reported as far as it has come.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			r, err := a.workspace.Report(c.Context(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(r)
			}
			fmt.Print(r.Text(a.color(os.Stdout)))
			return nil
		},
	}
	addJSONFlag(c, &asJSON)
	return c
}
