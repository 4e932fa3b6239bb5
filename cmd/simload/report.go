package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/history"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/state"
)

func (a *app) report() *cobra.Command {
	var (
		asJSON  bool
		window  state.Window
		outputs []outfile.Output
	)
	c := &cobra.Command{
		Use:   "report [RUN]",
		Short: "Print a run's result and figures, or write them to files",
		Long: "Prints the latest run, or the one named by its id or by its simulation. A run that is still\n" +
			"going is reported as far as it has come. Several files can be written at once; a file named -\n" +
			"goes to standard output, in place of the summary.",
		Example: "  simload report -html report.html -junit junit.xml\n  simload report -after 1m -markdown -",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			piped, err := takesStdout(outputs, asJSON)
			if err != nil {
				return err
			}
			if err := outfile.CheckOutputs(c.Context(), a.workspace, nil, outputs); err != nil {
				return err
			}
			r, err := history.Report(c.Context(), a.workspace, strings.Join(args, ""), window, outputs)
			switch {
			case err != nil || piped:
				return err
			case asJSON:
				return printJSON(r)
			}
			_, err = fmt.Print(r.Text(a.color(os.Stdout)))
			return err
		},
	}
	addJSONFlag(c, &asJSON)
	addWindowFlags(c, &window)
	addOutputFlag(c, &outputs, outfile.HTML, "write a page that works offline to this `file`")
	addOutputFlag(c, &outputs, outfile.Markdown, "write a summary for a pull request to this `file`")
	addOutputFlag(c, &outputs, outfile.JUnit, "write the result and the thresholds as JUnit XML to this `file`")
	addOutputFlag(c, &outputs, outfile.CSV, "write each action's figures as CSV to this `file`")
	addOutputFlag(c, &outputs, outfile.HLog, "write the latencies as an HdrHistogram log to this `file`")
	return c
}

func addOutputFlag(c *cobra.Command, outputs *[]outfile.Output, format outfile.FileFormat, usage string) {
	c.Flags().Func(string(format), usage, func(path string) error {
		// Without its file, the flag would take the next flag for one.
		if path == "" || path != outfile.Stdout && path[0] == '-' {
			return errors.New("name a file, or - for standard output")
		}
		if path == "/dev/stdout" { // or a file that the shell appends to would be replaced
			path = outfile.Stdout
		}
		*outputs = append(*outputs, outfile.Output{Format: format, Path: path})
		return nil
	})
}

// takesStdout reports whether one of the outputs goes to standard output.
func takesStdout(outputs []outfile.Output, asJSON bool) (bool, error) {
	var flags []string
	for _, o := range outputs {
		if o.Path == outfile.Stdout {
			flags = append(flags, "-"+string(o.Format))
		}
	}
	piped := len(flags) > 0
	if asJSON {
		flags = append(flags, "-json")
	}
	if len(flags) > 1 {
		return false, fmt.Errorf("%s cannot share standard output; name a file", strings.Join(flags, " and "))
	}
	return piped, nil
}

func addWindowFlags(c *cobra.Command, window *state.Window) {
	bound := func(to *time.Duration, least time.Duration) func(string) error {
		return func(text string) (err error) {
			switch *to, err = value.ParseDuration(text); {
			case err != nil:
				return err
			case *to < least || *to%time.Second != 0:
				return fmt.Errorf("give whole seconds from the run's start, %s or more", value.FormatDuration(least))
			case window.Until > 0 && window.Until <= window.After:
				return errors.New("-until must be later than -after")
			}
			return nil
		}
	}
	c.Flags().Func("after", "leave out the figures before this `duration` from the run's start", bound(&window.After, 0))
	c.Flags().Func("until", "leave out the figures after this `duration` from the run's start", bound(&window.Until, time.Second))
}
