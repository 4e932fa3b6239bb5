package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/try"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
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
			p := a.palette(os.Stdout)
			ignoreSIGPIPE()
			signals, release := catchSignals()
			defer release()
			o.Behavior, o.Signals = strings.TrimPrefix(args[0], "behavior."), signals
			o.Observe = func(e engine.Event) { fmt.Print(eventText(p, e)) }
			o.Notice = a.newProgress().Notice
			trial, err := try.Run(c.Context(), a.workspace, o)
			if err != nil {
				return err
			}
			fmt.Print(report.InvariantsText(trial.Invariants, p))
			if len(trial.Failures) > 0 {
				fmt.Println()
			}
			for _, failure := range trial.Failures {
				fmt.Println(p.Bad(termfmt.Safe(failure)))
			}
			verdict := map[state.Result]string{
				state.ResultPassed: p.Good("PASSED"), state.ResultFailed: p.Bad("FAILED"), state.ResultStopped: p.Warn("STOPPED") + "  " + trial.Reason,
			}
			fmt.Printf("\n%s  %s\n", verdict[trial.Result], p.Faint(fmt.Sprintf("(-seed %d repeats these choices)", trial.Seed)))
			return exitFor(trial.Result)
		},
	}
	addVariableFlags(c, &o.Inputs)
	c.Flags().StringVar(&o.Simulation, "simulation", "", "take params and the area from the simulation of this `name`")
	c.Flags().Int64Var(&seed, "seed", 0, "make the same random choices as the trial that had this `number`")
	return c
}

func eventText(p termfmt.Palette, e engine.Event) string {
	name, problem, beside := termfmt.Safe(e.Name), termfmt.Safe(e.Error), ""
	if e.Source != "" {
		beside = p.Faint("  in " + termfmt.Safe(e.Source))
	}
	switch e.Kind {
	case engine.Entered:
		return p.Bold(name) + beside + "\n"
	case engine.Acted, engine.Received:
		return actionText(p, e, beside)
	case engine.Skipped:
		return p.Faint("  - action."+name+" skipped") + beside + "\n"
	case engine.Waiting:
		if e.Took == traffic.Never {
			return p.Faint("  waits") + "\n"
		}
		return p.Faint("  waits up to "+value.FormatDuration(e.Took)) + "\n"
	case engine.TimedOut:
		return p.Warn("  the wait timed out") + "\n"
	case engine.Thinking:
		return p.Faint("  would think for "+value.FormatDuration(e.Took.Round(1e6))) + "\n"
	case engine.FailedToStart:
		return p.Bad("The client could not start: "+problem) + beside + "\n"
	}
	if problem != "" {
		return p.Bad("The session failed: "+problem) + "\n"
	}
	return "The session completed.\n"
}

func actionText(p termfmt.Palette, e engine.Event, beside string) string {
	var b strings.Builder
	mark, took := p.Good("✓"), ""
	if e.Error != "" {
		mark = p.Bad("✗")
	} else if e.Kind == engine.Received {
		mark = "←"
	}
	if e.Took > 0 {
		took = "  " + termfmt.Millis(new(e.Took.Seconds()*1000))
	}
	fmt.Fprintf(&b, "  %s action.%s%s%s\n", mark, termfmt.Safe(e.Name), p.Faint(took), beside)
	for line := range strings.Lines(e.Exchange) {
		fmt.Fprintf(&b, "      %s\n", p.Faint(termfmt.Safe(strings.TrimRight(line, "\r\n"))))
	}
	if e.Error != "" {
		fmt.Fprintf(&b, "      %s\n", p.Bad(termfmt.Safe(e.Error)))
	}
	for _, c := range e.Changes {
		fmt.Fprintf(&b, "      state.%s: %s -> %s\n", termfmt.Safe(c.Name), termfmt.Safe(c.Before), termfmt.Safe(c.After))
	}
	return b.String()
}
