package view

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/graph"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

// Applied is what a view takes from a run's configuration. Either part may be missing.
type Applied struct {
	Loads     *program.Simulation
	Behaviors []graph.Behavior
}

// Figures are the parts of a view that rank whole histograms, and so cost the most.
type Figures struct {
	report      report.Report
	thresholds  []Threshold
	percentiles Percentiles
}

// NewFigures returns those of a run whose thresholds have been judged.
func NewFigures(run *state.Run, tally *metrics.Set) *Figures {
	f := &Figures{report: report.New(run, tally), thresholds: []Threshold{}, percentiles: percentiles(tally)}
	for _, j := range run.Thresholds {
		f.thresholds = append(f.thresholds, Threshold{
			Name: j.Name, Verdict: j.Verdict, Condition: j.Condition, AfterS: report.Seconds(j.Window.After), UntilS: report.Seconds(j.Window.Until),
			Figures: readings(j.Figures, j.Condition), Error: j.Error,
		})
	}
	return f
}

// percentiles has ten steps to each further nine, up to 99.9999.
func percentiles(tally *metrics.Set) Percentiles {
	p := Percentiles{Percent: []float64{50, 95, 100}, Actions: map[string]Column{}}
	for i := range 61 {
		p.Percent = append(p.Percent, math.Round(1e8*(1-math.Pow(10, -float64(i)/10))*100)/1e8)
	}
	slices.Sort(p.Percent)
	var actions map[string][]float64
	p.Latency, p.Service, actions = tally.PercentileCurves(p.Percent)
	for name, curve := range actions {
		p.Actions[name] = curve
	}
	return p
}

// Reach returns how far a run's timeline can be drawn, given each agent's last
// word. While it is going, that is the last second that all who keep up have finished.
func Reach(run *state.Run, totals *metrics.Totals) time.Duration {
	reach := totals.Elapsed
	if run.Phase.Ended() {
		return max(reach, run.Elapsed)
	}
	for _, p := range totals.Progress {
		if p.Stage != state.StageDone && totals.Elapsed-p.Elapsed < straggle {
			reach = min(reach, p.Elapsed)
		}
	}
	return reach.Truncate(time.Second)
}

// Run returns the view of a run up to a time. It shares no memory that the builder will change.
func (b *Builder) Run(run *state.Run, applied Applied, f *Figures, reach time.Duration) Run {
	b.settle(reach)
	if run.Phase.Ended() {
		b.settle(traffic.Never)
	}
	c := newCourse(run, applied.Loads, reach, true)
	v := b.assemble(c, applied, f, 0)
	if end := c.end(); c.looking && end != traffic.Never {
		v.EndS = new(report.Seconds(end))
	}
	return v
}

// Part returns the view of a window, from a builder that has had nothing outside it.
func (b *Builder) Part(run *state.Run, applied Applied, f *Figures, w state.Window, exact bool) Run {
	b.settle(traffic.Never)
	v := b.assemble(newCourse(run, applied.Loads, w.Until, false), applied, f, w.After)
	v.Window = &report.Window{AfterS: report.Seconds(w.After), UntilS: report.Seconds(w.Until), Exact: exact}
	v.Report.Window, v.Report.Coverage.Paths, v.Report.Forecast = v.Window, nil, nil
	v.Marks = slices.DeleteFunc(v.Marks, func(m Mark) bool { return m.AtS+m.ForS < v.Window.AfterS || m.AtS > v.Window.UntilS })
	return v
}

func (b *Builder) assemble(c *course, applied Applied, f *Figures, from time.Duration) Run {
	return Run{
		Report: f.report, Thresholds: f.thresholds, Percentiles: f.percentiles,
		Guardrails: guardrails(c.run), Marks: marks(c.run),
		Timeline: timeline(b.slots(from, c.now), b.step(), &f.report.Metrics, c),
		Graphs:   graphs(applied.Behaviors, f.report.Metrics.Flow),
	}
}

func guardrails(run *state.Run) []Guardrail {
	all := []Guardrail{}
	for _, r := range run.Guardrails {
		g := Guardrail{Name: r.Name, Condition: r.Condition, Response: r.OnBreach, Holds: r.Holds, Margin: r.Margin}
		g.Verdict, g.Summary = run.GuardrailVerdict(r), report.GuardrailSummary(run, r)
		g.Figures, g.Error = readings(r.Figures, r.Condition), r.Error
		for _, b := range run.Breaches {
			if b.Guardrail == r.Name {
				g.Breaches++
			}
		}
		all = append(all, g)
	}
	return all
}

func marks(run *state.Run) []Mark {
	all := []Mark{}
	for _, r := range run.Revisions {
		var changes []string
		for _, c := range r.Changes {
			changes = append(changes, c.Action+" "+c.Address)
		}
		all = append(all, Mark{markApply, report.Seconds(r.At), 0, strings.Join(changes, ", ")})
	}
	for _, b := range run.Breaches {
		lasted := max(cmp.Or(b.Until, run.Elapsed)-b.At, 0)
		all = append(all, Mark{markBreach, report.Seconds(b.At), report.Seconds(lasted), "guardrail." + b.Guardrail + ": " + string(b.OnBreach)})
	}
	for _, f := range report.NewFaults(run) {
		for _, s := range f.InForce {
			all = append(all, Mark{markFault, s.AtS, s.ForS, "fault." + f.Name + ": " + f.Effect})
		}
	}
	for _, g := range run.Gaps {
		all = append(all, Mark{markGap, report.Seconds(g.At), report.Seconds(g.For), g.Reason})
	}
	if stop := run.Stop; stop != nil && stop.Halt && !run.StartedAt.IsZero() {
		at := run.Elapsed // the halt's own time is by another machine's clock, and may lie outside the run
		if !stop.At.IsZero() {
			at = min(max(stop.At.Sub(run.StartedAt), 0), at)
		}
		all = append(all, Mark{markHalt, report.Seconds(at), 0, stop.Reason})
	}
	slices.SortStableFunc(all, func(a, b Mark) int { return cmp.Compare(a.AtS, b.AtS) })
	return all
}

// graphs leaves out the behaviors that the run has no figures for, which are other simulations'.
func graphs(behaviors []graph.Behavior, flows map[string]metrics.FlowFigures) []Graph {
	all := []Graph{}
	for _, b := range behaviors {
		if flow, used := flows[b.Name]; used {
			all = append(all, withTraffic(b, flow))
		}
	}
	return all
}

func withTraffic(b graph.Behavior, flow metrics.FlowFigures) Graph {
	count := func(n int64) *int64 {
		if len(flow.Edges) == 0 {
			return nil
		}
		return &n
	}
	g, through := Graph{Behavior: b.Name, Nodes: []Node{}, Edges: []Edge{}}, map[string]int64{}
	for _, e := range b.Edges {
		taken := flow.Taken(e.Key)
		through[e.From] += taken
		through[e.To] += taken
		g.Edges = append(g.Edges, Edge{From: e.From, To: e.To, Kind: string(e.Key.Kind), Label: e.Label, Count: count(taken)})
	}
	for _, n := range b.Nodes {
		if n.Step != "" {
			through[n.ID] = flow.Steps[n.Step]
		}
		g.Nodes = append(g.Nodes, Node{ID: n.ID, Kind: n.Kind, Label: n.Label, Calls: append([]string{}, n.Calls...), Count: count(through[n.ID])})
	}
	return g
}
