package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/curl"
	"github.com/simload/simload/internal/command/importer/har"
	"github.com/simload/simload/internal/command/importer/openapi"
	"github.com/simload/simload/internal/output/terminal"
)

func importCommand() *cobra.Command {
	const short = "Print a configuration made from HAR, OpenAPI or curl"
	return commandGroup("import", short, importHAR(), importOpenAPI(), importCurl())
}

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

// printImport saves the request bodies and prints the configuration.
// The notes go to standard error, since standard output is usually redirected to a file.
func printImport(result importer.Result) error {
	if err := fileio.SaveBodies(result.Files); err != nil {
		return err
	}
	for _, note := range result.Notes {
		fmt.Fprintln(os.Stderr, termfmt.Safe(note))
	}
	_, err := os.Stdout.Write(result.HCL)
	return err
}
