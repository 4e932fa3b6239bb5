package state

import "cmp"

// ExportSpec is the `export "otlp"` block that was last applied.
type ExportSpec struct {
	// Config is the digest of the sources. Applied is that of the block's settings, which the next plan compares.
	Config  string `json:"config"`
	Applied string `json:"applied"`
}

// ExportStatus says how the OTLP export of a run went. It has no effect on the run's result.
type ExportStatus struct {
	Dropped Dropped `json:"dropped,omitzero"`
	// Flushing is set in an agent's last sample of a run while it is still sending to the collector. One more sample then
	// follows. In a Run, it says that the run ended before that sample came.
	Flushing bool `json:"flushing,omitempty"`
}

// Dropped counts what a collector rejected, or did not confirm in time.
type Dropped struct {
	Spans int64 `json:"spans,omitempty"`
	// MetricExports counts the exports that failed, in whole or in part.
	MetricExports int64 `json:"metric_exports,omitempty"`
	// Cause is the reason for the latest drop. Secrets are masked.
	Cause string `json:"cause,omitempty"`
}

// Add adds drops that came later.
func (d *Dropped) Add(later Dropped) {
	d.Spans += later.Spans
	d.MetricExports += later.MetricExports
	d.Cause = cmp.Or(later.Cause, d.Cause)
}
