package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/cluster/keyring"
)

func keygen() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen",
		Short: "Print a new key to seal secrets with",
		Long: "Prints a new age key, and stores nothing. Give it to CI and to a cluster's agents in SIMLOAD_KEY, or in\n" +
			"a file that SIMLOAD_KEY_FILE names. On one machine you need none: a key is made when it is first needed.",
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			key, err := keyring.Generate()
			if err == nil {
				_, err = fmt.Println(key)
			}
			return err
		},
	}
}
