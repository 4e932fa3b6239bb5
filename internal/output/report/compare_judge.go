package report

import (
	"math"
	"slices"

	"github.com/simload/simload/internal/metrics"
)

const (
	// A percentile can pass once each run has this many samples beyond it.
	tailSamples = 10
	// minSamples is how many samples the median needs by that rule. The error and interrupted rates need as many.
	minSamples = 2 * tailSamples

	// A rise in latency below jitterMs is noise on any machine. A percentile with too few samples beyond it varies by
	// tailJitterMs, and a single sample by singleSampleJitterMs.
	jitterMs, tailJitterMs, singleSampleJitterMs = 1, 10, 100

	// Smaller rises in the shares of failed and of interrupted attempts are ignored, unless they are statistically
	// significant. How many are in flight as a run ends is a matter of chance.
	errorRateNoise, interruptedRateNoise = 0.01, 0.05

	// A rate that falls below this share of run A's, for no visible reason, is inconclusive. The bound is lower for
	// clients without pace, whose rate varies with the speed of the machine.
	minRateRatio, minUnpacedRateRatio = 0.75, 0.5
	// A fall in a rate of fewer standard errors than this may be chance.
	minStandardErrors = 3
	// significance is the p-value below which a rise is not attributed to chance.
	significance = 0.01
)

// actionJudge checks one action's figures in run B against those in the baseline, run A.
type actionJudge struct {
	a, b metrics.Figures
	// limit is the share by which a figure may be worse.
	limit float64
	// unpaced is set if B has closed populations without pace, which send less when the target is slow. newStall is set if
	// such clients met a stall (one very slow response) in B and not in A.
	unpaced, newStall bool
}

func (r *Report) hasNote(kind NoteKind) bool {
	return slices.ContainsFunc(r.Notes, func(n Note) bool { return n.Kind == kind })
}

func (j actionJudge) judge(d *Differences) {
	a, b := j.a, j.b
	d.P50.Verdict = j.judgePercentile(d.P50, 0.5)
	d.P95.Verdict = j.judgePercentile(d.P95, 0.95)
	d.P99.Verdict = j.judgePercentile(d.P99, 0.99)
	d.ErrorRate.Verdict = j.judgeProportion(d.ErrorRate, errorRateNoise,
		proportion{a.Failed, endedCount(a)}, proportion{b.Failed, endedCount(b)})
	if a.Interrupted+b.Interrupted > 0 {
		d.InterruptedRate.Verdict = j.judgeProportion(d.InterruptedRate, interruptedRateNoise,
			proportion{a.Interrupted, attemptedCount(a)}, proportion{b.Interrupted, attemptedCount(b)})
	}
	d.PerSecond.Verdict = j.judgeRate()
}

// riseOverLimit returns by how much a figure went up if that exceeds the limit, and otherwise 0.
func (j actionJudge) riseOverLimit(d Difference) float64 {
	if d.A == nil || d.B == nil || d.Change != nil && *d.Change <= j.limit {
		return 0
	}
	return roundOff(*d.B - *d.A)
}

// passOrTooFew is the verdict on a figure that did not rise, given the number of samples that it needs to pass.
func (j actionJudge) passOrTooFew(d Difference, samples int64) CompareVerdict {
	if d.A == nil || d.B == nil || min(endedCount(j.a), endedCount(j.b)) < samples {
		return TooFew
	}
	return Passed
}

func (j actionJudge) judgePercentile(d Difference, quantile float64) CompareVerdict {
	rise, fallback := j.riseOverLimit(d), j.passOrTooFew(d, int64(math.Round(tailSamples/(1-quantile))))
	if rise < jitterMs {
		return fallback
	}
	a, b := latenciesOf(j.a), latenciesOf(j.b)
	regressedMs, inconclusiveMs := float64(jitterMs), float64(jitterMs)
	if fallback == TooFew {
		tail := min(a.countFromQuantile(quantile), b.countFromQuantile(quantile))
		regressedMs, inconclusiveMs = tailJitterMs, max(singleSampleJitterMs, *d.A)/float64(tail)
	}
	isSlow := func(ms float64) bool { return j.riseOverLimit(newDifference(d.A, &ms)) >= regressedMs }
	switch {
	case isSignificantSlowdown(a, b, quantile, isSlow):
		return Regressed
	case rise >= inconclusiveMs:
		return Inconclusive
	}
	return fallback
}

func (j actionJudge) judgeProportion(d Difference, noise float64, a, b proportion) CompareVerdict {
	switch rise := j.riseOverLimit(d); {
	case rise > 0 && isSignificantRise(a, b):
		return Regressed
	case rise > noise:
		return Inconclusive
	}
	return j.passOrTooFew(d, minSamples)
}

