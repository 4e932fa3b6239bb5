package ops

import (
	"context"
	"fmt"
	"io"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/page"
	"github.com/simload/simload/internal/report"
	"github.com/simload/simload/internal/store"
	"github.com/simload/simload/internal/view"
)

// FileFormat is a form in which a report is written to a file.
type FileFormat string

// The formats, named as their flags are.
const (
	HTML FileFormat = "html"
)

// Output is a file to write a report to.
type Output struct {
	Format FileFormat
	// Path is Stdout for standard output.
	Path string
}

// Report returns the report of a run, or of a window of it, and writes it to the
// outputs. The run is the one with that id, the latest of the simulation with
// that name, or with "" the latest of all. If an output fails, no file is replaced.
func (w *Workspace) Report(ctx context.Context, name string, window model.Window, outputs []Output) (r report.Report, err error) {
	err = w.visitRuns(ctx, func(s *store.Store, state *store.State) error {
		run, err := w.findRun(state, name)
		if err != nil {
			return err
		}
		v, err := viewOf(ctx, s, run, window)
		if err != nil {
			return err
		}
		r = v.Report
		return writeAll(outputs, func(out io.Writer, format FileFormat) error { return export(out, format, v) })
	})
	return r, err
}

func export(out io.Writer, format FileFormat, v view.Run) error {
	switch format {
	case HTML:
		return page.Report(out, v)
	}
	return fmt.Errorf("there is no format %q", format)
}
