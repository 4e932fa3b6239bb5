package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/test"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/state"
)

func (a *app) test() *cobra.Command {
	var o test.Options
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
			if err := outfile.CheckOutputs(c.Context(), a.workspace, o.Inputs, o.JUnit); err != nil {
				return err
			}
			lines := os.Stdout
			if piped || asJSON {
				lines = os.Stderr
			}
			ignoreSIGPIPE()
			signals, release := catchSignals()
			defer release()
			progress := a.newProgress()
			o.Signals, o.Progress, o.Notice, o.Replay = signals, progress.caseCounter(), progress.Notice, a.replayCase(c)
			o.Finished = func(r *acceptance.Result) {
				progress.draw(nil)
				fmt.Fprint(lines, r.Text(a.palette(lines)))
			}
			results, err := test.Run(c.Context(), a.workspace, o)
			if results == nil {
				return err
			}
			if fmt.Fprintf(lines, "\n%s\n", a.palette(lines).Bold(results.Summary())); asJSON {
				err = errors.Join(err, printJSON(testJSON{formatVersion, results}))
			}
			return cmp.Or(err, exitForTests(results))
		},
	}
	addVariableFlags(c, &o.Inputs)
	addJSONFlag(c, &asJSON)
	addOutputFlag(c, &o.JUnit, outfile.JUnit, "write the results as JUnit XML to this `file`")
	c.Flags().StringArrayVar(&o.Filters, "filter", nil, "run only the tests, or the test files, whose names match this `pattern`")
	c.Flags().StringVar(&o.Case, "case", "", "run only this `case` of a test with faults, as a failure prints it")
	return c
}

// replayCase keeps to the command's workspace, whose halt and leases a replay must obey too.
func (a *app) replayCase(c *cobra.Command) func(test, only string, inputs []hclspec.Input) string {
	return func(test, only string, inputs []hclspec.Input) string {
		words := []string{"simload", "test", "-filter", test, "-case", only}
		if f := c.Flag("workspace"); f != nil && f.Changed {
			words = append(words, "-workspace", f.Value.String())
		}
		if f := c.Flag("backend"); f != nil && f.Changed {
			words = append(words, "-backend", strings.Join(state.Backend{URLs: strings.Split(f.Value.String(), ",")}.Addresses(), ","))
		}
		return a.commandLine(words, inputs)
	}
}

// caseCounter counts a test's cases. The last count is always shown.
func (p *progress) caseCounter() func(test string, done, known int) {
	var drawn time.Time
	return func(test string, done, known int) {
		line := fmt.Sprintf("%s: %s of %s cases", termfmt.Safe(test), termfmt.Count(int64(done)), termfmt.Count(int64(known)))
		if !p.redraws && done == known && known > 1 {
			fmt.Fprintln(os.Stderr, line)
		} else if done == known || time.Since(drawn) >= 50*time.Millisecond {
			drawn = time.Now()
			p.show([]string{line})
		}
	}
}

type testJSON struct {
	FormatVersion int                `json:"format_version"`
	Tests         acceptance.Results `json:"tests"`
}

func exitForTests(results acceptance.Results) error {
	switch {
	case results.Count(acceptance.Stopped)+results.Count(acceptance.Skipped) > 0:
		return exitStopped
	case results.Count(acceptance.Errored) > 0:
		return exitError
	case results.Count(acceptance.Failed) > 0:
		return exitFailed
	}
	return nil
}
