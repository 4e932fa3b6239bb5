package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/server/dashboard"
	"github.com/simload/simload/internal/server/view"
	"github.com/simload/simload/internal/state"
)

// Report returns the report of a run, or of a window of it, and writes it to the
// outputs. The run is the one with that id, the latest of the simulation with
// that name, or with "" the latest of all. If an output fails, no file is replaced.
func Report(ctx context.Context, w *workspace.Workspace, name string, period state.Window, outputs []outfile.Output) (r report.Report, err error) {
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
		return outfile.WriteAll(outputs, func(out io.Writer, format outfile.FileFormat) error {
			return writeReport(ctx, s, v, period, format, out)
		})
	})
	if errors.Is(err, workspace.ErrNoStore) {
		err = fmt.Errorf("there is no run to report: %w", err)
	}
	return r, err
}

func writeReport(ctx context.Context, s *store.Store, v view.Run, period state.Window, format outfile.FileFormat, out io.Writer) error {
	switch format {
	case outfile.HTML:
		return dashboard.WriteReport(out, v)
	case outfile.HLog:
		return writeLog(ctx, s, v.Report, period, out)
	case outfile.JUnit:
		return v.Report.JUnit(out)
	case outfile.CSV:
		return v.Report.CSV(out)
	case outfile.Markdown:
		return v.Report.Markdown(out)
	}
	return fmt.Errorf("there is no format %q", format)
}

// writeLog refuses to write a log that lacks part of what the report counts.
func writeLog(ctx context.Context, s *store.Store, r report.Report, period state.Window, out io.Writer) error {
	if r.StartedAt == nil {
		return fmt.Errorf("run %s has not started", r.Run)
	}
	log := report.NewHistogramLog(out, *r.StartedAt)
	err := s.History(ctx, r.Run, func(span *metrics.Span) {
		if span.Overlaps(period) {
			log.Add(span)
		}
	})
	if err = cmp.Or(err, log.Err()); err == nil && log.Attempts() < r.Metrics.Count {
		return fmt.Errorf("the history of run %s no longer reaches back to its start; choose a later part with -after", r.Run)
	}
	return err
}
