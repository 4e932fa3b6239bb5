package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/providerctl"
	"github.com/simload/simload/internal/command/scaffold"
	"github.com/simload/simload/internal/output/reference"
)

func (a *app) providers() *cobra.Command {
	var asJSON bool
	c := &cobra.Command{
		Use:   "providers",
		Short: "List providers, show their schemas, or start a new one",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			list, warnings := providerctl.List(a.workspace, versionText())
			if a.printDiagnostics(warnings); !asJSON {
				return printProviders(list)
			}
			return printJSON(struct {
				FormatVersion int                    `json:"format_version"`
				Providers     []providerctl.Provider `json:"providers"`
			}{formatVersion, list})
		},
	}
	addJSONFlag(c, &asJSON)
	c.AddCommand(a.providersSchema(), providersNew())
	return c
}

func printProviders(list []providerctl.Provider) error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, p := range list {
		about := cmp.Or(p.Path, p.Source, "built in")
		if p.Version != "" {
			about += ", version " + p.Version
		}
		if p.Problem != "" {
			about += ": " + p.Problem
		}
		fmt.Fprintf(out, "%s\t%s\n", p.Name, termfmt.Safe(about))
	}
	return out.Flush()
}

func (a *app) providersSchema() *cobra.Command {
	var asJSON, asMarkdown bool
	c := &cobra.Command{
		Use:   "schema [NAME]",
		Short: "Print the settings, actions and checks of providers",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, names []string) error {
			schemas, warnings, err := providerctl.Schemas(c.Context(), a.workspace, names)
			if a.printDiagnostics(warnings); err != nil {
				return err
			}
			if asJSON {
				return printJSON(struct {
					FormatVersion int                           `json:"format_version"`
					Providers     map[string]reference.Provider `json:"providers"`
				}{formatVersion, schemas})
			}
			render := reference.Provider.Text
			if asMarkdown {
				render = reference.Provider.Markdown
			}
			for _, name := range slices.Sorted(maps.Keys(schemas)) {
				fmt.Print(render(schemas[name], name))
			}
			return nil
		},
	}
	addJSONFlag(c, &asJSON)
	c.Flags().BoolVar(&asMarkdown, "markdown", false, "print Markdown, for a provider's own manual")
	c.MarkFlagsMutuallyExclusive("json", "markdown")
	return c
}

func providersNew() *cobra.Command {
	var checkout string
	c := &cobra.Command{
		Use:   "new NAME",
		Short: "Write a Go module with a working provider and its test",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if name := args[0]; config.BuiltIn[name] != nil || name == "simload" {
				return fmt.Errorf("%q is built into simload; choose another name", name)
			}
			dir, err := scaffold.WriteProvider(args[0], checkout)
			if err != nil {
				return err
			}
			fmt.Printf("Wrote %s. Next:\n\n  cd %[1]s\n", dir)
			if checkout == "" {
				fmt.Printf("  go mod edit -replace %s=PATH && go mod tidy\n", scaffold.Module)
				defer fmt.Println("\nsimload's module is not published, so PATH is a checkout of it. -simload PATH does that step for you.")
			}
			fmt.Println("  go test && go build && simload init && simload plan")
			return nil
		},
	}
	c.Flags().StringVar(&checkout, "simload", "", "build against the checkout of simload at this `path`")
	return c
}
