package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// closeWindows has the windows keep what they hold from the moment that the load stops, for judgeAtEnd.
func (r *run) closeWindows(now time.Time) {
	if r.watch.loadEnded > 0 || r.StartedAt.IsZero() {
		return
	}
	r.watch.loadEnded = max(now.Sub(r.StartedAt), 1)
	for _, window := range r.watch.windows {
		window.closed = true
	}
}

// judgeAtEnd judges each guardrail that could not be judged while the run was going, over its last window
// and the drain. It then gives the ended run its result again.
func (r *run) judgeAtEnd() {
	w := &r.watch
	if r.simulation == nil || r.StartedAt.IsZero() || len(w.rails) == 0 {
		return
	}
	for _, second := range slices.Sorted(maps.Keys(w.pending)) {
		for _, window := range w.windows {
			window.extend(second+1, w.pending[second])
		}
	}
	for _, g := range w.rails {
		switch {
		case g.verdict != state.Pending:
		case g.Probe != nil:
			g.judgeLastProbes(w.probes)
		default:
			g.judgeLastWindow(g.window.readToEnd(min(w.loadEnded, r.Elapsed), r.Declared, w.reads(g.window)))
		}
	}
	r.Guardrails = r.readings()
	Judge(r.Run, r.thresholds, &r.totals)
}

func (g *rail) judgeLastProbes(probes []state.Probe) {
	for _, p := range probes {
		switch {
		case p.Guardrail != g.Name || g.verdict == state.Failed:
		case p.Error != "":
			g.lastError = p.Error
		default:
			g.settle(evaluation{holds: &p.Held, figures: p.Figures, margin: p.Margin})
		}
	}
}

// judgeLastWindow takes rates over the time that there was. A count over less than a window
// is good enough to pass, but one that falls short might have been reached in a whole window.
func (g *rail) judgeLastWindow(in *windowSummary) {
	if in.err != nil {
		g.lastError = in.err.Error()
		return
	}
	e := evaluate(g.Guardrail, in.text, readiness{g.MinSamples, in.covered > 0, in.full})
	if e.holds == nil && in.covered > 0 {
		withCounts := evaluate(g.Guardrail, in.text, readiness{g.MinSamples, true, true})
		if withCounts.holds != nil && *withCounts.holds {
			e = withCounts
		} else if withCounts.holds != nil {
			g.lastError = "the run was shorter than the window, and its counts do not meet the condition"
		}
	}
	g.noteUndecided(e)
	if e.err != nil {
		g.lastError = e.err.Error()
	}
	g.settle(e)
}

// settle takes an evaluation as the guardrail's reading, and as its verdict unless it has failed before.
func (g *rail) settle(e evaluation) {
	g.reading = state.GuardrailStatus{Holds: e.holds, Figures: e.figures, Margin: e.margin}
	switch {
	case e.holds == nil:
	case !*e.holds:
		g.verdict = state.Failed
	case g.verdict == state.Pending:
		g.verdict = state.Passed
	}
}

// recordedVerdict returns what an earlier coordinator found of a guardrail.
func (r *run) recordedVerdict(g *rail) state.Verdict {
	i := slices.IndexFunc(r.Guardrails, func(reading state.GuardrailStatus) bool {
		return reading.Name == g.Name && reading.Condition == g.Source && reading.OnBreach == g.OnBreach
	})
	if i < 0 {
		return state.Pending
	}
	if verdict := r.GuardrailVerdict(r.Guardrails[i]); verdict != "" {
		return verdict
	}
	return state.Pending
}
