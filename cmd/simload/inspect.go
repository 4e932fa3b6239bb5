package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/history"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/output/samples"
	"github.com/simload/simload/internal/output/terminal"
	"github.com/simload/simload/internal/state"
)

func (a *app) status() *cobra.Command {
	var watch bool
	c := &cobra.Command{
		Use:   "status",
		Short: "Show what is running",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			if watch {
				if err := a.watchStatus(c.Context()); err != nil {
					return err
				}
			}
			current, err := status.Read(c.Context(), a.workspace)
			if err != nil {
				return err
			}
			if watch && !a.out.JSON && !terminal.IsTerminal(os.Stdout) {
				for _, live := range current.Agents {
					live.API.Link = terminal.MaskToken(live.API.Link) // the output may be a CI log
				}
			}
			return a.out.Status(current)
		},
	}
	c.Flags().BoolVar(&watch, "watch", false, "show progress until every run has ended; Ctrl-C leaves the load as it is")
	return a.withJSONFlag(c)
}

// watchStatus shows progress every second, until every run has ended.
func (a *app) watchStatus(ctx context.Context) error {
	progress, shownLink := a.out.NewProgress(), ""
	progress.SkipFirstInterval()
	for ; ; time.Sleep(time.Second) {
		current, err := status.Read(ctx, a.workspace)
		active := slices.DeleteFunc(current.Runs, func(r status.Run) bool { return r.Phase.Ended() })
		if link := current.Dashboard().Link; link != "" && link != shownLink && len(active) > 0 {
			progress.Dashboard(link)
			shownLink = link
		}
		progress.Progress(active, nil)
		if err != nil || len(active) == 0 {
			return err
		}
	}
}

func (a *app) runs() *cobra.Command {
	return a.withJSONFlag(&cobra.Command{
		Use:   "runs [SIMULATION]",
		Short: "List the runs of the last 30 days, newest first",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			runs, err := history.Runs(c.Context(), a.workspace, strings.Join(args, ""))
			if err != nil {
				return err
			}
			return a.out.Runs(runs)
		},
	})
}

func (a *app) samples() *cobra.Command {
	var filter samples.Filter
	var pool string
	c := &cobra.Command{
		Use:   "samples [RUN]",
		Short: "List a run's slowest and failed attempts",
		Long: "Lists the attempts that were kept of the latest run, or of the one named by its id or by its\n" +
			"simulation. Known secrets are masked, but replies and queries may hold people's data.",
		Example: "  simload samples -slowest 5\n  simload samples -action checkout -failed -json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			list, name := history.Samples, strings.Join(args, "")
			switch {
			case c.Flags().Changed("slowest") && filter.Slowest < 1:
				return errors.New("-slowest must be at least 1")
			case pool != "" && name != "":
				return errors.New("give a run or -pool, not both")
			case pool != "":
				list, name = history.PoolSamples, pool
			}
			listing, err := list(c.Context(), a.workspace, name, filter)
			if err != nil {
				return err
			}
			return a.out.Samples(listing, filter)
		},
	}
	c.Flags().StringVar(&filter.Action, "action", "", "list only the action of this `name`")
	c.Flags().BoolVar(&filter.Failed, "failed", false, "list only failures, and all that were kept")
	c.Flags().IntVar(&filter.Slowest, "slowest", 0, "list this `number` of samples, the slowest first")
	c.Flags().StringVar(&pool, "pool", "", "list the checks and fixes of the pool of this `name`, in place of a run")
	return a.withJSONFlag(c)
}

