package steering

import (
	"cmp"
	"math"
)

// observation is one second of a steered population.
type observation struct {
	outcomes float64
	// active is its clients at the end, and denied the client-seconds that it did not get.
	active int
	denied float64
}

// measurement adds up consecutive beats until they tell the outcome's rate.
type measurement struct {
	seconds                  int
	outcomes, wanted, denied float64
	// lead is how much more than wanted the clients were chosen for, since a curve is read ahead.
	lead float64
	// An outcome may come from the clients of any moment in the settle before
	// it. fewest and most sum the bounds of that, in client-seconds.
	minClients, maxClients float64
	// squaredDiffs sums the squared changes from one beat's outcomes to the next's.
	lastOutcomes, squaredDiffs float64
	// spread is the variance for each unit of outcome in earlier surveys. It keeps
	// a few beats that happen to agree from passing for precision.
	spread float64
}

func (m *measurement) add(o observation, wanted, lead float64, minClients, maxClients int) {
	if m.seconds > 0 {
		m.squaredDiffs += (o.outcomes - m.lastOutcomes) * (o.outcomes - m.lastOutcomes)
	}
	m.seconds, m.lastOutcomes = m.seconds+1, o.outcomes
	m.outcomes, m.wanted, m.denied = m.outcomes+o.outcomes, m.wanted+wanted, m.denied+o.denied
	m.lead += lead
	m.minClients, m.maxClients = m.minClients+float64(minClients), m.maxClients+float64(maxClients)
}

// noise is the standard error of outcomes. It is measured, since an outcome may
// be a sum of money as well as a count, and by successive differences, which a
// trend hardly moves.
func (m *measurement) noise() float64 {
	return math.Sqrt(max(m.variance(), m.spread*m.outcomes))
}

func (m *measurement) variance() float64 {
	return m.squaredDiffs / 2 * float64(m.seconds) / float64(max(m.seconds-1, 1))
}

// next returns an empty survey that knows how noisy this one was.
func (m *measurement) next() measurement {
	if m.outcomes <= 0 {
		return measurement{spread: m.spread}
	}
	spread := m.variance() / m.outcomes
	return measurement{spread: (spread + cmp.Or(m.spread, spread)) / 2}
}

// perSecond turns one of the sums into its value for a second.
func (m *measurement) perSecond(sum float64) float64 { return sum / float64(m.seconds) }

// maxOutcomes is the most that the survey's clients may bring on average in as long a time.
func (m *measurement) maxOutcomes() float64 { return m.outcomes + chanceErrors*m.noise() }

// excess is how far an amount is above what was wanted, or below it if negative. The
// outcome may lag by anything up to a settle, so any part of the lead is on target too.
func excess(counted, wanted, lead float64) float64 {
	low, high := min(wanted, wanted+lead), max(wanted, wanted+lead)
	return counted - min(max(counted, low), high)
}

// nearestYield returns the yield closest to the given one that explains the outcomes,
// give or take a number of standard errors.
func (m *measurement) nearestYield(yield, stdErrors float64) float64 {
	slack := stdErrors * m.noise()
	if m.minClients > 0 {
		yield = min(yield, (m.outcomes+slack)/m.minClients)
	}
	return max(yield, (m.outcomes-slack)/m.maxClients)
}
