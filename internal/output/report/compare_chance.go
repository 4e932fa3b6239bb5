package report

import (
	"math"
	"slices"

	"github.com/simload/simload/internal/metrics"
)

// significance is the chance between like runs below which the samples support a rise.
const significance = 0.01

// proportion is so many of a run's attempts.
type proportion struct{ some, of int64 }

func (p proportion) share() float64 { return float64(p.some) / float64(p.of) }

func supportsRise(a, b proportion) bool {
	return b.share() > a.share() && chanceOfRise(a, b) < significance
}

// chanceOfRise is Fisher's exact test, one-sided: the chance that b has at least its part of
// both runs' cases if they fall at random. b's share must be above a's.
func chanceOfRise(a, b proportion) (chance float64) {
	cases := a.some + b.some
	all := logChoose(a.of+b.of, cases)
	for k := b.some; k <= min(cases, b.of); k++ {
		term := math.Exp(logChoose(b.of, k) + logChoose(a.of, cases-k) - all)
		chance += term
		if term <= chance*1e-9 {
			break // the terms only fall from here
		}
	}
	return chance
}

func logChoose(n, k int64) float64 {
	logFactorial := func(n int64) float64 {
		v, _ := math.Lgamma(float64(n + 1))
		return v
	}
	return logFactorial(n) - logFactorial(k) - logFactorial(n-k)
}

// latencies is all that a report's JSON tells of an action's latency: some quantiles, lowest first.
type latencies struct {
	samples int64
	points  []quantilePoint
}

type quantilePoint struct{ quantile, ms float64 }

func latenciesOf(f metrics.Figures) latencies {
	l, d := latencies{samples: attempted(f) + f.FilledIn}, f.Latency
	quantiles := []float64{0, 0.5, 0.9, 0.95, 0.99, 0.999, 1}
	for i, ms := range []*float64{d.Min, d.P50, d.P90, d.P95, d.P99, d.P999, d.Max} {
		if ms != nil {
			l.points = append(l.points, quantilePoint{quantiles[i], *ms})
		}
	}
	return l
}

// atOrAbove counts the samples from the one that gives a quantile up to the slowest.
func (l latencies) atOrAbove(quantile float64) int64 {
	rank := max(int64(math.Ceil(tidy(quantile*float64(l.samples)))), 1)
	return max(l.samples-rank+1, 1)
}

// asSlowAs estimates how many samples took at least a time. Between two quantiles it takes
// the count to fall as a power of the time, as it does in a heavy tail.
func (l latencies) asSlowAs(ms float64) int64 {
	next := slices.IndexFunc(l.points, func(p quantilePoint) bool { return p.ms >= ms })
	switch next {
	case 0:
		return l.samples
	case -1:
		return l.atOrAbove(l.points[len(l.points)-1].quantile) - 1
	}
	const resolutionMs = 0.001
	below, above := l.points[next-1], l.points[next]
	most, fewest := float64(l.atOrAbove(below.quantile)-1), float64(l.atOrAbove(above.quantile))
	from := max(below.ms, resolutionMs)
	if most <= fewest || above.ms <= from {
		return int64(fewest)
	}
	way := math.Log(ms/from) / math.Log(above.ms/from)
	return int64(math.Ceil(most * math.Pow(fewest/most, way)))
}

// supportsSlowing reports whether b has too many slow attempts for chance. It tries each of b's
// quantiles up to the given one, since a lower one that is slow stands for more attempts.
func supportsSlowing(a, b latencies, quantile float64, slow func(ms float64) bool) bool {
	return slices.ContainsFunc(b.points, func(p quantilePoint) bool {
		return p.quantile <= quantile && slow(p.ms) &&
			supportsRise(proportion{a.asSlowAs(p.ms), a.samples}, proportion{b.atOrAbove(p.quantile), b.samples})
	})
}
