package render

import (
	"fmt"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/output/samples"
)

// Samples prints what `simload samples` has found. Unless the filter narrows them, the text is an overview.
func (out *Printer) Samples(l samples.Listing, f samples.Filter) error {
	if out.JSON {
		return printJSON(struct {
			FormatVersion int    `json:"format_version"`
			Workspace     string `json:"workspace"`
			samples.Listing
		}{formatVersion, out.Workspace.Name(), l})
	}
	subject := fmt.Sprintf("simulation.%s, run %s", l.Simulation, l.Run)
	if l.Pool != "" {
		subject = "the checks of pool." + l.Pool
	}
	subject += out.inWorkspace()
	if len(l.Samples) == 0 {
		return printLines([]string{termfmt.Safe("There is no such sample of " + subject + ".")})
	}
	text := l.Overview
	if f.Failed || f.Slowest > 0 {
		text = l.Text
	}
	body := strings.TrimRight(text(out.sampleStyle()), "\n")
	return printLines([]string{termfmt.Safe("Samples of " + subject), "", body})
}

func (out *Printer) sampleStyle() samples.Style {
	return samples.Style{Palette: out.palette(), Zone: time.Local}
}

// SummarySamples prints a few samples under a run's summary.
func (out *Printer) SummarySamples(l samples.Listing) {
	fmt.Print(out.named(l.ForSummary(out.sampleStyle())))
}
