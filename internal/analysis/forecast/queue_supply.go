package forecast

import (
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// supply is what one action of one population puts into one queue.
type supply struct {
	from *population
	in   *forecaster
	// free is the part that no queue holds up, and perTake what each of the population's own takes adds. Both are values.
	free    demand
	perTake figure
	delay   timeRange
	// burst is how many values one session puts.
	burst float64
}

// supplies returns what a simulation puts into a queue.
func (f *forecaster) supplies(q *program.Queue) (all []supply) {
	for _, p := range f.populations {
		if p.queues == nil {
			continue
		}
		for _, a := range p.queues.putting {
			if putsInto(a, q) {
				all = append(all, f.newSupply(p, a, f.valuesPerAttempt(a, q)))
			}
		}
	}
	return all
}

func putsInto(a *program.Action, q *program.Queue) bool {
	return slices.ContainsFunc(a.AllPuts(), func(put program.Put) bool { return put.Queue == q })
}

func (f *forecaster) newSupply(p *population, a *program.Action, values figure) supply {
	s := supply{from: p, in: f, delay: p.delayOf(a)}
	s.burst = max(exact(p.session.attempts[a.Name].count).times(values).or(exact(1)).value, 1)
	if p.taker != nil && p.queues.isHeldUp(a.Name) {
		s.free, s.perTake = p.taker.freeDemand(a.Name), p.taker.perTake(a.Name).times(values)
		if p.taker.beforeEachWait(a.Name) != 0 {
			s.perTake = exact(unknown) // clients that wait in vain have put values too
		}
	} else {
		s.free, _ = f.reportedDemand(p, a.Name)
	}
	values = values.times(p.certainty)
	d := s.free
	s.free = demand{count: d.count.times(values), rate: d.rate.times(values), perJoin: d.perJoin.times(values)}
	return s
}

// alwaysPuts reports whether each success of an action is expected to put one value into a queue.
func alwaysPuts(a *program.Action, q *program.Queue) bool {
	isCertain := func(put program.Put) bool { return put.Queue == q && !put.MayBeNull }
	isIntoQueue := func(put program.Put) bool { return put.Queue == q }
	putsOnMessages := a.OnMessage != nil && slices.ContainsFunc(a.OnMessage.Put, isIntoQueue)
	return slices.ContainsFunc(a.Put, isCertain) && !putsOnMessages
}

// valuesPerAttempt returns how many values an action puts into a queue. The evidence has only the sum over all actions.
// It gives the share of those that may put nothing, and shows whether the others really put a value every time.
func (f *forecaster) valuesPerAttempt(a *program.Action, q *program.Queue) figure {
	assumed := exact(unknown)
	if alwaysPuts(a, q) {
		assumed = exact(1)
	}
	if f.evidence == nil {
		return assumed
	}
	var certain, optional successes
	for _, p := range f.populations {
		if p.queues == nil {
			continue
		}
		for _, other := range p.queues.putting {
			if alwaysPuts(other, q) {
				certain.add(p, other)
			} else if putsInto(other, q) {
				optional.add(p, other)
			}
		}
	}
	put := float64(f.evidence.summary.Queue[q.Name].Put)
	switch {
	case !assumed.known():
		return optional.share(put - certain.count)
	case optional.actions == 0 && put < certain.count*(1-tolerance):
		return certain.share(put)
	}
	return assumed
}

// successes adds up the successful attempts of some actions in the evidence.
type successes struct {
	count   float64
	actions int
	// isInvalid is set if the evidence may not hold for one of the actions.
	isInvalid bool
}

func (s *successes) add(p *population, a *program.Action) {
	s.count, s.actions = s.count+float64(p.measured.Action[a.Name].OK), s.actions+1
	o := p.observed
	s.isInvalid = s.isInvalid || o == nil || o.basis == state.FromLastRun && !o.change.even && p.putsByReply(a)
	if a.Provider == nil {
		s.count = unknown
	}
}

// share returns the values for each success. It is unknown for several actions, which may differ in it.
func (s *successes) share(values float64) figure {
	if s.actions > 1 || s.isInvalid {
		return exact(unknown)
	}
	return observedRatio(values, s.count)
}

func (s *supply) isKnown() bool {
	hasCount := s.free.count.known() || s.from.end > maxTime || s.in.Running != nil
	onlyAtStop := s.free.count.value > 0 && s.free.rate.value == 0 && s.free.perJoin.value == 0
	return hasCount && !onlyAtStop && s.free.rate.known() && s.free.perJoin.known() && s.from.endCertainty.known() &&
		s.perTake.known() && s.delay.isKnown()
}

func (s *supply) isEstimate() bool {
	return s.free.isEstimate() || s.perTake.estimated || s.perTake.value > 0 && s.from.taker.isEstimated
}

// freeValues returns the sum of the free part by each of the model's times, without the delay. With toCount it ends
// at the count, which has what the rates lack, such as whole numbers of arrivals.
func (s *supply) freeValues(times []float64, toCount bool) series {
	p, sums := s.from, make([]float64, len(times))
	start := s.in.clock(0)
	level, joins := p.at(start-1), 0.0
	for i := 1; i < len(times); i++ {
		at := min(s.in.clock(times[i]), p.end)
		joins, level = joins+max(p.at(at)-level, 0), p.at(at)
		sums[i] = s.free.rate.value*(p.areaBy(at)-p.areaBy(min(start, p.end))) + s.free.perJoin.value*joins
	}
	if scale := s.free.count.value / sums[len(sums)-1]; toCount && start == 0 && !math.IsNaN(scale) && p.end <= maxTime {
		for i := range sums {
			sums[i] = product(sums[i], scale)
		}
	}
	return series{times, sums}
}

// clock converts seconds from now to a time on the run's clock.
func (f *forecaster) clock(seconds float64) time.Duration {
	at := time.Duration(math.Round(seconds * float64(time.Second)))
	if f.Running != nil {
		at += f.Running.Elapsed
	}
	return at
}

// series is a number at each of some rising times, in seconds from now.
type series struct{ times, values []float64 }

// at interpolates between the times. Outside them it returns the nearest value.
func (s series) at(t float64) float64 {
	i, found := slices.BinarySearch(s.times, t)
	switch {
	case i == len(s.times):
		return s.values[i-1]
	case found || i == 0:
		return s.values[i]
	}
	part := (t - s.times[i-1]) / (s.times[i] - s.times[i-1])
	return s.values[i-1] + part*(s.values[i]-s.values[i-1])
}

// during returns the value of the step that ends at t or next after it.
func (s series) during(t float64) float64 {
	i, _ := slices.BinarySearch(s.times, t)
	if i == len(s.times) {
		return 0
	}
	return s.values[i]
}
