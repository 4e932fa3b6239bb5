package forecast

import (
	"math"
	"slices"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// taker is a population whose takes the queue model follows. Its unit of work is a take, which is one attempt of an
// action that takes.
type taker struct {
	*population
	in *forecaster
	// outcomes has what it does in each of the model's scenarios, the likeliest first. It is nil if that is unknown.
	outcomes []takerOutcome
	// isEstimated is set if the outcomes rest on an estimate of what is put.
	isEstimated bool
	// rates is its takes a second over time, in the likeliest scenario.
	rates series
	// rival numbers, from 1, the kinds of closed takers that compete for the same queues. It is 0 without competition.
	rival int
}

// takerOutcome is what a taker does in one scenario.
type takerOutcome struct {
	takes, peakRate float64
	// abandoned counts the waits that ended without a value, and maxWaiting the most clients that waited at once.
	abandoned, maxWaiting float64
	// room is how many takes it could have made if the queues had never been empty, and busyShare the part that it made.
	room, busyShare float64
}

// configTakes returns the takes of one session, and their times, as far as the configuration determines them.
func (t *taker) configTakes() (takes events) {
	for _, a := range t.queues.taking {
		takes = takes.plus(t.session.attempts[a.Name])
	}
	return takes
}

// sent returns how often the evidence saw an action. An action that sends nothing is not counted there.
func (p *population) sent(action string) float64 {
	if p.observed == nil {
		return unknown
	}
	if figures, counted := p.observed.figures.Action[action]; counted {
		return float64(figures.Count)
	}
	return unknown
}

// observedTakes returns the takes in the evidence. It is unknown if there were too few to go by.
func (t *taker) observedTakes() (n float64) {
	for _, a := range t.queues.taking {
		n += t.sent(a.Name)
	}
	if a := t.queues.taking[0]; t.observed != nil && a.Provider == nil && len(t.queues.taking) == 1 && t.isSoleTaker() {
		n = float64(t.observed.summary.Queue[a.TakeValues[0].Name].Taken) / valuesFrom(a, a.TakeValues[0])
	}
	if !(n >= minSamples) {
		return unknown
	}
	return n
}

// isSoleTaker reports whether no other population of its simulation takes from one of its queues.
func (t *taker) isSoleTaker() bool {
	return !slices.ContainsFunc(t.in.populations, func(other *population) bool {
		sharesWith := func(q program.QueueUse) bool { return q.Takes && t.queues.takesFrom(q.Queue) }
		return other != t.population && slices.ContainsFunc(other.Queues, sharesWith)
	})
}

// valuesFrom returns how many values one attempt takes from a queue.
func valuesFrom(a *program.Action, q *program.Queue) (n float64) {
	for _, from := range a.TakeValues {
		if from == q {
			n++
		}
	}
	return n
}

// takesPerSession returns how many takes a session asks for.
func (t *taker) takesPerSession() figure {
	fromConfig := exact(t.configTakes().count)
	o := t.observed
	if o == nil || t.Model == program.Open && float64(o.figures.Sessions.Interrupted) > maxUnfinishedShare*o.sessions {
		return fromConfig
	}
	return fromConfig.or(observedRatio(t.observedTakes(), o.sessions))
}

// observedRatio returns count / trials, unless too few were seen to know that within 25%.
func observedRatio(count, trials float64) figure {
	ratio := count / trials
	if ratio <= 1 && count >= max(enoughAttempts*(1-ratio), minSamples) || count >= enoughAttempts {
		return estimate(ratio)
	}
	return exact(unknown)
}

// perTake returns how often a take leads to an action that waiting holds up.
func (t *taker) perTake(action string) figure {
	if t.isOnlyTake(action) {
		return exact(1)
	}
	all, free := t.session.attempts[action].count, 0.0
	if t.Model == program.Open {
		free = t.queues.beforeTake.attempts[action].count
	}
	fromConfig, sent := exact((all-free)/t.configTakes().count), t.sent(action)
	if t.observed == nil || t.outsideSession(action) != 0 {
		return fromConfig
	}
	sent -= product(free, t.observed.sessions)
	expected := fromConfig.value * t.observedTakes()
	allowed := max((nearGrowth-1)*expected, 3*math.Sqrt(expected)) + t.observed.joins*t.beforeEachWait(action)
	if t.observed.basis == state.FromLastRun && t.observed.figures.Failed > 0 && math.Abs(sent-expected) > allowed {
		return exact(unknown) // as in isContradicted
	}
	return fromConfig.or(observedRatio(sent, t.observedTakes()))
}

func (t *taker) isOnlyTake(action string) bool {
	return len(t.queues.taking) == 1 && t.queues.taking[0].Name == action
}

// beforeEachWait returns how often a closed client sends an action in coming to a take at which it then waits in vain.
func (t *taker) beforeEachWait(action string) float64 {
	if t.Model == program.Open {
		return 0
	}
	before := t.queues.beforeTake
	return exact(before.attempts[action].count / before.stopped).
		or(exact(t.queues.outlineBeforeTake.attempts[action].count / t.queues.outlineBeforeTake.stopped)).value
}

// takesRepeatedly reports whether a session may wait again after it has got a value.
func (t *taker) takesRepeatedly() bool {
	var takes float64
	for _, a := range t.queues.taking {
		takes += t.queues.outline.attempts[a.Name].count
	}
	return !(takes <= t.queues.outlineBeforeTake.stopped*(1+tolerance))
}

// valuesPerTake returns how many values of a queue one take needs on average.
func (t *taker) valuesPerTake(q *program.Queue) (values figure) {
	for _, a := range t.queues.taking {
		values = values.plus(exact(valuesFrom(a, q)).times(t.perTake(a.Name)))
	}
	isAlike := func(a *program.Action) bool { return valuesFrom(a, q) == valuesFrom(t.queues.taking[0], q) }
	if !slices.ContainsFunc(t.queues.taking, func(a *program.Action) bool { return !isAlike(a) }) {
		return exact(valuesFrom(t.queues.taking[0], q))
	}
	return values
}

// freeDemand returns the part of an action that waiting does not hold up, if it holds up another part.
func (t *taker) freeDemand(action string) demand {
	free := *t.population
	free.session = emptyExecution()
	if t.Model == program.Open {
		free.session = t.queues.beforeTake
	}
	return free.demandFromConfig(action)
}

// demand is population.demand for an action that waiting holds up.
func (t *taker) demand(action string) demand {
	perTake := t.perTake(action)
	if t.outcomes == nil || !perTake.known() {
		return unknownDemand()
	}
	d := t.freeDemand(action)
	d.count = d.count.plus(t.count(action, perTake))
	rates := make([]float64, len(t.outcomes))
	for i, o := range t.outcomes {
		rates[i] = o.peakRate
	}
	d.perTake = perTake.times(t.certaintyOf(rates))
	return d
}

func (t *taker) count(action string, perTake figure) figure {
	var counts []float64
	for _, o := range t.outcomes {
		counts = append(counts, perTake.value*o.takes+product(t.beforeEachWait(action), o.abandoned))
	}
	if t.takesRepeatedly() && !t.isOnlyTake(action) {
		// A client that waits in vain has done an unknown part of its session.
		perSession := exact(t.session.attempts[action].count).or(exact(2 * perTake.value)).value
		doubt := perSession * t.outcomes[0].abandoned / 2
		counts = append(counts, counts[0]-doubt, counts[0]+doubt)
	}
	count := figure{counts[0], perTake.estimated}.times(t.certaintyOf(counts))
	attempts := t.session.attempts[action]
	if !math.IsNaN(attempts.count) && !t.isOnlyTake(action) &&
		!(t.lastShare(attempts.maxMeanExcess(t.grace.Seconds())) <= tolerance) {
		return exact(unknown) // as in demandFromConfig, the grace period cuts too many off
	}
	if t.TotalSessions == 0 {
		count = count.times(t.endCertainty)
	}
	return count
}

// certaintyOf says how well a number is known, given its value in each scenario: as an exact 1, an estimated 1 or
// unknown. If the scenarios agree, the number does not depend on the target's speed.
func (t *taker) certaintyOf(values []float64) figure {
	switch spread := spreadOf(values); {
	case spread <= tolerance:
		return figure{1, t.isEstimated}
	case spread <= maxTimeChange && t.in.source != nil:
		return estimate(1)
	}
	return exact(unknown)
}

// spreadOf returns the largest relative error of the first value, if any of the others is the true one.
func spreadOf(values []float64) (spread float64) {
	for _, v := range values {
		if v != values[0] {
			spread = max(spread, math.Abs(v-values[0])/math.Abs(v))
		}
	}
	return spread
}

// fewestWaiting returns how many clients of an open population will wait at once, at the least.
func (t *taker) fewestWaiting() (n float64) {
	for i, o := range t.outcomes {
		if i == 0 || o.maxWaiting < n {
			n = o.maxWaiting
		}
	}
	return n
}

// mayPileUp reports whether the sessions of an open population may accumulate at a take.
func (t *taker) mayPileUp() bool {
	return t.outcomes == nil || slices.ContainsFunc(t.outcomes, func(o takerOutcome) bool { return o.maxWaiting >= 1 })
}
