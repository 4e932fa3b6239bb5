package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/rehearse"
	"github.com/simload/simload/internal/command/test"
	"github.com/simload/simload/internal/command/try"
	"github.com/simload/simload/internal/lang/hclspec"
)

func (a *app) try() *cobra.Command {
	var o try.Options
	var seed int64
	c := &cobra.Command{
		Use:   "try BEHAVIOR",
		Short: "Run one session, and print all that it does",
		Long: "Runs one client through one session against the real target, with no think time, and prints\n" +
			"each step, request, reply and change of state. Secrets are masked.",
		Args: cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			if c.Flags().Changed("seed") {
				o.Seed = &seed
			}
			ignoreSIGPIPE()
			signals, release := catchSignals()
			defer release()
			o.Behavior = strings.TrimPrefix(args[0], "behavior.")
			o.Inputs, o.Signals = a.inputs, signals
			o.Observe, o.Notice = a.out.Event, a.out.NewProgress().Notice
			result, err := try.Run(c.Context(), a.workspace, o)
			if err != nil {
				return err
			}
			a.out.Try(result)
			return exitFor[result.Result]
		},
	}
	a.addVariableFlags(c)
	c.Flags().StringVar(&o.Simulation, "simulation", "", "take params and the area from the simulation of this `name`")
	c.Flags().StringArrayVar(&o.Puts, "put", nil, "begin with a value in a queue, as `name=value`; may be repeated")
	c.Flags().Int64Var(&seed, "seed", 0, "make the same random choices as the try that had this `number`")
	return c
}

func (a *app) test() *cobra.Command {
	var o test.Options
	c := &cobra.Command{
		Use:   "test",
		Short: "Run acceptance tests against the real target",
		Long: "Runs the test blocks of the *.simtest.hcl files, one after another, with the configuration's\n" +
			"behaviors and pools. Ctrl-C lets the clients run on_stop; a second Ctrl-C halts them.",
		Example: "  simload test -filter 'ride_*' -junit junit.xml",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			usesStdout, err := a.checkOutputs(c.Context(), o.JUnit)
			if err != nil {
				return err
			}
			textOut := os.Stdout
			if usesStdout || a.out.JSON {
				textOut = os.Stderr
			}
			ignoreSIGPIPE()
			signals, release := catchSignals()
			defer release()
			progress := a.out.NewProgress()
			o.Inputs, o.Signals = a.inputs, signals
			o.Progress, o.Notice, o.Replay = progress.Cases, progress.Notice, a.replayCase
			o.Finished = func(r *acceptance.Result) {
				progress.Clear()
				fmt.Fprint(textOut, r.Text(a.out.Palette(textOut)))
			}
			results, err := test.Run(c.Context(), a.workspace, o)
			if results == nil {
				return err
			}
			return cmp.Or(errors.Join(err, a.out.Tests(textOut, results)), exitForTests(results))
		},
	}
	a.addVariableFlags(c)
	addOutputFlag(c, &o.JUnit, outfile.JUnit, "write the results as JUnit XML to this `file`")
	c.Flags().StringArrayVar(&o.Filters, "filter", nil,
		"run only the tests, or the test files, whose names match this `pattern`")
	c.Flags().StringVar(&o.Case, "case", "", "run only this `case` of a test with faults, as a failure prints it")
	return a.withJSONFlag(c)
}

// replayCase returns the command line that repeats one fault case. It names this command's workspace, so that the
// replay respects the same halt latch and leases.
func (a *app) replayCase(name, faultCase string, inputs []hclspec.Input) string {
	return a.commandLine([]string{"simload", "test", "-filter", name, "-case", faultCase}, inputs)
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

func (a *app) rehearse() *cobra.Command {
	var o rehearse.Options
	var seed int64
	c := &cobra.Command{
		Use:   "rehearse [SIMULATION]",
		Short: "Run a simulation against its mocks, on virtual time",
		Long: "Runs the clients, pools, thresholds and guardrails of a simulation on virtual time, with mock blocks in\n" +
			"place of the providers. It sends nothing. One seed always gives the same trace and the same report.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			given := c.Flags().Changed
			switch {
			case given("seeds") && o.Seeds < 1:
				return errors.New("-seeds must be at least 1")
			case given("for") && o.For <= 0:
				return errors.New("-for must be longer than 0")
			case given("seeds") && (given("vary") || given("lean")):
				return errors.New("-vary and -lean replay one seed, and -seeds chooses its own; leave out one or the other")
			case given("seed"):
				o.Seed = &seed
			}
			if len(args) > 0 {
				o.Simulation = strings.TrimPrefix(args[0], "simulation.")
			}
			return a.runRehearsal(c.Context(), o)
		},
	}
	a.addVariableFlags(c)
	addOutputFlag(c, &o.Traces, rehearse.TraceFormat, "write all that every client does to this `file`, as lines of JSON")
	c.Flags().Int64Var(&seed, "seed", 0, "use this `number` as the random seed, or as the first of -seeds")
	c.Flags().IntVar(&o.Seeds, "seeds", 0, "try this `many` seeds, half with extra failures and delays, until one fails")
	c.Flags().DurationVar(&o.For, "for", 0,
		"drain after this `duration` of virtual time (default: at the simulation's end, or without one after 10m)")
	c.Flags().BoolVar(&o.Vary, "vary", false, "add the failures and delays that -seeds gave this seed")
	c.Flags().StringArrayVar(&o.Lean, "lean", nil, "take these `branches` more often, to replay a -seeds failure")
	return a.withJSONFlag(c)
}

func (a *app) runRehearsal(ctx context.Context, o rehearse.Options) error {
	usesStdout, err := a.checkOutputs(ctx, o.Traces)
	if err != nil {
		return err
	}
	ctx, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	o.Inputs, o.Notice = a.inputs, a.out.NewProgress().Notice
	r, err := rehearse.Run(ctx, a.workspace, o)
	switch {
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "The rehearsal was interrupted.")
		return exitStopped
	case r == nil:
		return err
	case err != nil:
		a.out.Failure(err)
		fmt.Fprintln(os.Stderr, "Replay it with:", termfmt.Safe(a.replayRehearsal(o, r)))
		return exitError
	case !usesStdout:
		if err := a.out.Rehearsal(r, a.replayRehearsal(o, r)); err != nil {
			return err
		}
	}
	if stop := r.WorstRun().Run.Stop; stop != nil && stop.Error {
		return errors.New(stop.Reason)
	}
	return exitFor[r.OverallResult()]
}

// replayRehearsal returns the command line that repeats a rehearsal.
func (a *app) replayRehearsal(o rehearse.Options, r *rehearse.Result) string {
	words := []string{"simload", "rehearse", r.Run.Simulation, "-seed", fmt.Sprint(r.Options.Seed)}
	if r.Options.Vary {
		words = append(words, "-vary")
	}
	var branches []string
	for _, branch := range r.Options.FavoredEdges {
		branches = append(branches, branch.String())
	}
	if len(branches) > 0 {
		words = append(words, "-lean", strings.Join(branches, ","))
	}
	if o.For > 0 {
		words = append(words, "-for", o.For.String())
	}
	return a.commandLine(words, r.Inputs)
}
