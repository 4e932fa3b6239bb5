package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/hclfmt"
	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/curl"
	"github.com/simload/simload/internal/command/importer/har"
	"github.com/simload/simload/internal/command/importer/openapi"
	"github.com/simload/simload/internal/command/providerctl"
	"github.com/simload/simload/internal/output/graph"
	"github.com/simload/simload/internal/output/terminal"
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
		Short: "Write a first configuration, or install modules and providers",
		Long: "In a folder with no *.sim.hcl file, writes a small " + providerctl.StarterFile + " to start from.\n" +
			"In any other, fetches each module that comes from git, installs each provider in required_providers,\n" +
			"and records them in " + install.LockFile + ". Modules in folders and built-in providers need no init.",
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			wroteStarter, err := providerctl.WriteStarter()
			if err != nil {
				return err
			}
			if wroteStarter {
				fmt.Print(a.out.Palette(os.Stdout).Good("Success!"), " Wrote ", providerctl.StarterFile, firstSteps)
				return nil
			}
			lock, written, err := providerctl.Init(c.Context(), a.workspace, upgrade, terminal.Note)
			if err == nil {
				a.out.Installed(lock, written)
			}
			return err
		},
	}
	c.Flags().BoolVar(&upgrade, "upgrade", false, "accept changed binaries and moved tags, and look versions up again")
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
			l, err := a.workspace.Loader().Load(c.Context(), a.inputs, true /* allowUnset */)
			if err == nil {
				_, err = l.CompileTests()
			}
			if invalid, ok := errors.AsType[*config.Diagnostics](err); ok {
				return cmp.Or[error](a.out.Validation(*invalid), exitError)
			} else if err != nil {
				return err
			}
			return a.out.Validation(l.Warnings)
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
			l, err := a.workspace.Loader().Load(c.Context(), a.inputs, true /* allowUnset */)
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
			dir, err := providerctl.WriteProvider(args[0], checkout)
			if err != nil {
				return err
			}
			fmt.Printf("Wrote %s. Next:\n\n  cd %[1]s\n", dir)
			const build = "  go test && go build && simload init && simload plan"
			if checkout != "" {
				fmt.Println(build)
				return nil
			}
			fmt.Printf("  go mod edit -replace %s=PATH && go mod tidy\n%s\n\n", providerctl.ModulePath, build)
			fmt.Println("simload's module is not published, so PATH is a checkout of it. -simload PATH does that step for you.")
			return nil
		},
	}
	c.Flags().StringVar(&checkout, "simload", "", "build against the checkout of simload at this `path`")
	return c
}

func importHAR() *cobra.Command {
	var options har.Options
	c := &cobra.Command{
		Use:   "har FILE",
		Short: "Print a configuration that replays a browser's recording",
		Long: "Pages become steps, pauses become think times, values reused from a reply become state, and\n" +
			"credentials become sensitive variables. It sends nothing. To read standard input, give - as FILE.\n" +
			"Bodies that are binary or large are saved in the folder bodies.",
		Example: "  simload import har visit.har > main.sim.hcl",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			data, err := readImport(args[0], har.MaxBytes)
			if err != nil {
				return err
			}
			options.ReadRelative = func(name string) ([]byte, error) {
				return readReferenced(filepath.Join(filepath.Dir(args[0]), name), har.MaxBytes)
			}
			result, err := har.Import(data, options)
			if err != nil {
				return fmt.Errorf("cannot import %s: %w", args[0], err)
			}
			return printImport(result)
		},
	}
	c.Flags().BoolVar(&options.IncludeStatic, "include-static", false,
		"keep requests for scripts, styles, images and fonts")
	c.Flags().StringSliceVar(&options.Hosts, "include-host", nil,
		"keep requests to this `host` too; *.domain and * match many")
	return c
}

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

func importCurl() *cobra.Command {
	return &cobra.Command{
		Use:   "curl [ARGUMENT...]",
		Short: "Print a configuration that sends what curl commands would",
		Long: "Takes curl's own arguments, or whole commands as a browser copies them, in one argument or on standard\n" +
			"input. Credentials become sensitive variables. It runs nothing, sends nothing and reads no @file.",
		Example: "  simload import curl http://127.0.0.1:8080/orders --json '{\"item\": 7}' > main.sim.hcl\n" +
			"  simload import curl < copied.txt > main.sim.hcl",
		RunE: func(_ *cobra.Command, args []string) error {
			result, err := parseCurl(args)
			if err != nil {
				return err
			}
			return printImport(result)
		},
	}
}

func parseCurl(args []string) (importer.Result, error) {
	switch {
	case len(args) == 0 && terminal.IsTerminal(os.Stdin):
		return importer.Result{}, errors.New("give curl's arguments, or - to paste whole commands and end with Ctrl-D")
	case len(args) == 0 || len(args) == 1 && args[0] == "-":
		data, err := readImport("-", curl.MaxBytes)
		if err != nil {
			return importer.Result{}, err
		}
		return curl.Import(data, fileio.IsRegular)
	case len(args) == 1 && len(strings.Fields(args[0])) > 1:
		return curl.Import([]byte(args[0]), fileio.IsRegular)
	}
	return curl.ImportArguments(args, fileio.IsRegular)
}

// separateCurlArgs inserts "--" after `import curl`, since the flags that follow are curl's and not simload's.
func separateCurlArgs(args []string) []string {
	i := slices.Index(args, "curl") + 1
	ownArgs := []string{"--", "-h", "-help", "--help"}
	if i < 2 || args[i-2] != "import" || i == len(args) || slices.Contains(ownArgs, args[i]) {
		return args
	}
	return slices.Insert(slices.Clone(args), i, "--")
}

// readImport reads a file of at most maxBytes, or standard input for "-".
func readImport(name string, maxBytes int) ([]byte, error) {
	if name == "-" {
		return fileio.ReadUpTo(os.Stdin, maxBytes)
	}
	return fileio.ReadFileUpTo(name, maxBytes)
}

// readReferenced reads a file that the input refers to. It rejects a pipe or a device, which could block the import.
func readReferenced(name string, maxBytes int) ([]byte, error) {
	if info, err := os.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", name)
	}
	return fileio.ReadFileUpTo(name, maxBytes)
}

// printImport saves the request bodies, and prints the configuration to standard output and the notes to standard
// error, since the former is usually redirected to a file.
func printImport(result importer.Result) error {
	for _, f := range result.Files {
		if err := fileio.SaveBody(filepath.FromSlash(f.Name), f.Content, har.MaxBytes); err != nil {
			return fmt.Errorf("cannot save a request's body as %s: %w", f.Name, err)
		}
	}
	for _, note := range result.Notes {
		fmt.Fprintln(os.Stderr, termfmt.Safe(note))
	}
	_, err := os.Stdout.Write(result.HCL)
	return err
}
