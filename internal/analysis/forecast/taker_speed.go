package forecast

import (
	"math"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// This file bounds how long a closed client is busy for each take, which leaves out the wait for the value.

// speed picks one of the three values of a timeRange.
type speed int

const (
	likely speed = iota
	fast
	slow
)

// timeRange is some seconds at each speed. The slow one may be infinite.
type timeRange [3]float64

func around(seconds, margin float64) timeRange {
	return timeRange{likely: seconds, fast: max(seconds-margin, 0), slow: seconds + margin}
}

func (r timeRange) scale(s float64) timeRange { return timeRange{r[0] * s, r[1] * s, r[2] * s} }

func (r timeRange) isKnown() bool { return !math.IsNaN(r[likely] + r[fast] + r[slow]) }

const (
	// runToRun is how much the target's speed may differ between two runs of the same load.
	runToRun = 0.05
	// clientTimeError is how much the clients' time may differ from the area under their curve.
	clientTimeError = 0.02
)

// pacePerTake returns the least time from one take of a client to its next, or 0 without pace.
func (t *taker) pacePerTake() float64 { return product(t.Pace.Seconds(), 1/t.takesPerSession().value) }

// pacedTime is pacePerTake, and what sessions that are sometimes longer than the pace add to it.
func (t *taker) pacedTime(busy timeRange) timeRange {
	if t.Pace == 0 {
		return timeRange{}
	}
	_, variance := t.session.length.meanAndVariance()
	variance = exact(variance).or(exact(0)).value
	if o := t.observed; o != nil {
		for _, m := range t.Mix {
			if d := o.summary.Behavior[m.Behavior.Name].Active; d.Mean != nil {
				deviation := (*d.P95 - *d.P50) / normalP95 / 1000
				variance += deviation * deviation / float64(len(t.Mix))
			}
		}
	}
	pace, perSession := t.Pace.Seconds(), t.takesPerSession().value
	mean := min(busy[slow]*perSession, pace)
	overrun := events{1, mean, mean*mean + variance}.maxMeanExcess(pace)
	r := timeRange{likely: pace, fast: pace, slow: pace + overrun}
	if overrun > tolerance*pace {
		r[likely] += overrun / 2
	}
	return r.scale(1 / perSession)
}

// busyTime returns the seconds for each take: from the evidence if it tells, and otherwise from the configuration.
func (t *taker) busyTime() timeRange {
	pace := t.pacePerTake()
	width := func(r timeRange) float64 { return max(r[slow], pace) - max(r[fast], pace) }
	measured := t.timeFromClients()
	if other := t.timeFromSessions(); other.isKnown() && !(width(measured) < width(other)) {
		measured = other
	}
	if !measured.isKnown() {
		return t.timeFromConfig()
	}
	return t.atPlannedLoad(measured)
}

// thinkTime returns a session's think time. It is unknown if it depends on the run.
func (t *taker) thinkTime() timeRange {
	if t.session.lengthIsBound {
		return around(unknown, 0)
	}
	mean, variance := t.session.length.meanAndVariance()
	if !t.session.thinksAtRandom {
		variance = 0
	}
	return around(mean, 2*math.Sqrt(variance/takerThinkDraws))
}

// timeFromConfig lets each action take from no time to guessedSeconds, or as long as it was seen to if that is more.
func (t *taker) timeFromConfig() timeRange {
	session := t.thinkTime()
	if !session.isKnown() {
		longest, _ := t.session.length.meanAndVariance()
		session = timeRange{slow: longest}
	}
	for _, a := range actionsIn(withCalled(sessionBehaviors(t.Population))) {
		// An unknown chance is a half in the outline.
		attempts := exact(t.session.attempts[a.Name].count).or(exact(max(2*t.queues.outline.attempts[a.Name].count, 1)))
		if a.OnMessage != nil || a.ForEach != nil && math.IsNaN(t.session.attempts[a.Name].count) {
			session[slow] = unknown
		} else if a.Provider != nil {
			session[slow] += attempts.value * max(guessedSeconds, t.measuredLatency(a.Name))
		}
	}
	r := session.scale(1 / t.takesPerSession().value)
	if math.IsNaN(r[likely]) {
		r = timeRange{slow: unknown}
	}
	if math.IsNaN(r[slow]) {
		r[slow] = math.Inf(1)
	}
	return r
}

// measuredLatency returns an action's mean seconds in the evidence, valid or not. It is 0 without any.
func (p *population) measuredLatency(action string) float64 {
	if mean := p.measured.Action[action].Service.Mean; mean != nil {
		return *mean / 1000
	}
	return 0
}

// timeFromSessions adds the think time to the time that the observed sessions were active.
func (t *taker) timeFromSessions() timeRange {
	o := t.observed
	if o == nil || o.figures.Sessions.Completed < minSamples {
		return around(unknown, 0)
	}
	var active, weight float64
	for _, m := range t.Mix {
		if mean := o.summary.Behavior[m.Behavior.Name].Active.Mean; mean != nil {
			active, weight = active+m.Weight**mean/1000, weight+m.Weight
		}
	}
	active /= weight
	r := around(active, active*(runToRun+0.5/math.Sqrt(float64(o.figures.Sessions.Completed))))
	for s, seconds := range t.thinkTime() {
		r[s] += seconds
	}
	if t.Pace > 0 && r[likely] > t.Pace.Seconds() {
		return around(unknown, 0) // the active time of a session that is late includes its lateness
	}
	return r.scale(1 / t.takesPerSession().value)
}

// timeFromClients divides the clients' time, less their waits, by their takes.
func (t *taker) timeFromClients() timeRange {
	takes := t.observedTakes()
	if math.IsNaN(takes) {
		return around(unknown, 0)
	}
	o, waited := t.observed, t.observedWaiting()
	busy := max(o.curveSeconds-waited, 0)
	// Each client may be partway through a take at the end.
	r := around(busy, clientTimeError*o.curveSeconds+busy*(o.joins/2/takes+0.5/math.Sqrt(takes)))
	r[slow] += runToRun * busy
	if !t.isSoleTaker() {
		r[slow] += waited // it may all be that of the others
	}
	return r.scale(1 / takes)
}

// observedWaiting returns the seconds for which clients in the evidence waited for the queues that p takes from.
func (p *population) observedWaiting() (seconds float64) {
	for name, q := range p.observed.recorded.EachQueue() {
		for _, use := range p.Queues {
			if use.Takes && use.Name == name {
				seconds += q.Wait.SumSeconds()
			}
		}
	}
	return seconds
}

// atPlannedLoad widens a measured time by what the target's speed may do, under the assumptions of keepsSpeed.
func (t *taker) atPlannedLoad(r timeRange) timeRange {
	o, takes := t.observed, t.observedTakes()
	if math.IsNaN(takes) {
		return t.timeFromConfig()
	}
	if o.basis == state.FromRehearsal {
		guessed := o.guessedShare(t.in.Simulation.Actions) * o.busySeconds() / takes
		return timeRange{likely: r[likely], fast: max(r[fast]-guessed/2, 0), slow: r[slow] + guessed}
	}
	g, stretch := o.change.overall, 1.0
	if !o.change.complete {
		g = g.with(farGrowth).with(1.0 / farGrowth)
	}
	if g.high > farGrowth || o.inFlight(t.in.Past)*g.high > maxInFlight {
		stretch = max(g.high, 1)
	}
	for _, a := range o.figures.Action {
		if d := a.Service; d.Mean != nil {
			perMs := float64(a.Count) / 1000 / takes
			r[slow] += perMs * *d.Mean * (stretch - 1)
			r[fast] = max(r[fast]-perMs*(*d.Mean-max(*d.Min, min(g.low, 1)**d.Mean)), 0)
		}
	}
	return r
}

// delayOf returns how long after its session's start an action puts a value. For an action that a take holds up, it is
// the time after the take.
func (p *population) delayOf(a *program.Action) timeRange {
	mean, _ := p.session.attempts[a.Name].meanAndVariance()
	if p.taker != nil && p.queues.isHeldUp(a.Name) {
		taken, _ := p.taker.configTakes().meanAndVariance()
		mean = max(mean-taken, 0)
	}
	r := around(mean, 0)
	if p.taker != nil && p.taker.isOnlyTake(a.Name) {
		r = timeRange{}
	} else if math.IsNaN(mean) || p.session.lengthIsBound && mean > 0 {
		longest, _ := p.session.length.meanAndVariance()
		if p.observed != nil && !(longest < p.observed.length) {
			longest = p.observed.length
		}
		longest = exact(mean).or(exact(longest)).value
		r = timeRange{likely: longest / 2, slow: longest}
	}
	r[slow] += p.measuredLatency(a.Name)
	return r
}
