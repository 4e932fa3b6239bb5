package view

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

// summary has the parts of a view that need percentiles of whole histograms. They cost the most, and so are cached.
type summary struct {
	report      report.Report
	thresholds  []Threshold
	percentiles Percentiles
}

// newSummary builds the summary of a run whose thresholds have been judged.
func newSummary(run *state.Run, recorded *metrics.Set) *summary {
	s := &summary{report: report.New(run, recorded), thresholds: []Threshold{}, percentiles: newPercentiles(recorded)}
	for _, t := range run.Thresholds {
		s.thresholds = append(s.thresholds, Threshold{
			Name: t.Name, Verdict: t.Verdict, Condition: t.Condition, Figures: formatFigures(t.Figures, t.Condition),
			AfterS: report.Seconds(t.Window.After), UntilS: report.Seconds(t.Window.Until), Error: t.Error,
		})
	}
	return s
}

func formatFigures(figures []state.Figure, condition string) []FormattedFigure {
	list := make([]FormattedFigure, len(figures))
	for i, f := range figures {
		list[i] = FormattedFigure{f, f.Format(condition)}
	}
	return list
}

// newPercentiles computes ten percentiles from each number of nines to the next (90, 99, 99.9), up to 99.9999.
func newPercentiles(recorded *metrics.Set) Percentiles {
	p := Percentiles{Percent: []float64{50, 95, 100}, Actions: map[string]Column{}}
	for i := range 6*10 + 1 { // six nines
		p.Percent = append(p.Percent, math.Round(1e8*(1-math.Pow(10, -float64(i)/10))*100)/1e8)
	}
	slices.Sort(p.Percent)
	var actions map[string][]float64
	p.Latency, p.Service, actions = recorded.PercentileCurves(p.Percent)
	for name, curve := range actions {
		p.Actions[name] = curve
	}
	return p
}

// timelineEnd returns how far a run's timeline can be drawn. For a live run, that is the last second that every agent
// has reported, ignoring those more than maxAgentDelay behind.
func timelineEnd(run *state.Run, totals *metrics.Totals) time.Duration {
	end := totals.Elapsed
	if run.Phase.Ended() {
		return max(end, run.Elapsed)
	}
	for _, p := range totals.Progress {
		if p.Stage != state.StageDone && totals.Elapsed-p.Elapsed < maxAgentDelay {
			end = min(end, p.Elapsed)
		}
	}
	return end.Truncate(time.Second)
}

// runView returns the view of a run up to a time. It shares no memory that the builder will change.
func (b *timelineBuilder) runView(run *state.Run, config *runConfig, s *summary, until time.Duration) Run {
	b.flushBefore(until)
	if run.Phase.Ended() {
		b.flushBefore(traffic.Never)
	}
	plan := newLoadPlan(run, config.workload, until)
	plan.hasFuture = run.Stop == nil && (run.Phase == state.Starting || run.Phase.Active())
	v := b.assemble(plan, config, s, 0)
	if end := plan.end(); plan.hasFuture && end != traffic.Never {
		v.EndS = new(report.Seconds(end))
	}
	return v
}

// windowView returns the view of a window. The builder must hold no points outside it.
func (b *timelineBuilder) windowView(run *state.Run, config *runConfig, s *summary, w state.Window, exact bool) Run {
	b.flushBefore(traffic.Never)
	v := b.assemble(newLoadPlan(run, config.workload, w.Until), config, s, w.After)
	from, to := report.Seconds(w.After), report.Seconds(w.Until)
	v.Window = &report.Window{AfterS: from, UntilS: to, Exact: exact}
	v.Report.Window = v.Window
	v.Report.Coverage.Paths, v.Report.Forecast = nil, nil // they apply only to a whole run
	v.Marks = slices.DeleteFunc(v.Marks, func(m Mark) bool { return m.AtS+m.ForS < from || m.AtS > to })
	return v
}

func (b *timelineBuilder) assemble(plan *loadPlan, config *runConfig, s *summary, from time.Duration) Run {
	return Run{
		Report: s.report, Thresholds: s.thresholds, Percentiles: s.percentiles,
		Guardrails: newGuardrails(plan.run), Marks: newMarks(plan.run),
		Timeline: newTimeline(b.slots(from, plan.now), b.step(), &s.report.Metrics, plan),
		Graphs:   newGraphs(config.behaviors, s.report.Metrics.Flow),
	}
}

func newGuardrails(run *state.Run) []Guardrail {
	list := []Guardrail{}
	for _, r := range run.AllGuardrails() {
		g := Guardrail{Name: r.Name, Condition: r.Condition, Response: r.OnBreach, Holds: r.Holds, Margin: r.Margin}
		g.Verdict, g.Summary = run.GuardrailVerdict(r), report.GuardrailSummary(run, r)
		g.Figures, g.Error = formatFigures(r.Figures, r.Condition), r.Error
		for _, b := range run.Breaches {
			if b.Guardrail == r.Name {
				g.Breaches++
			}
		}
		list = append(list, g)
	}
	return list
}

func newMarks(run *state.Run) []Mark {
	list := []Mark{}
	for _, r := range run.Revisions {
		var changes []string
		for _, c := range r.Changes {
			changes = append(changes, c.Action+" "+c.Address)
		}
		details := report.NewRevision(r).Details()
		list = append(list, Mark{"apply", report.Seconds(r.At), 0, strings.Join(changes, ", "), details})
	}
	for _, b := range run.Breaches {
		lasted := max(cmp.Or(b.Until, run.Elapsed)-b.At, 0)
		label := "guardrail." + b.Guardrail + ": " + string(b.OnBreach)
		details := report.NewBreach(b).Details()
		list = append(list, Mark{"breach", report.Seconds(b.At), report.Seconds(lasted), label, details})
	}
	for _, f := range report.NewFaults(run) {
		for _, s := range f.InForce {
			list = append(list, Mark{"fault", s.AtS, s.ForS, "fault." + f.Name + ": " + f.Effect, nil})
		}
	}
	for _, g := range run.Gaps {
		list = append(list, Mark{"gap", report.Seconds(g.At), report.Seconds(g.For), g.Reason, nil})
	}
	if stop := run.Stop; stop != nil && stop.Halt && !run.StartedAt.IsZero() {
		at := run.Elapsed // the halt's timestamp is from another machine's clock, and may lie outside the run
		if !stop.At.IsZero() {
			at = min(max(stop.At.Sub(run.StartedAt), 0), at)
		}
		list = append(list, Mark{"halt", report.Seconds(at), 0, stop.Reason, nil})
	}
	slices.SortStableFunc(list, func(a, b Mark) int { return cmp.Compare(a.AtS, b.AtS) })
	return list
}
