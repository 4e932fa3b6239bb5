package forecast

import (
	"math"

	"github.com/simload/simload/internal/state"
)

// unknown is NaN: it propagates through arithmetic, and every comparison with it is false.
// Conditions such as !(x <= limit) are written that way so that they also hold for an unknown x.
var unknown = math.NaN()

// product is a*b, except that 0 times an unknown number is 0.
func product(a, b float64) float64 {
	if a == 0 || b == 0 {
		return 0
	}
	return a * b
}

// figure is a number that is exact, estimated (from an earlier run or a rehearsal) or unknown.
type figure struct {
	value     float64
	estimated bool
}

func exact(v float64) figure { return figure{value: v} }

func estimate(v float64) figure { return figure{v, true} }

func (f figure) known() bool { return !math.IsNaN(f.value) && !math.IsInf(f.value, 0) }

func (f figure) plus(g figure) figure { return figure{f.value + g.value, f.estimated || g.estimated} }

func (f figure) times(g figure) figure {
	if f == exact(0) || g == exact(0) {
		return exact(0)
	}
	return figure{product(f.value, g.value), f.estimated || g.estimated}
}

func (f figure) isEstimate() bool { return f.estimated && f.known() }

func (f figure) ifExact() figure {
	if f.estimated {
		return exact(unknown)
	}
	return f
}

// or returns f if it is known, and otherwise g.
func (f figure) or(g figure) figure {
	if f.known() {
		return f
	}
	return g
}

// output returns the rounded value and its basis, or nil if it is unknown. Estimates of 100 or more are whole numbers.
func (f figure) output(evidence state.Basis) (*float64, state.Basis) {
	rounded := math.Round(f.value*1e3) / 1e3
	if f.value < 1 {
		rounded = math.Round(f.value*1e9) / 1e9
	}
	switch {
	case !f.known():
		return nil, ""
	case !f.estimated:
		return &rounded, state.Exact
	case f.value >= 100:
		rounded = math.Round(f.value)
	}
	return &rounded, evidence
}

// ceil rounds a number of clients or items up, ignoring floating-point error.
func (f figure) ceil() figure { return figure{math.Ceil(f.value - 1e-6), f.estimated} }

// events is an expected number of events, with the sum of their times and the sum of the squares, in seconds.
type events struct{ count, sum, squares float64 }

func eventAt(seconds float64) events { return events{1, seconds, seconds * seconds} }

func (e events) plus(f events) events {
	return events{e.count + f.count, e.sum + f.sum, e.squares + f.squares}
}

func (e events) scale(s float64) events {
	return events{product(e.count, s), product(e.sum, s), product(e.squares, s)}
}

// followedBy returns the events that happen when each event of e starts all of f.
func (e events) followedBy(f events) events {
	return events{
		product(e.count, f.count),
		product(e.sum, f.count) + product(e.count, f.sum),
		product(e.squares, f.count) + 2*product(e.sum, f.sum) + product(e.count, f.squares),
	}
}

func (e events) meanAndVariance() (mean, variance float64) {
	if e.count == 0 {
		return 0, 0
	}
	mean = e.sum / e.count
	return mean, max(e.squares/e.count-mean*mean, 0)
}

// maxMeanExcess bounds how much later than limit the events are on average, for any distribution (Scarf's bound):
//
//	E[max(t − limit, 0)] ≤ (√(σ² + (limit − μ)²) − (limit − μ)) / 2
func (e events) maxMeanExcess(limit float64) float64 {
	mean, variance := e.meanAndVariance()
	slack := limit - mean
	return (math.Sqrt(variance+slack*slack) - slack) / 2
}
