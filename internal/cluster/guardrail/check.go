package guardrail

import (
	"fmt"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/figure"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// check is one guardrail and the state of its evaluation.
type check struct {
	*program.Guardrail
	// window is nil for a guardrail with a probe. Guardrails share a window where they can.
	window *slidingWindow
	// status holds the outcome of the latest evaluation, without the guardrail's name and settings.
	status state.GuardrailStatus
	// verdict is pending until the first evaluation, and stays failed after a breach.
	verdict state.Verdict
	// misses counts the times in a row that the guardrail could not be evaluated.
	misses int

	// breach is the open breach, or nil.
	breach *state.Breach
	// breachInherited is set for a breach from an earlier leader term, which only a full window can end.
	breachInherited bool
	// lastFalse holds the figures of the last evaluation that had a result, if that result was false.
	lastFalse *cty.Value

	// lastError and shortage explain a guardrail that has never been judged.
	lastError string
	shortage  *sampleShortage
}

func (m *Monitor) evaluateWindow(c *check, at time.Duration, summary *windowSummary) {
	if summary.err != nil {
		m.recordMiss(c, state.Breach{At: at, Error: summary.err.Error()})
		return
	}
	ready := readiness{
		minSamples: c.MinSamples, rates: summary.full, counts: summary.full,
		stalledQueues: summary.stalledQueues,
	}
	if summary.overdue > 0 {
		ready.minSamples = 0
	}
	e := evaluate(c.Guardrail, summary.text, ready)
	c.noteUndecided(e)
	b := state.Breach{At: at, Figures: e.figures, Overdue: summary.overdue}
	switch {
	case e.holds == nil && e.readsNull && summary.overdue > 0: // a target that hangs is the likely cause
		b.Error = fmt.Sprintf("a figure that it reads had no samples for %d seconds in a row", MaxMisses)
		m.recordMiss(c, b)
	case e.err != nil:
		b.Error = fmt.Sprintf("it could not be evaluated for %d seconds in a row: %s", MaxMisses, e.err)
		m.recordMiss(c, b)
	case e.holds == nil:
		c.misses, c.status = 0, state.GuardrailStatus{}
		// The figures that made the condition false have recovered, and the unknown ones had no part in the breach.
		if c.breach != nil && c.lastFalse != nil && stillKnown(*c.lastFalse, e.partial) {
			m.endBreach(c, at)
		}
	case c.breachInherited && !summary.full:
	default:
		c.breachInherited, c.lastFalse = false, nil
		if !*e.holds {
			c.lastFalse = &e.partial
		}
		m.recordDecision(c, e, b)
	}
}

func (m *Monitor) evaluateProbes(c *check, at time.Duration, probes []state.Probe) {
	for _, p := range probes {
		switch {
		case p.Guardrail != c.Name:
		case c.breach != nil && (c.OnBreach == state.OnBreachHalt || c.OnBreach == state.OnBreachDrain):
			// A good probe in the same sample does not undo a halt or a drain.
		case p.Empty && c.verdict == state.Pending:
			// What the probe queries may not exist until the load has run for a while.
			c.lastError, c.misses = p.Error, 0
		case p.Error != "":
			c.lastError = p.Error
			m.recordMiss(c, state.Breach{At: at, Error: fmt.Sprintf("%d probes in a row failed: %s", MaxMisses, p.Error)})
		default:
			m.recordDecision(c, evaluation{holds: &p.Held, figures: p.Figures, margin: p.Margin}, state.Breach{At: at})
		}
	}
}

// recordMiss counts a failure to evaluate the guardrail, and begins the breach b after MaxMisses in a row.
func (m *Monitor) recordMiss(c *check, b state.Breach) {
	c.status = state.GuardrailStatus{}
	c.misses++
	if c.misses >= MaxMisses {
		m.beginBreach(c, b)
	}
}

// recordDecision ends the open breach if the condition holds, and otherwise begins the breach b.
func (m *Monitor) recordDecision(c *check, e evaluation, b state.Breach) {
	c.setStatus(e)
	c.misses, b.Figures = 0, e.figures
	if *e.holds {
		m.endBreach(c, b.At)
	} else {
		m.beginBreach(c, b)
	}
}

// beginBreach and endBreach copy the record's list before they change it, since earlier records still share it.
func (m *Monitor) beginBreach(c *check, b state.Breach) {
	if c.breach != nil {
		return
	}
	b.Guardrail, b.OnBreach, b.Condition = c.Name, c.OnBreach, c.Source
	c.breach, c.verdict = &b, state.Failed
	breaches := append(slices.Clone(m.run.Breaches), b)
	if len(breaches) > MaxBreaches {
		const kept = MaxBreaches / 2
		if i := slices.IndexFunc(breaches[kept:], func(b state.Breach) bool { return b.Until > 0 }); i >= 0 {
			breaches = slices.Delete(breaches, kept+i, kept+i+1)
		}
	}
	m.run.Breaches, m.changed = breaches, true
}

func (m *Monitor) endBreach(c *check, at time.Duration) {
	if c.breach == nil {
		return
	}
	m.run.Breaches = slices.Clone(m.run.Breaches)
	for i, b := range m.run.Breaches {
		if b.Guardrail == c.Name && b.Until == 0 {
			m.run.Breaches[i].Until = max(at, b.At, 1)
		}
	}
	c.breach, m.changed = nil, true
}

func (c *check) evaluateLastProbes(probes []state.Probe) {
	for _, p := range probes {
		switch {
		case p.Guardrail != c.Name || c.verdict == state.Failed:
		case p.Error != "":
			c.lastError = p.Error
		default:
			c.setStatus(evaluation{holds: &p.Held, figures: p.Figures, margin: p.Margin})
		}
	}
}

// evaluateLastWindow also judges a window that is not full. Its counts are enough to pass, but not to fail:
// a count that falls short might have been reached in a full window.
func (c *check) evaluateLastWindow(summary *windowSummary) {
	if summary.err != nil {
		c.lastError = summary.err.Error()
		return
	}
	ready := readiness{c.MinSamples, summary.covered > 0, summary.full, summary.stalledQueues}
	e := evaluate(c.Guardrail, summary.text, ready)
	if e.holds == nil && summary.covered > 0 {
		withCounts := evaluate(c.Guardrail, summary.text, readiness{c.MinSamples, true, true, summary.stalledQueues})
		if withCounts.holds != nil && *withCounts.holds {
			e = withCounts
		} else if withCounts.holds != nil {
			c.lastError = "the run was shorter than the window, and its counts do not meet the condition"
		}
	}
	c.noteUndecided(e)
	if e.err != nil {
		c.lastError = e.err.Error()
	}
	c.setStatus(e)
}

// setStatus records an evaluation, and updates the verdict unless the guardrail has failed before.
func (c *check) setStatus(e evaluation) {
	c.status = state.GuardrailStatus{Holds: e.holds, Figures: e.figures, Margin: e.margin}
	switch {
	case e.holds == nil:
	case !*e.holds:
		c.verdict = state.Failed
	case c.verdict == state.Pending:
		c.verdict = state.Passed
	}
}

// sampleShortage names the figure of a condition that had the fewest samples in a window.
type sampleShortage struct {
	path    string
	samples int64
}

// findShortage returns nil if the condition reads no figure that needs samples.
func findShortage(g *program.Guardrail, figures value.Value) (worst *sampleShortage) {
	for _, path := range g.Condition.Reads() {
		if !needsSamples(path) {
			continue
		}
		samples := int64(figure.SampleCount(figures, path))
		if worst == nil || samples < worst.samples {
			worst = &sampleShortage{path: figure.Path(path...), samples: samples}
		}
	}
	return worst
}

func needsSamples(path []string) bool {
	if figure.IsQueuePath(path) {
		return isQueueDistribution(path[2])
	}
	return len(path) > 0 && !slices.Contains(slices.Concat(rateFigures, countFigures), path[len(path)-1])
}

// noteUndecided records what an undecided evaluation lacked. It keeps the shortage that came closest to enough.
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
