package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/command/history"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

func (a *app) compare() *cobra.Command {
	var (
		asJSON   bool
		window   state.Window
		failOver *float64
	)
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
			comparison, err := history.Compare(c.Context(), a.workspace, args[0], args[1], window, failOver)
			if err != nil {
				return err
			}
			return a.printComparison(comparison, asJSON)
		},
	}
	addJSONFlag(c, &asJSON)
	addWindowFlags(c, &window)
	c.Flags().Func("fail-over", "exit 3 if an action is worse by more than this `percentage`, such as 10%", func(text string) (err error) {
		failOver, err = parsePercent(text)
		return err
	})
	return c
}

// parsePercent needs the percent sign, since 0.1 could mean either.
func parsePercent(text string) (*float64, error) {
	digits, signed := strings.CutSuffix(text, "%")
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if !signed || err != nil || n < 0 || math.IsNaN(n) || math.IsInf(n, 0) {
		return nil, errors.New("write a percentage of 0 or more, such as 10%")
	}
	return new(n / 100), nil
}

func (a *app) printComparison(c report.Comparison, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(c)
	} else {
		_, err = fmt.Print(c.Text(a.color(os.Stdout)))
	}
	switch {
	case err != nil:
		return err
	case c.Result == report.Regressed:
		return exitFailed
	case c.Result == report.Inconclusive:
		return exitStopped
	}
	return nil
}
