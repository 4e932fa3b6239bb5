package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/command/importer/har"
)

func importHAR() *cobra.Command {
	var options har.Options
	c := &cobra.Command{
		Use:   "har FILE",
		Short: "Print a configuration that replays a browser's recording",
		Long: "Pages become steps, and gaps think times. What a reply handed to a later request becomes state, and\n" +
			"credentials become sensitive variables. It sends nothing. FILE may be - for standard input.\n" +
			"Bodies that are binary or large are saved in the folder bodies.",
		Example: "  simload import har visit.har > main.sim.hcl",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			data, err := readImport(args[0], har.MaxBytes)
			if err != nil {
				return err
			}
			options.ReadBeside = func(name string) ([]byte, error) {
				return readReferenced(filepath.Join(filepath.Dir(args[0]), name), har.MaxBytes)
			}
			result, err := har.Import(data, options)
			if err != nil {
				return fmt.Errorf("cannot import %s: %w", args[0], err)
			}
			return printImport(result)
		},
	}
	c.Flags().BoolVar(&options.Static, "include-static", false, "keep requests for scripts, styles, images and fonts")
	c.Flags().StringSliceVar(&options.Hosts, "include-host", nil, "keep requests to this `host` too; *.domain and * match many")
	return c
}
