package attempt

import (
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
)

// ProviderFigures records the timings and the counters that a provider reports for the attempts of one series.
type ProviderFigures struct {
	action *program.Action
	set    *metrics.Set
	series *metrics.Series
	// timings and counters are indexed like those of the action, and bound on first use.
	timings  []*metrics.Histogram
	counters []*int64
}

// NewProviderFigures returns the ProviderFigures of an action's series in a set.
func NewProviderFigures(a *program.Action, set *metrics.Set, series *metrics.Series) ProviderFigures {
	return ProviderFigures{a, set, series, make([]*metrics.Histogram, len(a.Timings)), make([]*int64, len(a.Counters))}
}

// RecordTimings records the phases that an attempt went through.
func (f *ProviderFigures) RecordTimings(timings []time.Duration) {
	for i, timing := range timings[:min(len(timings), len(f.timings))] {
		if timing <= 0 {
			continue
		}
		if f.timings[i] == nil {
			f.timings[i] = f.set.Timing(f.series, f.action.Timings[i])
		}
		f.timings[i].Record(timing)
	}
}

// AddCounters adds the amounts of a reply.
func (f *ProviderFigures) AddCounters(amounts []int64) {
	for i, amount := range amounts[:min(len(amounts), len(f.counters))] {
		if f.counters[i] == nil {
			f.counters[i] = f.set.Counter(f.series, f.action.Counters[i])
		}
		*f.counters[i] += amount
	}
}

// RecordNumbers counts the evaluated outcomes of a successful attempt or a message, and then the measures. Null adds
// nothing.
func RecordNumbers(counters *metrics.Set, a *program.Effects, numbers []value.Value) {
	for i, x := range numbers {
		if x.IsNull() {
			continue
		}
		if number, _ := x.AsFloat(); i < len(a.Outcomes) {
			*counters.Outcome(a.Outcomes[i].Name) += number
		} else {
			counters.Measure(a.Measures[i-len(a.Outcomes)].Name).Record(number)
		}
	}
}
