package report

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// An action that ran fewer times than this in one run may be missing from the other by chance.
const fewestToMiss = 5

// CompareVerdict is what a limit makes of one figure, or of a whole comparison.
type CompareVerdict string

// The findings. TooFew is only of a figure.
const (
	Passed       CompareVerdict = "passed"
	Regressed    CompareVerdict = "regressed"
	TooFew       CompareVerdict = "too_few"
	Inconclusive CompareVerdict = "inconclusive"
)

// Comparison is run B against its baseline A, as `simload compare -json` prints it.
type Comparison struct {
	FormatVersion int         `json:"format_version"`
	A             ComparedRun `json:"a"`
	B             ComparedRun `json:"b"`
	// FailOver is a share: 0.1 is 10%. Without it nothing is judged, and there is no Result.
	FailOver *float64       `json:"fail_over"`
	Result   CompareVerdict `json:"result,omitempty"`
	// Doubts are why the runs cannot show that nothing regressed.
	Doubts []string `json:"doubts"`
	// Total is never judged, since it moves with the mix of actions.
	Total   Differences            `json:"total"`
	Actions map[string]Differences `json:"actions"`
	OnlyInA []string               `json:"only_in_a"`
	OnlyInB []string               `json:"only_in_b"`
}

// ComparedRun names one of the runs.
type ComparedRun struct {
	Run        string       `json:"run"`
	Simulation string       `json:"simulation"`
	Result     state.Result `json:"result"`
	Reason     string       `json:"reason"`
	DurationS  float64      `json:"duration_s"`
	Window     *Window      `json:"window,omitempty"`
}

// Differences are those of one action, or of all. Times are latency.
type Differences struct {
	Count     Difference `json:"count"`
	PerSecond Difference `json:"per_second"`
	ErrorRate Difference `json:"error_rate"`
	// InterruptedRate is the share of attempts that were cut short without an answer.
	InterruptedRate Difference `json:"interrupted_rate"`
	P50             Difference `json:"p50_ms"`
	P95             Difference `json:"p95_ms"`
	P99             Difference `json:"p99_ms"`
}

// Difference is one figure in both runs.
type Difference struct {
	A *float64 `json:"a"`
	B *float64 `json:"b"`
	// Change is a share of A. It is nil if a figure is missing, or rose from 0.
	Change  *float64       `json:"change"`
	Verdict CompareVerdict `json:"finding,omitempty"`
}

// Compare returns the differences from a to b, judged if there is a limit.
func Compare(a, b Report, failOver *float64) Comparison {
	c := Comparison{
		FormatVersion: formatVersion, A: a.side(), B: b.side(), FailOver: failOver,
		Total:   differences(a.Metrics.Figures, b.Metrics.Figures),
		Actions: map[string]Differences{}, Doubts: []string{}, OnlyInA: []string{}, OnlyInB: []string{},
	}
	c.doubtRun("A", a.Result)
	c.doubtRun("B", b.Result)
	names := slices.AppendSeq(slices.Collect(maps.Keys(a.Metrics.Action)), maps.Keys(b.Metrics.Action))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		c.add(name, &a, &b)
	}
	if failOver != nil {
		c.conclude()
	}
	return c
}

func (r *Report) side() ComparedRun {
	return ComparedRun{r.Run, r.Simulation, r.Result, r.Reason, r.DurationS, r.Window}
}

func (c *Comparison) doubt(format string, args ...any) {
	c.Doubts = append(c.Doubts, fmt.Sprintf(format, args...))
}

func (c *Comparison) doubtRun(side string, result state.Result) {
	switch result {
	case state.ResultPassed, state.ResultFailed:
	case state.ResultRunning:
		c.doubt("run %s has not ended", side)
	default:
		c.doubt("run %s was stopped early, or has a gap", side)
	}
}

