package steering

import (
	"cmp"
	"math"
)

// observation is one second of a population that has a target.
type observation struct {
	outcomes float64
	// active is the clients at the end of the second. denied is the client-seconds that a pool or limit withheld.
	active int
	denied float64
}

// measurement adds up consecutive observations until they show the outcome's rate.
type measurement struct {
	seconds                  int
	outcomes, wanted, denied float64
	// lead is how much more than wanted the clients were chosen for, since the curve is read ahead.
	lead float64
	// minClientSeconds and maxClientSeconds bound the client time that produced the outcomes. An outcome may come from
	// the clients of any moment in the settle time before it.
	minClientSeconds, maxClientSeconds float64
	// lastOutcomes is from the latest second. squaredDiffs sums the squared changes from one second to the next.
	lastOutcomes, squaredDiffs float64
	// spread is the variance per unit of outcome so far. It keeps seconds that agree by chance from looking precise.
	spread float64
}

func (m *measurement) add(o observation, wanted, lead float64, minClients, maxClients int) {
	if m.seconds > 0 {
		m.squaredDiffs += (o.outcomes - m.lastOutcomes) * (o.outcomes - m.lastOutcomes)
	}
	m.seconds++
	m.lastOutcomes = o.outcomes
	m.outcomes += o.outcomes
	m.wanted += wanted
	m.denied += o.denied
	m.lead += lead
	m.minClientSeconds += float64(minClients)
	m.maxClientSeconds += float64(maxClients)
}

// noise returns the standard error of outcomes. It is measured, since an outcome may be a sum of money as well as a
// count. It uses successive differences, which a trend hardly affects.
func (m *measurement) noise() float64 {
	return math.Sqrt(max(m.variance(), m.spread*m.outcomes))
}

func (m *measurement) variance() float64 {
	return m.squaredDiffs / 2 * float64(m.seconds) / float64(max(m.seconds-1, 1))
}

// next returns an empty measurement that carries over how noisy this one was.
func (m *measurement) next() measurement {
	if m.outcomes <= 0 {
		return measurement{spread: m.spread}
	}
	spread := m.variance() / m.outcomes
	return measurement{spread: (spread + cmp.Or(m.spread, spread)) / 2}
}

// perSecond divides one of the sums by the measurement's length.
func (m *measurement) perSecond(sum float64) float64 { return sum / float64(m.seconds) }

func (m *measurement) rate() float64       { return m.perSecond(m.outcomes) }
func (m *measurement) minClients() float64 { return m.perSecond(m.minClientSeconds) }
func (m *measurement) maxClients() float64 { return m.perSecond(m.maxClientSeconds) }

// maxOutcomes returns an upper bound for what the same clients produce on average in the same time.
func (m *measurement) maxOutcomes() float64 { return m.outcomes + chanceErrors*m.noise() }

// excess returns how far counted is above what was wanted; it is negative if below. The outcome may lag by up to a
// settle time, so anything between wanted and wanted+lead is on target.
func excess(counted, wanted, lead float64) float64 {
	low, high := min(wanted, wanted+lead), max(wanted, wanted+lead)
	return counted - min(max(counted, low), high)
}

// nearestYield returns the yield closest to the given one that explains the outcomes,
// give or take a number of standard errors.
func (m *measurement) nearestYield(yield, stdErrors float64) float64 {
	slack := stdErrors * m.noise()
	if m.minClientSeconds > 0 {
		yield = min(yield, (m.outcomes+slack)/m.minClientSeconds)
	}
	return max(yield, (m.outcomes-slack)/m.maxClientSeconds)
}
