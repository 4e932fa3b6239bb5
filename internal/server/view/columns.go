package view

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/report"
)

// column has a figure for each slot that has a point.
func column(slots []slot, figure func(slot) float64) Column {
	c := make(Column, len(slots))
	for i, s := range slots {
		if c[i] = math.NaN(); s.point != nil {
			c[i] = figure(s)
		}
	}
	return c
}

func (s slot) rate(n int64) float64 { return short(float64(n) / (s.to - s.from).Seconds()) }

// short keeps six digits, as a report's rates do.
func short(v float64) float64 {
	if v == math.Trunc(v) {
		return v
	}
	scale := math.Pow10(max(5-int(math.Floor(math.Log10(math.Abs(v)))), 0))
	return math.Round(v*scale) / scale
}

func spread(slots []slot, of func(*ranks) *[4]float64) Spread {
	at := func(i int) Column { return column(slots, func(s slot) float64 { return of(s.ranked())[i] }) }
	return Spread{P50: at(0), P95: at(1), P99: at(2), Max: at(3)}
}

// timeline has a column for all that a summary names.
func timeline(slots []slot, step time.Duration, summary *metrics.Summary, c *course) Timeline {
	t := Timeline{
		StepS:           report.Seconds(step),
		PerSecond:       column(slots, func(s slot) float64 { return s.rate(s.All.Count) }),
		FailedPerSecond: column(slots, func(s slot) float64 { return s.rate(s.All.Failed) }),
		ErrorRate:       column(slots, func(s slot) float64 { return short(float64(s.All.Failed) / float64(s.All.OK+s.All.Failed)) }),
		Latency:         spread(slots, func(r *ranks) *[4]float64 { return &r.latency }),
		Service:         spread(slots, func(r *ranks) *[4]float64 { return &r.service }),
		Lag:             spread(slots, func(r *ranks) *[4]float64 { return &r.lag }),
		Populations:     map[string]Load{}, Outcomes: map[string]Column{}, Actions: map[string]Action{},
	}
	for _, s := range slots {
		t.AtS, t.WidthS = append(t.AtS, report.Seconds(s.from)), append(t.WidthS, report.Seconds(s.to-s.from))
	}
	for _, name := range slices.Sorted(maps.Keys(summary.Population)) {
		t.Populations[name] = c.load(name, slots)
	}
	for name := range summary.Outcome {
		t.Outcomes[name] = column(slots, func(s slot) float64 {
			return short(orZero(s.Outcomes[name]) / (s.to - s.from).Minutes())
		})
	}
	for name := range summary.Action {
		t.Actions[name] = action(name, slots)
	}
	return t
}

func action(name string, slots []slot) Action {
	return Action{
		PerSecond:       column(slots, func(s slot) float64 { return s.rate(orZero(s.Actions[name]).Count) }),
		FailedPerSecond: column(slots, func(s slot) float64 { return s.rate(orZero(s.Actions[name]).Failed) }),
		P95: column(slots, func(s slot) float64 {
			if p95, ran := s.ranked().actions[name]; ran {
				return p95
			}
			return math.NaN()
		}),
	}
}

func orZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
