// Simload plans, applies and destroys load, as Terraform does infrastructure.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
)

// exitCode is an error that is nothing but an exit code: all has been said.
type exitCode int

const (
	exitError   exitCode = 1
	exitChanges exitCode = 2
	exitFailed  exitCode = 3
	exitStopped exitCode = 4
)

func (e exitCode) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// exitFor returns nil for a result that is no cause for an exit code.
func exitFor(result state.Result) error {
	switch result {
	case state.ResultFailed:
		return exitFailed
	case state.ResultStopped:
		return exitStopped
	}
	return nil
}

// app is what every command shares.
type app struct {
	console
	workspace *workspace.Workspace
	chdir     string
	store     backendFlags
}

func main() { os.Exit(int(run(os.Args[1:]))) }

func run(args []string) exitCode {
	keyring.OfProcess() // before any child process can inherit the key
	a := &app{}
	err := execute(a.root(), args)
	defer a.warnOfDamage(err)
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return code
	}
	a.printError(err)
	return exitError
}

func execute(root *cobra.Command, args []string) error {
	if completesOneDashFlag(args) {
		return completeOneDashFlag(root, args, os.Stdout)
	}
	root.SetArgs(withTwoDashes(root, separateCurlArgs(args)))
	return root.Execute()
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "simload",
		Short: "Plan, apply and destroy load",
		Long: "simload is Terraform for load. The *.sim.hcl files in a folder declare clients, behaviors and\n" +
			"traffic; plan shows how that differs from what is running, apply ramps to it, destroy drains it.\n" +
			"Flags take one dash or two.",
		Version:       versionText(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(c *cobra.Command, _ []string) (err error) {
			if a.chdir != "" {
				if err := os.Chdir(a.chdir); err != nil {
					return err
				}
			}
			var choice workspace.BackendOverride
			if c.Flags().Lookup("backend") != nil {
				if choice.Backend, choice.Embedded, err = a.store.read(); err != nil {
					return err
				}
			}
			a.workspace, err = workspace.New(choice)
			return err
		},
	}
	root.SetVersionTemplate("simload {{.Version}}\n")
	fitHelp(root)
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s -help`", err, c.CommandPath())
	})
	root.PersistentFlags().StringVar(&a.chdir, "chdir", "", "work in this `folder`")
	root.PersistentFlags().BoolVar(&a.noColor, "no-color", false, "print without colour")

	cobra.EnableCommandSorting = false
	root.AddGroup(&cobra.Group{ID: "loop", Title: "Main commands:"})
	for _, c := range []*cobra.Command{a.plan(), a.apply(), a.destroy(), a.halt()} {
		c.GroupID = "loop"
		root.AddCommand(a.withBackendFlags(c))
	}
	root.AddCommand(a.init(), a.validate(), a.format(), a.withBackendFlags(a.try()), a.withBackendFlags(a.test()), a.rehearse(), a.graph(), a.importCommand(), a.providers())
	for _, c := range []*cobra.Command{a.status(), a.runs(), a.report(), a.compare(), a.search(), a.pool(), a.lease(), a.repair()} {
		root.AddCommand(a.withBackendFlags(c))
	}
	root.AddCommand(a.agent(), keygen(), a.version(), completion(), serveAgent(), serveProvider())
	return root
}

// commandGroup is a command that only holds others. Without a RunE, cobra would take
// a mistyped one for a call for help, and exit 0.
func commandGroup(name, short string, members ...*cobra.Command) *cobra.Command {
	c := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error { return c.Help() },
	}
	c.AddCommand(members...)
	return c
}
