package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/history"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

func (a *app) runs() *cobra.Command {
	var asJSON bool
	c := &cobra.Command{
		Use:   "runs [SIMULATION]",
		Short: "List the runs of the last 30 days, newest first",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			runs, err := history.Runs(c.Context(), a.workspace, strings.Join(args, ""))
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(newRunsJSON(runs))
			}
			return printRuns(runs)
		},
	}
	addJSONFlag(c, &asJSON)
	return c
}

func printRuns(runs []*state.Run) error {
	if len(runs) == 0 {
		fmt.Println("Nothing has run.")
		return nil
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "RUN\tSIMULATION\tSTARTED\tLENGTH\tRESULT\tCOUNT\tERRORS")
	for _, r := range runs {
		started := "-"
		if !r.StartedAt.IsZero() {
			started = r.StartedAt.Local().Format("2006-01-02 15:04:05 MST")
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.ID, termfmt.Safe(r.Simulation), started,
			r.Elapsed.Round(time.Second), r.Result, termfmt.Count(r.Live.Count), termfmt.Count(r.Live.Failed))
	}
	return out.Flush()
}

type runsJSON struct {
	FormatVersion int             `json:"format_version"`
	Runs          []listedRunJSON `json:"runs"`
}

type listedRunJSON struct {
	Run        string       `json:"run"`
	Simulation string       `json:"simulation"`
	StartedAt  *time.Time   `json:"started_at"`
	DurationS  float64      `json:"duration_s"`
	Result     state.Result `json:"result"`
	Reason     string       `json:"reason"`
	Count      int64        `json:"count"`
	Failed     int64        `json:"failed"`
}

func newRunsJSON(runs []*state.Run) runsJSON {
	out := runsJSON{FormatVersion: formatVersion, Runs: []listedRunJSON{}}
	for _, r := range runs {
		listed := listedRunJSON{
			Run: r.ID, Simulation: r.Simulation, DurationS: report.Seconds(r.Elapsed),
			Result: r.Result, Reason: r.Reason, Count: r.Live.Count, Failed: r.Live.Failed,
		}
		if !r.StartedAt.IsZero() {
			listed.StartedAt = new(r.StartedAt.UTC())
		}
		out.Runs = append(out.Runs, listed)
	}
	return out
}
