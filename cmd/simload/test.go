package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/acceptance"
	"github.com/simload/simload/internal/ops"
)

func (a *app) test() *cobra.Command {
	var o ops.TestOptions
	var asJSON bool
	c := &cobra.Command{
		Use:   "test",
		Short: "Run acceptance tests against the real target",
		Long: "Runs the test blocks of the *.simtest.hcl files, one after another, with the configuration's\n" +
			"behaviors and pools. Ctrl-C lets the clients run on_stop; a second Ctrl-C halts them.",
		Example: "  simload test -filter 'ride_*' -junit junit.xml",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			piped, err := takesStdout(o.JUnit, asJSON)
			if err != nil {
				return err
			}
			lines := os.Stdout
			if piped || asJSON {
				lines = os.Stderr
			}
			outliveReader()
			signals, release := catchSignals()
			defer release()
			o.Signals, o.Finished = signals, func(r *acceptance.Result) { fmt.Fprint(lines, r.Text(a.ink(lines))) }
			results, err := a.workspace.Test(c.Context(), o)
			if results == nil {
				return err
			}
			if fmt.Fprintf(lines, "\n%s\n", a.ink(lines).Bold(results.Summary())); asJSON {
				err = errors.Join(err, printJSON(testJSON{formatVersion, results}))
			}
			return cmp.Or(err, exitForTests(results))
		},
	}
	addVariableFlags(c, &o.Inputs)
	addJSONFlag(c, &asJSON)
	addOutputFlag(c, &o.JUnit, ops.JUnit, "write the results as JUnit XML to this `file`")
	c.Flags().StringArrayVar(&o.Filters, "filter", nil, "run only the tests, or the test files, whose names match this `pattern`")
	return c
}

type testJSON struct {
	FormatVersion int                `json:"format_version"`
	Tests         acceptance.Results `json:"tests"`
}

func exitForTests(results acceptance.Results) error {
	switch {
	case results.Count(acceptance.Stopped)+results.Count(acceptance.Skipped) > 0:
		return exitStopped
	case results.Count(acceptance.Broken) > 0:
		return exitError
	case results.Count(acceptance.Failed) > 0:
		return exitFailed
	}
	return nil
}
