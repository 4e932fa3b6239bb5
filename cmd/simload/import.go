package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/importer"
)

func (a *app) importCommand() *cobra.Command {
	return commandGroup("import", "Print a configuration made from HAR, OpenAPI or curl", importHAR(), importOpenAPI(), importCurl())
}

// readImport reads a file of at most limit bytes, or standard input for "-".
func readImport(name string, limit int) ([]byte, error) {
	if name == "-" {
		return fileio.ReadUpTo(os.Stdin, limit)
	}
	return fileio.ReadFileUpTo(name, limit)
}

// readReferenced reads a file that the input names. It refuses a pipe or a device, which could keep the import waiting.
func readReferenced(name string, limit int) ([]byte, error) {
	if info, err := os.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", name)
	}
	return fileio.ReadFileUpTo(name, limit)
}

// printImport saves the bodies that the configuration names. It keeps the notes off standard output, which is meant for a file.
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
