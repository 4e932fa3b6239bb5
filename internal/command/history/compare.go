package history

import (
	"context"
	"fmt"
	"strings"

	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

// Compare returns the differences from run a to run b. Each is named as for
// Report, or is a saved report whose name ends in .json.
func Compare(ctx context.Context, w *workspace.Workspace, a, b string, period state.Window, failOver *float64) (report.Comparison, error) {
	var sides [2]report.Report
	for i, name := range []string{a, b} {
		var err error
		if sides[i], err = loadReport(ctx, w, name, period); err != nil {
			return report.Comparison{}, err
		}
	}
	if sides[0].Run == sides[1].Run && sides[0].Window == nil && sides[1].Window == nil || a == b {
		return report.Comparison{}, fmt.Errorf("%s and %s are the same run, %s; `simload runs` lists the others", a, b, sides[0].Run)
	}
	return report.Compare(sides[0], sides[1], failOver), nil
}

// loadReport takes a file's figures as they are, so a window must be the one that it was saved with.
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
		return r, fmt.Errorf("%s holds a whole run's figures; save it with the same -after and -until, or leave them out", name)
	}
	return r, nil
}
