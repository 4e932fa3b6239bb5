package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/importer"
	"github.com/simload/simload/internal/ink"
)

func (a *app) importing() *cobra.Command {
	return family("import", "Print a configuration made from a HAR file, an OpenAPI document or curl commands", importHAR(), importOpenAPI(), importCurl())
}

// readImport reads a file of at most limit bytes, or standard input for "-".
func readImport(name string, limit int64) (data []byte, err error) {
	f := os.Stdin
	if name == "-" {
		name = "standard input"
	} else if f, err = os.Open(name); err != nil {
		return nil, err
	}
	defer f.Close()
	// The size refuses a large file at once; the limit, a device or a pipe.
	info, err := f.Stat()
	if err == nil && info.Size() <= limit {
		data, err = io.ReadAll(io.LimitReader(f, limit+1))
	}
	if err == nil && max(info.Size(), int64(len(data))) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d MiB for an import", name, limit>>20)
	}
	return data, err
}

// printImport keeps the notes off standard output, which is meant for a file.
func printImport(result importer.Result) error {
	for _, note := range result.Notes {
		fmt.Fprintln(os.Stderr, ink.Safe(note))
	}
	_, err := os.Stdout.Write(result.HCL)
	return err
}
