package main

import (
	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/command/importer/openapi"
)

func importOpenAPI() *cobra.Command {
	return &cobra.Command{
		Use:   "openapi FILE",
		Short: "Print an action for each operation of an OpenAPI document",
		Long: "Reads OpenAPI 2.0, 3.0 or 3.1, as JSON or YAML; - is standard input. Each operation becomes an\n" +
			"action with example values, and the behavior does only those that are a GET or a HEAD.\n" +
			"It sends nothing and fetches nothing.",
		Example: "  simload import openapi openapi.yaml > main.sim.hcl",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			data, err := readImport(args[0], openapi.MaxBytes)
			if err != nil {
				return err
			}
			read := func(name string) ([]byte, error) { return readReferenced(name, openapi.MaxBytes) }
			result, err := openapi.Import(args[0], data, read)
			if err != nil {
				return err
			}
			return printImport(result)
		},
	}
}
