package report

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
)

const (
	// A percentile is judged once each run has this many samples beyond it.
	tailSamples = 10
	// fewestSamples is what the median needs by that rule, and an error rate too.
	fewestSamples = 2 * tailSamples
	// A rise in latency of less than this many milliseconds is within any machine's jitter.
	leastRise = 1
	// A rise in an error rate of fewer standard errors than this may be chance.
	leastDeviations = 3
)

// Finding is what a limit makes of one figure, or of a whole comparison.
type Finding string

// The findings. TooFew is of a figure, and Inconclusive of a comparison.
const (
	Passed       Finding = "passed"
	Regressed    Finding = "regressed"
	TooFew       Finding = "too_few"
	Inconclusive Finding = "inconclusive"
)

// Comparison is run B against its baseline A, as `simload compare -json` prints it.
type Comparison struct {
	FormatVersion int  `json:"format_version"`
	A             Side `json:"a"`
	B             Side `json:"b"`
	// FailOver is a share: 0.1 is 10%. Without it nothing is judged, and there is no Result.
	FailOver *float64 `json:"fail_over"`
	Result   Finding  `json:"result,omitempty"`
	// Doubts are why the runs cannot show that nothing regressed.
	Doubts []string `json:"doubts"`
	// Total is never judged, since it moves with the mix of actions.
	Total   Differences            `json:"total"`
	Actions map[string]Differences `json:"actions"`
	OnlyInA []string               `json:"only_in_a"`
	OnlyInB []string               `json:"only_in_b"`
}

// Side names one of the runs.
type Side struct {
	Run        string       `json:"run"`
	Simulation string       `json:"simulation"`
	Result     model.Result `json:"result"`
	DurationS  float64      `json:"duration_s"`
	Window     *Window      `json:"window,omitempty"`
}

// Differences are those of one action, or of all. Times are latency.
type Differences struct {
	Count     Difference `json:"count"`
	PerSecond Difference `json:"per_second"`
	ErrorRate Difference `json:"error_rate"`
	P50       Difference `json:"p50_ms"`
	P95       Difference `json:"p95_ms"`
	P99       Difference `json:"p99_ms"`
}

// Difference is one figure in both runs.
type Difference struct {
	A *float64 `json:"a"`
	B *float64 `json:"b"`
	// Change is a share of A. It is nil if a figure is missing, or rose from 0.
	Change  *float64 `json:"change"`
	Finding Finding  `json:"finding,omitempty"`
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
		c.add(name, a.Metrics.Action[name], b.Metrics.Action[name])
	}
	if failOver != nil {
		c.conclude()
	}
	return c
}

func (r *Report) side() Side { return Side{r.Run, r.Simulation, r.Result, r.DurationS, r.Window} }

func (c *Comparison) doubtRun(side string, result model.Result) {
	switch result {
	case model.ResultPassed, model.ResultFailed:
	case model.ResultRunning:
		c.Doubts = append(c.Doubts, "run "+side+" has not ended")
	default:
		c.Doubts = append(c.Doubts, "run "+side+" was stopped early, or has a gap")
	}
}

func (c *Comparison) add(name string, a, b metrics.Figures) {
	if ended(a) >= fewestSamples && ended(b) < fewestSamples {
		c.Doubts = append(c.Doubts, fmt.Sprintf("%s ended %s in A but %s in B, too few to judge",
			name, counted(ended(a), "time", "times"), counted(ended(b), "time", "times")))
	}
	switch {
	case a.Count > 0 && b.Count > 0:
		d := differences(a, b)
		if c.FailOver != nil {
			d.judge(a, b, *c.FailOver)
		}
		c.Actions[name] = d
	case a.Count > 0:
		c.OnlyInA = append(c.OnlyInA, name)
	case b.Count > 0:
		c.OnlyInB = append(c.OnlyInB, name)
	}
}

func (c *Comparison) conclude() {
	regressed := len(c.found(Regressed)) > 0
	if !regressed && len(c.found(Passed)) == 0 {
		c.Doubts = append(c.Doubts, fmt.Sprintf("no action ended %d times in both runs", fewestSamples))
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

// found returns the names of the figures with a finding, by action.
func (c *Comparison) found(finding Finding) map[string][]string {
	all := map[string][]string{}
	for action, d := range c.Actions {
		for _, f := range d.figures() {
			if f.Finding == finding {
				all[action] = append(all[action], f.name)
			}
		}
	}
	return all
}

func ended(f metrics.Figures) int64 { return f.OK + f.Failed }

func differences(a, b metrics.Figures) Differences {
	return Differences{
		Count:     difference(new(float64(a.Count)), new(float64(b.Count))),
		PerSecond: difference(&a.PerSecond, &b.PerSecond),
		ErrorRate: difference(a.ErrorRate, b.ErrorRate),
		P50:       difference(a.Latency.P50, b.Latency.P50),
		P95:       difference(a.Latency.P95, b.Latency.P95),
		P99:       difference(a.Latency.P99, b.Latency.P99),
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

func (d *Differences) judge(a, b metrics.Figures, limit float64) {
	samples := min(ended(a), ended(b))
	slower := func(from, to float64) bool { return tidy(to-from) >= leastRise }
	d.P50.judge(limit, samples >= tailSamples*2, slower)
	d.P95.judge(limit, samples >= tailSamples*20, slower)
	d.P99.judge(limit, samples >= tailSamples*100, slower)
	d.ErrorRate.judge(limit, samples >= fewestSamples, func(from, to float64) bool {
		// The z-test of two proportions.
		n, m := float64(ended(a)), float64(ended(b))
		pooled := float64(a.Failed+b.Failed) / (n + m)
		return to-from >= leastDeviations*math.Sqrt(pooled*(1-pooled)*(1/n+1/m))
	})
}

func (d *Difference) judge(limit float64, enough bool, beyondNoise func(from, to float64) bool) {
	switch {
	case !enough || d.A == nil || d.B == nil:
		d.Finding = TooFew
	case (d.Change == nil || *d.Change > limit) && beyondNoise(*d.A, *d.B):
		d.Finding = Regressed
	default:
		d.Finding = Passed
	}
}
