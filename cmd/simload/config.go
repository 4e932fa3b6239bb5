package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/hclfmt"
	"github.com/simload/simload/internal/command/providerctl"
	"github.com/simload/simload/internal/command/scaffold"
	"github.com/simload/simload/internal/output/graph"
	"github.com/simload/simload/internal/output/terminal"
	"github.com/simload/simload/internal/plugin/builtin"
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
			started, err := scaffold.WriteStarter()
			if err != nil {
				return err
			}
			if started {
				fmt.Print(a.out.Palette(os.Stdout).Good("Success!"), " Wrote ", scaffold.StarterFile, firstSteps)
				return nil
			}
			lock, written, err := providerctl.Init(c.Context(), a.workspace, upgrade, terminal.Note)
			if err == nil {
				a.out.Installed(lock, written)
			}
			return err
		},
	}
	c.Flags().BoolVar(&upgrade, "upgrade", false, "accept changed binaries, and look versions up again")
	addInputFlag(c, new(bool))
	return c
}

func (a *app) validate() *cobra.Command {
	c := &cobra.Command{
		Use:   "validate",
		Short: "Check the configuration",
		Long:  "Checks every block and reference. It needs no values for variables, and contacts nothing.",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			diags, err := a.workspace.Loader().Validate(c.Context(), a.inputs)
			if invalid, ok := errors.AsType[*config.Diagnostics](err); ok {
				diags, err = *invalid, exitError
			} else if err != nil {
				return err
			}
			return cmp.Or(a.out.Validation(diags), err)
		},
	}
	a.addVariableFlags(c)
	return a.withJSONFlag(c)
}

func (a *app) format() *cobra.Command {
	var o hclfmt.Options
	var check, list, showDiff bool
	c := &cobra.Command{
		Use:   "fmt [PATH...]",
		Short: "Rewrite files in the canonical style",
		Long: "Formats the *.sim.hcl, *.simtest.hcl and *.simvars files of a folder,\n" +
			"or the files named, or with - standard input.",
		RunE: func(_ *cobra.Command, args []string) error {
			if slices.Equal(args, []string{"-"}) {
				return formatStream(check)
			}
			o.Paths, o.Write = args, o.Write && !check
			if len(args) == 0 {
				o.Paths = []string{"."}
			}
			changed, err := hclfmt.Files(o)
			for _, f := range changed {
				if list {
					fmt.Println(termfmt.Safe(f.Name))
				}
				if showDiff {
					fmt.Printf("%s", diff.Diff("old/"+f.Name, f.Before, "new/"+f.Name, f.After))
				}
			}
			if err == nil && check && len(changed) > 0 {
				return exitFailed
			}
			return err
		},
	}
	c.Flags().BoolVar(&check, "check", false, "change nothing, and exit 3 if a file is not formatted")
	c.Flags().BoolVar(&showDiff, "diff", false, "show the changes")
	c.Flags().BoolVar(&list, "list", true, "list the files that are not formatted")
	c.Flags().BoolVar(&o.Write, "write", true, "rewrite the files")
	c.Flags().BoolVar(&o.Recursive, "recursive", false, "look in folders below, too")
	return c
}

func formatStream(check bool) error {
	before, err := fileio.ReadUpTo(os.Stdin, limit.SourceBytes)
	if err != nil {
		return err
	}
	after, err := hclfmt.Text("<stdin>", before)
	if err == nil && !check {
		_, err = os.Stdout.Write(after)
	} else if err == nil && !slices.Equal(before, after) {
		return exitFailed
	}
	return err
}

var graphFormats = map[string]func(*graph.Graph) string{"dot": (*graph.Graph).DOT, "mermaid": (*graph.Graph).Mermaid}

func (a *app) graph() *cobra.Command {
	var format string
	c := &cobra.Command{
		Use:   "graph [BEHAVIOR...]",
		Short: "Draw the behaviors",
		Long: "Prints the named behaviors and those that they call, or all of them, for Graphviz or Mermaid.\n" +
			"It needs no values for variables, and contacts nothing.",
		Example: "  simload graph | dot -Tsvg > behaviors.svg",
		RunE: func(c *cobra.Command, behaviors []string) error {
			write := graphFormats[format]
			if write == nil {
				return fmt.Errorf("-format is dot or mermaid, not %q", format)
			}
			l, err := a.workspace.Loader().Load(c.Context(), a.inputs, true)
			if err != nil {
				return err
			}
			g, err := graph.New(l.Config, behaviors)
			if err != nil {
				return err
			}
			a.out.Problems(l.Warnings)
			_, err = fmt.Print(write(g))
			return err
		},
	}
	a.addVariableFlags(c)
	c.Flags().StringVar(&format, "format", "dot", "the `language` to print: dot or mermaid")
	return c
}

func (a *app) providers() *cobra.Command {
	c := &cobra.Command{
		Use:   "providers",
		Short: "List providers, show their schemas, or start a new one",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			list, warnings := providerctl.List(a.workspace, versionText())
			a.out.Problems(warnings)
			return a.out.Providers(list)
		},
	}
	c.AddCommand(a.providersSchema(), providersNew())
	return a.withJSONFlag(c)
}

func (a *app) providersSchema() *cobra.Command {
	var asMarkdown bool
	c := &cobra.Command{
		Use:   "schema [NAME]",
		Short: "Print the settings, actions and checks of providers",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, names []string) error {
			schemas, warnings, err := providerctl.Schemas(c.Context(), a.workspace, names)
			a.out.Problems(warnings)
			if err != nil {
				return err
			}
			return a.out.Schemas(schemas, asMarkdown)
		},
	}
	a.withJSONFlag(c)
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
			if name := args[0]; slices.Contains(builtin.Names(), name) || name == "simload" {
				return fmt.Errorf("%q is built into simload; choose another name", name)
			}
			dir, err := scaffold.WriteProvider(args[0], checkout)
			if err != nil {
				return err
			}
			fmt.Printf("Wrote %s. Next:\n\n  cd %[1]s\n", dir)
			const build = "  go test && go build && simload init && simload plan"
			if checkout != "" {
				fmt.Println(build)
				return nil
			}
			fmt.Printf("  go mod edit -replace %s=PATH && go mod tidy\n%s\n\n", scaffold.Module, build)
			fmt.Println("simload's module is not published, so PATH is a checkout of it. -simload PATH does that step for you.")
			return nil
		},
	}
	c.Flags().StringVar(&checkout, "simload", "", "build against the checkout of simload at this `path`")
	return c
}
