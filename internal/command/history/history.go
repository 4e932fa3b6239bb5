// Package history implements `simload runs`, `report` and `compare`, which read the runs that the store keeps.
package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/server/dashboard"
	"github.com/simload/simload/internal/server/view"
	"github.com/simload/simload/internal/state"
)

// Format is a file format that `simload report` can write.
type Format struct {
	outfile.Format
	// Usage is the help text of the format's flag.
	Usage string
	write func(io.Writer, reportData) error
}

// reportData is what a format is written from.
type reportData struct {
	view.Run
	// eachSpan calls visit for every span (the metrics of one interval) of the run that overlaps the report's window.
	eachSpan func(visit func(*metrics.Span)) error
}

// Formats lists every report format. An entry here gives `simload report` its flag.
var Formats = []Format{
	{
		Format: outfile.Format{
			Flag: "html", Description: "an HTML report",
			Signature: `<!doctype html>\s*<html lang="en">\s*<head>(\s*<meta [^>]*>)*\s*<title>[^<]* · simload</title>`,
		},
		Usage: "write a page that works offline to this `file`",
		write: func(w io.Writer, d reportData) error { return dashboard.WriteReport(w, d.Run) },
	}, {
		Format: outfile.Format{
			Flag: "markdown", Description: "a Markdown report",
			Signature: "### \\S+ `+ ?simulation\\..*` \\w+\n(.*\n)*.*\\. Run `.*`, seed -?\\d+\\.\n",
		},
		Usage: "write a summary for a pull request to this `file`",
		write: func(w io.Writer, d reportData) error { return d.Report.Markdown(w) },
	}, {
		Format: outfile.JUnit,
		Usage:  "write the result and the thresholds as JUnit XML to this `file`",
		write:  func(w io.Writer, d reportData) error { return d.Report.JUnit(w) },
	}, {
		Format: outfile.Format{
			Flag: "csv", Description: "a CSV report",
			Signature: `run,simulation,after_s,until_s,scope,name,action,count,ok,failed,interrupted,skipped,` +
				`per_second,error_rate(,\w+_ms)+(,refused(,\w+)*)?\n`,
		},
		Usage: "write each action's figures as CSV to this `file`",
		write: func(w io.Writer, d reportData) error { return d.Report.CSV(w) },
	}, {
		Format: outfile.Format{
			Flag: "hlog", Description: "an HdrHistogram log",
			Signature: `(#.*\n)+#Latency in nanoseconds\. A tag names an action;`,
		},
		Usage: "write the latencies as an HdrHistogram log to this `file`",
		write: writeHistogramLog,
	},
}

// Report returns the report of a run, or of a period of it, and writes it to the outputs, whose formats must be
// in Formats. See findRun for name. If an output fails, no file is replaced.
func Report(ctx context.Context, w *workspace.Workspace, name string, period state.Window,
	outputs []outfile.Output) (r report.Report, err error) {
	err = w.View(ctx, func(s *store.Store, stored *state.Records) error {
		run, err := findRun(w, stored, name)
		if err != nil {
			return err
		}
		v, err := view.Read(ctx, s, run, period)
		if err != nil {
			return err
		}
		r = v.Report
		eachSpan := func(visit func(*metrics.Span)) error {
			return s.History(ctx, run.ID, func(span *metrics.Span) {
				if span.Overlaps(period) {
					visit(span)
				}
			})
		}
		return outfile.WriteAll(outputs, func(out io.Writer, format outfile.Format) error {
			i := slices.IndexFunc(Formats, func(f Format) bool { return f.Format == format })
			return Formats[i].write(out, reportData{v, eachSpan})
		})
	})
	if errors.Is(err, workspace.ErrNoStore) {
		err = fmt.Errorf("there is no run to report: %w", err)
	}
	return r, err
}

// writeHistogramLog fails if the stored history lacks part of what the report counts.
func writeHistogramLog(out io.Writer, d reportData) error {
	r := d.Report
	if r.StartedAt == nil {
		return fmt.Errorf("run %s has not started", r.Run)
	}
	log := report.NewHistogramLog(out, *r.StartedAt, r.Destination)
	err := cmp.Or(d.eachSpan(log.Add), log.Err())
	if err == nil && log.Attempts() < r.Metrics.Count {
		return fmt.Errorf("the history of run %s no longer reaches back to its start; choose a later part with -after", r.Run)
	}
	return err
}

// findRun returns the run whose ID is name, or the latest run of the simulation name, or for "" the latest of all.
func findRun(w *workspace.Workspace, stored *state.Records, name string) (*state.Run, error) {
	for _, run := range status.NewestFirst(slices.Collect(maps.Values(stored.Runs))) {
		if name == "" || name == run.ID || name == run.Simulation {
			return run, nil
		}
	}
	if name == "" {
		return nil, w.NoStoreError()
	}
	return nil, fmt.Errorf("there is no run, and no simulation that has run, named %q", name)
}

// Runs returns the stored runs of a simulation and its for_each instances, or for "" all runs, newest first.
func Runs(ctx context.Context, w *workspace.Workspace, simulation string) (runs []*state.Run, err error) {
	stored, err := w.Records(ctx)
	if err != nil && !w.IsUnused(err) {
		return nil, err
	}
	for _, r := range stored.Runs {
		if simulation == "" || r.Simulation == simulation || strings.HasPrefix(r.Simulation, simulation+"[") {
			runs = append(runs, r)
		}
	}
	if len(runs) == 0 && simulation != "" {
		return nil, fmt.Errorf("no simulation named %q has run; `simload runs` lists those that have", simulation)
	}
	return status.NewestFirst(runs), nil
}

// Compare returns the differences from run a to run b. Each is a name as for Report, or a saved report's .json file.
func Compare(ctx context.Context, w *workspace.Workspace, a, b string, period state.Window,
	failOver *float64) (report.Comparison, error) {
	var sides [2]report.Report
	for i, name := range []string{a, b} {
		var err error
		if sides[i], err = loadReport(ctx, w, name, period); err != nil {
			return report.Comparison{}, err
		}
	}
	if sides[0].Run == sides[1].Run && sides[0].Window == nil && sides[1].Window == nil || a == b {
		return report.Comparison{}, fmt.Errorf("%s and %s are the same run, %s; `simload runs` lists the others",
			a, b, sides[0].Run)
	}
	return report.Compare(sides[0], sides[1], failOver), nil
}

// loadReport reads a report from the store or from a file. Given a period, a file must have been saved with one too.
func loadReport(ctx context.Context, w *workspace.Workspace, name string, period state.Window) (report.Report, error) {
	if !strings.HasSuffix(strings.ToLower(name), ".json") {
		return Report(ctx, w, name, period, nil)
	}
	data, err := fileio.ReadFile(name)
	if err != nil {
		return report.Report{}, err
	}
	r, err := report.Parse(data)
	if err != nil {
		return r, fmt.Errorf("reading %s: %w", name, err)
	}
	if period != (state.Window{}) && r.Window == nil {
		return r, fmt.Errorf("%s holds a whole run's figures; save it with the same -after and -until, or leave them out",
			name)
	}
	return r, nil
}
