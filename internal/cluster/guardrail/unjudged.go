package guardrail

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/figure"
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
		samples := int64(figure.SampleCount(figures, path))
		if worst == nil || samples < worst.samples {
			worst = &shortage{path: strings.Join(path, "."), samples: samples}
		}
	}
	return worst
}

// noteUndecided keeps what an undecided evaluation lacked, from the window that came nearest to having enough.
func (c *check) noteUndecided(e evaluation) {
	if e.emptyListErr != nil {
		c.lastError = e.emptyListErr.Error()
	}
	if e.shortage != nil && (c.shortage == nil || e.shortage.samples >= c.shortage.samples) {
		c.shortage = e.shortage
	}
}

// whyUnjudged gives the cause for a guardrail that has never been judged, and the remedy.
func (c *check) whyUnjudged() string {
	switch {
	case c.lastError != "":
		return c.lastError
	case c.Probe != nil:
		return "the run ended before its probe was answered. Lengthen the run or its grace"
	case c.shortage != nil && c.shortage.samples == 0:
		return c.shortage.path + " has no samples. Make the load produce some, or allow for none in the condition"
	case c.shortage != nil && c.shortage.samples < c.MinSamples:
		return fmt.Sprintf("min_samples is %d, and %s had at most %d in a window of %s. "+
			"Lower min_samples, or lengthen the window or the run",
			c.MinSamples, c.shortage.path, c.shortage.samples, value.FormatDuration(c.Window))
	}
	return fmt.Sprintf("a figure that it reads never had its min_samples of %d in a window of %s. "+
		"Lower min_samples, or leave out the actions that are seldom sent", c.MinSamples, value.FormatDuration(c.Window))
}
