package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/providerctl"
	"github.com/simload/simload/internal/command/scaffold"
	"github.com/simload/simload/internal/plugin/install"
)

const firstSteps = `.
It sends 5 requests a second for 10 s to http://127.0.0.1:8080.

Start your service there, or add -var base_url=URL to these:
  simload try visit   send one request, and see the reply
  simload plan        see what would be sent
  simload apply       run the load

Runs are kept in .simload/, which can hold secrets: add it to .gitignore.
`

func (a *app) init() *cobra.Command {
	var upgrade bool
	c := &cobra.Command{
		Use:   "init",
		Short: "Write a first configuration, or install required providers",
		Long: "In a folder with no *.sim.hcl file, writes a small " + scaffold.StarterFile + " to start from.\n" +
			"In any other, installs each provider in required_providers, and records it in " + install.LockFile + ".\n" +
			"Built-in providers need no init.",
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			if started, err := scaffold.WriteStarter(); err != nil {
				return err
			} else if started {
				fmt.Print(a.palette(os.Stdout).Good("Success!"), " Wrote ", scaffold.StarterFile, firstSteps)
				return nil
			}
			lock, written, err := providerctl.Init(c.Context(), a.workspace, upgrade, func(text string) { fmt.Fprintln(os.Stderr, text) })
			if err != nil {
				return err
			}
			for _, e := range lock.Entries {
				fmt.Println(termfmt.Safe(fmt.Sprintf("  %s %s, from %s", e.Name, e.Version, cmp.Or(e.Path, e.Source))))
			}
			switch success := a.palette(os.Stdout).Good("Success!"); {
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
