package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/hclfmt"
)

func (a *app) format() *cobra.Command {
	var o hclfmt.Options
	var check, list, showDiff bool
	c := &cobra.Command{
		Use:   "fmt [PATH...]",
		Short: "Rewrite files in the canonical style",
		Long:  "Formats the *.sim.hcl, *.simtest.hcl and *.simvars files of a folder,\nor the files named, or with - standard input.",
		RunE: func(_ *cobra.Command, args []string) error {
			if slices.Equal(args, []string{"-"}) {
				return formatStream(check)
			}
			if o.Paths, o.Write = args, o.Write && !check; len(args) == 0 {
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
