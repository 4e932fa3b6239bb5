package report

import (
	"math"
	"slices"

	"github.com/simload/simload/internal/metrics"
)

const (
	// A percentile can pass once each run has this many samples beyond it.
	tailSamples = 10
	// fewestSamples is what the median needs by that rule, and a share of attempts too.
	fewestSamples = 2 * tailSamples

	// A rise in latency of less than jitterMs is within any machine's jitter. A percentile with
	// too few samples beyond it jitters by tailJitterMs, and a single sample by hiccupMs.
	jitterMs, tailJitterMs, hiccupMs = 1, 10, 100

	// These rises in the shares of failed and of interrupted attempts are ignored, unless the
	// samples support them. How many are in flight as a run ends is a matter of chance.
	slightErrors, slightInterruptions = 0.01, 0.05

	// A rate that falls for no visible reason is in doubt below these shares of A's.
	// That of clients without pace varies with the speed of the machine.
	lowestRate, lowestUnpacedRate = 0.75, 0.5
	// A fall in a rate of fewer standard errors than this may be chance.
	leastDeviations = 3
)

// loadTraits are what the runs' notes tell of the load in B.
type loadTraits struct {
	// unpaced is set if it has closed clients without pace, which send less when the target is slow.
	unpaced bool
	// newStall is set if they met a stall, and those of A did not.
	newStall bool
}

func loadOf(a, b *Report) loadTraits {
	noted := func(r *Report, kind NoteKind) bool {
		return slices.ContainsFunc(r.Notes, func(n Note) bool { return n.Kind == kind })
	}
	return loadTraits{
		unpaced:  noted(b, Uncorrected) || noted(b, UncorrectedStall),
		newStall: noted(b, UncorrectedStall) && !noted(a, UncorrectedStall),
	}
}

// actionJudge holds one action's figures in B to those in A.
type actionJudge struct {
	a, b metrics.Figures
	// limit is the share by which a figure may be worse.
	limit float64
	load  loadTraits
}

func (j actionJudge) judge(d *Differences) {
	a, b := j.a, j.b
	d.P50.Verdict = j.percentile(d.P50, 0.5)
	d.P95.Verdict = j.percentile(d.P95, 0.95)
	d.P99.Verdict = j.percentile(d.P99, 0.99)
	d.ErrorRate.Verdict = j.share(d.ErrorRate, slightErrors,
		proportion{a.Failed, ended(a)}, proportion{b.Failed, ended(b)})
	if a.Interrupted+b.Interrupted > 0 {
		d.InterruptedRate.Verdict = j.share(d.InterruptedRate, slightInterruptions,
			proportion{a.Interrupted, attempted(a)}, proportion{b.Interrupted, attempted(b)})
	}
	d.PerSecond.Verdict = j.rate()
}

// rise is by how much a figure went up, if that is over the limit, and otherwise 0.
func (j actionJudge) rise(d Difference) float64 {
	if d.A == nil || d.B == nil || d.Change != nil && *d.Change <= j.limit {
		return 0
	}
	return tidy(*d.B - *d.A)
}

// notWorse is the finding on a figure that shows no rise, and that needs so many samples to pass.
func (j actionJudge) notWorse(d Difference, samples int64) CompareVerdict {
	if d.A == nil || d.B == nil || min(ended(j.a), ended(j.b)) < samples {
		return TooFew
	}
	return Passed
}

func (j actionJudge) percentile(d Difference, quantile float64) CompareVerdict {
	rise, otherwise := j.rise(d), j.notWorse(d, int64(math.Round(tailSamples/(1-quantile))))
	if rise < jitterMs {
		return otherwise
	}
	a, b := latenciesOf(j.a), latenciesOf(j.b)
	toRegress, toDoubt := float64(jitterMs), float64(jitterMs)
	if otherwise == TooFew {
		slowest := min(a.atOrAbove(quantile), b.atOrAbove(quantile))
		toRegress, toDoubt = tailJitterMs, max(hiccupMs, *d.A)/float64(slowest)
	}
	slow := func(ms float64) bool { return j.rise(difference(d.A, &ms)) >= toRegress }
	switch {
	case supportsSlowing(a, b, quantile, slow):
		return Regressed
	case rise >= toDoubt:
		return Inconclusive
	}
	return otherwise
}

func (j actionJudge) share(d Difference, slight float64, a, b proportion) CompareVerdict {
	switch rise := j.rise(d); {
	case rise > 0 && supportsRise(a, b):
		return Regressed
	case rise > slight:
		return Inconclusive
	}
	return j.notWorse(d, fewestSamples)
}

// rate has no finding unless the rate fell, since the configuration sets it as much as the target does.
func (j actionJudge) rate() CompareVerdict {
	a, b := j.a, j.b
	if b.PerSecond <= 0 || tidy(a.PerSecond/b.PerSecond-1) <= j.limit {
		return ""
	}
	// The logarithm of a ratio of Poisson counts has a variance of 1/n + 1/m.
	standardError := math.Sqrt(1/float64(a.Count) + 1/float64(b.Count))
	if math.Log(a.PerSecond/b.PerSecond) < leastDeviations*standardError {
		return ""
	}
	lowest := lowestRate
	if j.load.unpaced {
		if j.load.newStall || j.rise(difference(a.Latency.Mean, b.Latency.Mean)) >= jitterMs {
			return Regressed
		}
		lowest = lowestUnpacedRate
	}
	// A longer run spreads a fixed count, such as that of on_start, over more time.
	if b.PerSecond < lowest*a.PerSecond && float64(b.Count) < lowest*float64(a.Count) {
		return Inconclusive
	}
	return ""
}