func (c *Comparison) add(name string, runA, runB *Report) {
	a, declaredInA := runA.Metrics.Action[name]
	b, declaredInB := runB.Metrics.Action[name]
	switch {
	case a.Count > 0 && b.Count > 0:
		d := differences(a, b)
		if c.FailOver != nil {
			actionJudge{a: a, b: b, limit: *c.FailOver, load: loadOf(runA, runB)}.judge(&d)
		}
		c.Actions[name] = d
		c.doubtAction(name, a, b)
	case a.Count > 0:
		c.OnlyInA = append(c.OnlyInA, name)
		if a.Count >= fewestToMiss || !declaredInB {
			c.doubt("%s ran %s in A and never in B", name, counted(a.Count, "time", "times"))
		}
	case b.Count > 0:
		c.OnlyInB = append(c.OnlyInB, name)
		if b.Count >= fewestToMiss || !declaredInA {
			c.doubt("%s ran %s in B and never in A, so it has no baseline", name, counted(b.Count, "time", "times"))
		}
	}
}

func (c *Comparison) doubtAction(name string, a, b metrics.Figures) {
	switch {
	case ended(a) >= fewestSamples && ended(b) < fewestSamples:
		c.doubt("%s ended %s in A but %s in B, too few to judge",
			name, counted(ended(a), "time", "times"), counted(ended(b), "time", "times"))
	case a.OK == 0 && a.Failed >= fewestSamples:
		c.doubt("%s never succeeded in A, so its times there are no baseline", name)
	}
}

func (c *Comparison) conclude() {
	regressed := len(c.found(Regressed)) > 0 || c.newlyFailed()
	if c.B.Result == state.ResultFailed && !c.newlyFailed() {
		c.doubt("run B failed: %s", c.B.Reason)
	}
	for _, figures := range listed(c.found(Inconclusive)) {
		c.doubt("%s is worse by over the limit, but that may be noise or a different load; "+
			"compare longer runs of the same load", figures)
	}
	if !regressed && len(c.found(Passed)) == 0 {
		c.doubt("no action ended %d times in both runs", fewestSamples)
	}
	switch {
	case regressed:
		c.Result = Regressed
	case len(c.Doubts) > 0:
		c.Result = Inconclusive
	default:
		c.Result = Passed
	}
}

// newlyFailed reports whether B failed its own checks where A passed them.
func (c *Comparison) newlyFailed() bool {
	return c.A.Result == state.ResultPassed && c.B.Result == state.ResultFailed
}

// found returns the names of the figures with a finding, by action.
func (c *Comparison) found(finding CompareVerdict) map[string][]string {
	all := map[string][]string{}
	for action, d := range c.Actions {
		for _, f := range d.figures() {
			if f.Verdict == finding {
				all[action] = append(all[action], f.name)
			}
		}
	}
	return all
}

func ended(f metrics.Figures) int64 { return f.OK + f.Failed }

func attempted(f metrics.Figures) int64 { return ended(f) + f.Interrupted }

func interruptedRate(f metrics.Figures) *float64 {
	if attempted(f) == 0 {
		return nil
	}
	return new(float64(f.Interrupted) / float64(attempted(f)))
}

func differences(a, b metrics.Figures) Differences {
	return Differences{
		Count:           difference(new(float64(a.Count)), new(float64(b.Count))),
		PerSecond:       difference(&a.PerSecond, &b.PerSecond),
		ErrorRate:       difference(a.ErrorRate, b.ErrorRate),
		InterruptedRate: difference(interruptedRate(a), interruptedRate(b)),
		P50:             difference(a.Latency.P50, b.Latency.P50),
		P95:             difference(a.Latency.P95, b.Latency.P95),
		P99:             difference(a.Latency.P99, b.Latency.P99),
	}
}

func difference(a, b *float64) Difference {
	d := Difference{A: a, B: b}
	switch {
	case a == nil || b == nil:
	case *a == *b:
		d.Change = new(0.0)
	case *a > 0:
		d.Change = new(tidy((*b - *a) / *a))
	}
	return d
}

// tidy drops the error of binary fractions, which would put a rise of just the limit over it.
func tidy(v float64) float64 { return math.Round(v*1e9) / 1e9 }
