package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/command/workspacectl"
)

func (a *app) workspaces() *cobra.Command {
	c := commandGroup("workspace", "List, make, select and delete workspaces",
		a.workspaceList(), a.workspaceNew(), a.workspaceSelect(), a.workspaceShow(), a.workspaceDelete())
	c.Long = "A workspace has its own runs, history and pools, so that one configuration can load staging and\n" +
		"production side by side. It reads workspaces/NAME.simvars, and is simload.workspace in expressions."
	return c
}

func (a *app) workspaceList() *cobra.Command {
	return a.withJSONFlag(&cobra.Command{
		Use:   "list",
		Short: "List the workspaces, with a star at the current one",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			l, err := workspacectl.List(c.Context(), a.workspace)
			if err != nil {
				return err
			}
			return a.out.Workspaces(l)
		},
	})
}

func (a *app) workspaceShow() *cobra.Command {
	return &cobra.Command{
		Use:   "show",
		Short: "Print the name of the current workspace",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			name, err := workspacectl.Show(a.workspace)
			if err == nil {
				_, err = fmt.Println(name)
			}
			return err
		},
	}
}

func (a *app) workspaceNew() *cobra.Command {
	return withAnySelection(&cobra.Command{
		Use:   "new NAME",
		Short: "Make an empty workspace, and select it",
		Args:  cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			if err := workspacectl.New(c.Context(), a.workspace, args[0]); err != nil {
				return err
			}
			return a.out.Selected(args[0], true /* created */)
		},
	})
}

func (a *app) workspaceSelect() *cobra.Command {
	var orCreate bool
	c := &cobra.Command{
		Use:   "select NAME",
		Short: "Choose the workspace for the commands that name none",
		Args:  cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			created, err := workspacectl.Select(c.Context(), a.workspace, args[0], orCreate)
			if err != nil {
				return err
			}
			return a.out.Selected(args[0], created)
		},
	}
	c.Flags().BoolVar(&orCreate, "or-create", false, "make the workspace if it does not exist")
	return withAnySelection(c)
}

func (a *app) workspaceDelete() *cobra.Command {
	var force bool
	c := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a workspace, with all that it stores",
		Long: "Deletes a workspace that has no load, leases or schedules. It needs -force to lose the history of\n" +
			"runs, or a pool's record of spent, quarantined or unrestored items.",
		Args: cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			lost, err := workspacectl.Delete(c.Context(), a.workspace, args[0], force)
			if err != nil {
				return err
			}
			return a.out.Deleted(args[0], lost)
		},
	}
	c.Flags().BoolVar(&force, "force", false, "delete it even if its history or a pool's ledger is lost")
	return c
}

// anySelection is the annotation of a command that runs even if the selection or SIMLOAD_WORKSPACE is not a valid name.
const anySelection = "any selection"

func withAnySelection(c *cobra.Command) *cobra.Command {
	c.Annotations = map[string]string{anySelection: "true"}
	return c
}

// withWorkspaceFlag adds -workspace to a command that reads the workspace's variables, and uses no store.
func (a *app) withWorkspaceFlag(c *cobra.Command) *cobra.Command {
	c.Flags().StringVar(&a.backend.workspace, "workspace", "",
		"read the files for the workspace of this `name` (or SIMLOAD_WORKSPACE)")
	c.PreRun = func(*cobra.Command, []string) {
		if warning := a.workspace.MistypedNameWarning(); warning != "" {
			a.out.Warning(warning)
		}
	}
	return c
}

// withStoreResolved finds the workspace's store before a command that sends traffic itself, so that a halt of that
// workspace reaches it.
func (a *app) withStoreResolved(c *cobra.Command) *cobra.Command {
	c.PreRunE = func(*cobra.Command, []string) error {
		if a.workspace.Override.Workspace == "" {
			return nil // it is the data folder's own
		}
		a.workspace.Inputs = a.inputs
		return a.workspace.ResolveBackend()
	}
	return a.withBackendFlags(c)
}
