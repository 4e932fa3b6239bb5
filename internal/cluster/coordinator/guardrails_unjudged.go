package coordinator

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
)

// shortage is the figure of a condition that had the fewest samples in a window.
type shortage struct {
	path    string
	samples int64
}

// findShortage returns nil if the condition reads no figure that needs samples.
func findShortage(g *program.Guardrail, figures value.Value) (worst *shortage) {
	for _, path := range g.Condition.Reads() {
		if len(path) == 0 || slices.Contains(slices.Concat(rateFigures, countFigures), path[len(path)-1]) {
			continue
		}
		samples := int64(samplesOf(figures, path))
		if worst == nil || samples < worst.samples {
			worst = &shortage{path: strings.Join(path, "."), samples: samples}
		}
	}
	return worst
}

// noteUndecided keeps what an undecided evaluation lacked, from the window that came nearest to having enough.
func (g *rail) noteUndecided(e evaluation) {
	if e.emptyListErr != nil {
		g.lastError = e.emptyListErr.Error()
	}
	if e.shortage != nil && (g.shortage == nil || e.shortage.samples >= g.shortage.samples) {
		g.shortage = e.shortage
	}
}

// whyUnjudged gives the cause for a guardrail that has never been judged, and the remedy.
func (g *rail) whyUnjudged() string {
	switch {
	case g.lastError != "":
		return g.lastError
	case g.Probe != nil:
		return "the run ended before its probe was answered. Lengthen the run or its grace"
	case g.shortage != nil && g.shortage.samples == 0:
		return g.shortage.path + " has no samples. Make the load produce some, or allow for none in the condition"
	case g.shortage != nil && g.shortage.samples < g.MinSamples:
		return fmt.Sprintf("min_samples is %d, and %s had at most %d in a window of %s. "+
			"Lower min_samples, or lengthen the window or the run",
			g.MinSamples, g.shortage.path, g.shortage.samples, value.FormatDuration(g.Window))
	}
	return fmt.Sprintf("a figure that it reads never had its min_samples of %d in a window of %s. "+
		"Lower min_samples, or leave out the actions that are seldom sent", g.MinSamples, value.FormatDuration(g.Window))
}
