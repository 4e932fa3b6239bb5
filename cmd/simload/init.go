package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/ink"
	"github.com/simload/simload/internal/install"
)

func (a *app) init() *cobra.Command {
	var upgrade bool
	c := &cobra.Command{
		Use:   "init",
		Short: "Install and lock the required providers",
		Long:  "Installs each provider in required_providers, and records it in " + install.LockFile + ".\nBuilt-in providers need no init.",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			lock, written, err := a.workspace.Init(c.Context(), upgrade, func(text string) { fmt.Fprintln(os.Stderr, text) })
			if err != nil {
				return err
			}
			for _, e := range lock.Entries {
				fmt.Println(ink.Safe(fmt.Sprintf("  %s %s, from %s", e.Name, e.Version, cmp.Or(e.Path, e.Source))))
			}
			switch success := a.ink(os.Stdout).Good("Success!"); {
			case len(lock.Entries) == 0:
				fmt.Println("Nothing to install: built-in providers need no init.")
			case written:
				fmt.Println(success, "Wrote", install.LockFile+"; commit it.")
			default:
				fmt.Println(success, "The providers match", install.LockFile+".")
			}
			return nil
		},
	}
	c.Flags().BoolVar(&upgrade, "upgrade", false, "accept changed binaries, and look versions up again")
	addInputFlag(c, new(bool))
	return c
}
