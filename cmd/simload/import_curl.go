package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/curl"
)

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
	case len(args) == 0 && isTerminal(os.Stdin):
		return importer.Result{}, errors.New("give curl's arguments, or - to paste whole commands and end with Ctrl-D")
	case len(args) == 0 || len(args) == 1 && args[0] == "-":
		data, err := readImport("-", curl.MaxBytes)
		if err != nil {
			return importer.Result{}, err
		}
		return curl.Import(data, isFile)
	case len(args) == 1 && len(strings.Fields(args[0])) > 1:
		return curl.Import([]byte(args[0]), isFile)
	}
	return curl.ImportArguments(args, isFile)
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

// separateCurlArgs ends simload's own flags after `import curl`, since those that follow are curl's.
func separateCurlArgs(args []string) []string {
	i := slices.Index(args, "curl") + 1
	if i < 2 || args[i-2] != "import" || i == len(args) || slices.Contains([]string{"--", "-h", "-help", "--help"}, args[i]) {
		return args
	}
	return slices.Insert(slices.Clone(args), i, "--")
}
