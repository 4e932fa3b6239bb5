package report

import (
	"strings"

	"github.com/simload/simload/internal/state"
)

// The kinds of note about `export "otlp"`.
const (
	// ExportDropped says that the collector lacks some of the run's spans or metrics.
	ExportDropped NoteKind = "export_dropped"
	// ExportUnconfirmed says that the run ended while its last spans and metrics were still being sent.
	ExportUnconfirmed NoteKind = "export_unconfirmed"
)

func (r *Report) noteExport(export state.ExportStatus) {
	var dropped []string
	if n := export.Dropped.Spans; n > 0 {
		dropped = append(dropped, Pluralize(n, "span", "spans"))
	}
	if n := export.Dropped.MetricExports; n > 0 {
		dropped = append(dropped, Pluralize(n, "export of metrics", "exports of metrics"))
	}
	if len(dropped) > 0 {
		r.addNote(ExportDropped, "The OTLP export dropped %s, which does not affect this report. The last cause: %s.",
			strings.Join(dropped, " and "), strings.TrimSuffix(export.Dropped.Cause, "."))
	}
	if export.Flushing {
		r.addNote(ExportUnconfirmed, "The run did not wait for the OTLP collector to confirm its last spans and metrics. "+
			"If any were dropped, the agent's log says so.")
	}
}