// judgeRate gives no verdict unless the rate fell, since it depends on the configuration as much as on the target.
func (j actionJudge) judgeRate() CompareVerdict {
	a, b := j.a, j.b
	if b.PerSecond <= 0 || roundOff(a.PerSecond/b.PerSecond-1) <= j.limit {
		return ""
	}
	// The logarithm of a ratio of Poisson counts has a variance of 1/n + 1/m.
	standardError := math.Sqrt(1/float64(a.Count) + 1/float64(b.Count))
	if math.Log(a.PerSecond/b.PerSecond) < minStandardErrors*standardError {
		return ""
	}
	minRatio := minRateRatio
	if j.unpaced {
		if j.newStall || j.riseOverLimit(newDifference(a.Latency.Mean, b.Latency.Mean)) >= jitterMs {
			return Regressed
		}
		minRatio = minUnpacedRateRatio
	}
	// A longer run spreads a fixed count, such as that of on_start, over more time.
	if b.PerSecond < minRatio*a.PerSecond && float64(b.Count) < minRatio*float64(a.Count) {
		return Inconclusive
	}
	return ""
}

// proportion is a number of attempts out of a run's total.
type proportion struct{ hits, total int64 }

func (p proportion) share() float64 { return float64(p.hits) / float64(p.total) }

func isSignificantRise(a, b proportion) bool {
	return b.share() > a.share() && fisherPValue(a, b) < significance
}

// fisherPValue is Fisher's exact test, one-sided: the probability that b gets at least as many of the two runs' hits as
// it did, if they fall at random. b's share must be above a's.
func fisherPValue(a, b proportion) (chance float64) {
	hits := a.hits + b.hits
	logCombinations := logChoose(a.total+b.total, hits)
	for k := b.hits; k <= min(hits, b.total); k++ {
		term := math.Exp(logChoose(b.total, k) + logChoose(a.total, hits-k) - logCombinations)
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

// latencies is an action's latency distribution as far as a JSON report records it: some quantiles, lowest first.
type latencies struct {
	samples int64
	points  []quantilePoint
}

type quantilePoint struct{ quantile, ms float64 }

func latenciesOf(f metrics.Figures) latencies {
	l, d := latencies{samples: attemptedCount(f) + f.FilledIn}, f.Latency
	quantiles := []float64{0, 0.5, 0.9, 0.95, 0.99, 0.999, 1}
	for i, ms := range []*float64{d.Min, d.P50, d.P90, d.P95, d.P99, d.P999, d.Max} {
		if ms != nil {
			l.points = append(l.points, quantilePoint{quantiles[i], *ms})
		}
	}
	return l
}

// countFromQuantile counts the samples from the one at a quantile up to the slowest.
func (l latencies) countFromQuantile(quantile float64) int64 {
	rank := max(int64(math.Ceil(roundOff(quantile*float64(l.samples)))), 1)
	return max(l.samples-rank+1, 1)
}

// countAtLeast estimates how many samples took at least ms. Between two quantiles it interpolates with a power law,
// which is how a heavy tail falls off.
func (l latencies) countAtLeast(ms float64) int64 {
	next := slices.IndexFunc(l.points, func(p quantilePoint) bool { return p.ms >= ms })
	switch next {
	case 0:
		return l.samples
	case -1:
		return l.countFromQuantile(l.points[len(l.points)-1].quantile) - 1
	}
	const resolutionMs = 0.001
	below, above := l.points[next-1], l.points[next]
	upper, lower := float64(l.countFromQuantile(below.quantile)-1), float64(l.countFromQuantile(above.quantile))
	from := max(below.ms, resolutionMs)
	if upper <= lower || above.ms <= from {
		return int64(lower)
	}
	position := math.Log(ms/from) / math.Log(above.ms/from)
	return int64(math.Ceil(upper * math.Pow(lower/upper, position)))
}

// isSignificantSlowdown reports whether b has more slow attempts than chance explains. It tests each
// of b's quantiles up to the given one, since a slow lower quantile covers more attempts.
func isSignificantSlowdown(a, b latencies, quantile float64, slow func(ms float64) bool) bool {
	return slices.ContainsFunc(b.points, func(p quantilePoint) bool {
		return p.quantile <= quantile && slow(p.ms) && isSignificantRise(
			proportion{a.countAtLeast(p.ms), a.samples}, proportion{b.countFromQuantile(p.quantile), b.samples})
	})
}
