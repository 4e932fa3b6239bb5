package forecast

import (
	"math"

	"github.com/simload/simload/internal/state"
)

// unknown spreads through arithmetic, and fails every comparison.
var unknown = math.NaN()

// times is a product in which none of an unknown number is still none.
func times(a, b float64) float64 {
	if a == 0 || b == 0 {
		return 0
	}
	return a * b
}

// figure is a number that remembers whether evidence went into it.
type figure struct {
	value     float64
	estimated bool
}

func exactly(v float64) figure { return figure{value: v} }

func about(v float64) figure { return figure{v, true} }

func (f figure) known() bool { return !math.IsNaN(f.value) && !math.IsInf(f.value, 0) }

func (f figure) plus(g figure) figure { return figure{f.value + g.value, f.estimated || g.estimated} }

func (f figure) times(g figure) figure {
	if f == exactly(0) || g == exactly(0) {
		return exactly(0)
	}
	return figure{times(f.value, g.value), f.estimated || g.estimated}
}

func (f figure) isEstimate() bool { return f.estimated && f.known() }

func (f figure) ifExact() figure {
	if f.estimated {
		return exactly(unknown)
	}
	return f
}

// or is f if that is known.
func (f figure) or(g figure) figure {
	if f.known() {
		return f
	}
	return g
}

// publish rounds to a thousandth, or an estimate of 100 or more to a whole number.
func (f figure) publish(evidence state.Basis) (*float64, state.Basis) {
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

// whole is for clients and items.
func (f figure) whole() figure { return figure{math.Ceil(f.value - 1e-6), f.estimated} }