func (a *app) report() *cobra.Command {
	var period state.Window
	var outputs []outfile.Output
	c := &cobra.Command{
		Use:   "report [RUN]",
		Short: "Print a run's result and figures, or write them to files",
		Long: "Prints the latest run, or the one named by its id or by its simulation. A run that is still\n" +
			"going is reported as far as it has come. Several files can be written at once; a file named -\n" +
			"goes to standard output, in place of the summary.",
		Example: "  simload report -html report.html -junit junit.xml\n  simload report -after 1m -markdown -",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			usesStdout, err := a.checkOutputs(c.Context(), outputs)
			if err != nil {
				return err
			}
			r, err := history.Report(c.Context(), a.workspace, strings.Join(args, ""), period, outputs)
			if err != nil || usesStdout {
				return err
			}
			if err := a.out.Report(r); err != nil || a.out.JSON || !samples.BelongUnder(r) {
				return err
			}
			// An error only leaves the samples out, since the report stands without them.
			listing, _ := history.Samples(c.Context(), a.workspace, r.Run, samples.Filter{Window: period})
			a.out.SummarySamples(listing)
			return nil
		},
	}
	addWindowFlags(c, &period)
	for _, format := range history.Formats {
		addOutputFlag(c, &outputs, format.Format, format.Usage)
	}
	return a.withJSONFlag(c)
}

func addWindowFlags(c *cobra.Command, period *state.Window) {
	parseInto := func(to *time.Duration, minimum time.Duration) func(string) error {
		return func(text string) (err error) {
			*to, err = value.ParseDuration(text)
			switch {
			case err != nil:
				return err
			case *to < minimum || *to%time.Second != 0:
				return fmt.Errorf("give whole seconds from the run's start, %s or more", value.FormatDuration(minimum))
			case period.Until > 0 && period.Until <= period.After:
				return errors.New("-until must be later than -after")
			}
			return nil
		}
	}
	c.Flags().Func("after",
		"leave out the figures before this `duration` from the run's start", parseInto(&period.After, 0))
	c.Flags().Func("until",
		"leave out the figures after this `duration` from the run's start", parseInto(&period.Until, time.Second))
}

func (a *app) compare() *cobra.Command {
	var period state.Window
	var failOver *float64
	c := &cobra.Command{
		Use:   "compare A B",
		Short: "Show how run B differs from run A, by action",
		Long: "A is the baseline. Each is a run's id, a simulation for its latest run, or a .json file saved from\n" +
			"`simload report -json`. With -fail-over, it exits 3 if B failed where A passed, or an action's\n" +
			"latency, errors or throughput are worse by more than that. It exits 4 if the runs cannot tell.",
		Example: "  simload compare baseline.json checkout -fail-over 10%",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || slices.Contains(args, "") {
				return errors.New("name two runs, the baseline first; `simload runs` lists them")
			}
			return nil
		},
		RunE: func(c *cobra.Command, args []string) error {
			comparison, err := history.Compare(c.Context(), a.workspace, args[0], args[1], period, failOver)
			if err != nil {
				return err
			}
			exitCodes := map[report.CompareVerdict]error{report.Regressed: exitFailed, report.Inconclusive: exitStopped}
			return cmp.Or(a.out.Report(comparison), exitCodes[comparison.Result])
		},
	}
	addWindowFlags(c, &period)
	const usage = "exit 3 if an action is worse by more than this `percentage`, such as 10%"
	c.Flags().Func("fail-over", usage, func(text string) (err error) {
		failOver, err = parsePercent(text)
		return err
	})
	return a.withJSONFlag(c)
}

// parsePercent returns a percentage as a fraction. It requires the percent sign, since 0.1 could mean 0.1% or 10%.
func parsePercent(text string) (*float64, error) {
	digits, hasPercent := strings.CutSuffix(text, "%")
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if !hasPercent || err != nil || n < 0 || math.IsNaN(n) || math.IsInf(n, 0) {
		return nil, errors.New("write a percentage of 0 or more, such as 10%")
	}
	return new(n / 100), nil
}

func (a *app) repair() *cobra.Command {
	return &cobra.Command{
		Use:   "repair",
		Short: "Check the store for damage, and say what was lost",
		Long: "Reads all of the store, copies what is damaged into the data folder, and keeps all that can be read.\n" +
			"It sends nothing, and needs no valid files.",
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			repaired, err := a.workspace.Repair(c.Context())
			if err != nil {
				return err
			}
			return a.out.Repair(repaired)
		},
	}
}
