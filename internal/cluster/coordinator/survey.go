package coordinator

import (
	"cmp"
	"math"
)

// beat is one second of a steered population.
type beat struct {
	outcomes float64
	// active is its clients at the end, and denied the client-seconds that it did not get.
	active int
	denied float64
}

// survey adds up consecutive beats until they tell the outcome's rate.
type survey struct {
	seconds                  int
	outcomes, wanted, denied float64
	// lead is how much more than wanted the clients were chosen for, since a curve is read ahead.
	lead float64
	// An outcome may come from the clients of any moment in the settle before
	// it. fewest and most sum the bounds of that, in client-seconds.
	fewest, most float64
	// jitter sums the squared changes from one beat's outcomes to the next's.
	last, jitter float64
	// spread is the variance for each unit of outcome in earlier surveys. It keeps
	// a few beats that happen to agree from passing for precision.
	spread float64
}

func (r *survey) add(b beat, wanted, lead float64, fewest, most int) {
	if r.seconds > 0 {
		r.jitter += (b.outcomes - r.last) * (b.outcomes - r.last)
	}
	r.seconds, r.last = r.seconds+1, b.outcomes
	r.outcomes, r.wanted, r.denied = r.outcomes+b.outcomes, r.wanted+wanted, r.denied+b.denied
	r.lead += lead
	r.fewest, r.most = r.fewest+float64(fewest), r.most+float64(most)
}

// noise is the standard error of outcomes. It is measured, since an outcome may
// be a sum of money as well as a count, and by successive differences, which a
// trend hardly moves.
func (r *survey) noise() float64 {
	return math.Sqrt(max(r.variance(), r.spread*r.outcomes))
}

func (r *survey) variance() float64 {
	return r.jitter / 2 * float64(r.seconds) / float64(max(r.seconds-1, 1))
}

// next returns an empty survey that knows how noisy this one was.
func (r *survey) next() survey {
	if r.outcomes <= 0 {
		return survey{spread: r.spread}
	}
	spread := r.variance() / r.outcomes
	return survey{spread: (spread + cmp.Or(r.spread, spread)) / 2}
}

// mean turns one of the sums into its value for a second.
func (r *survey) mean(sum float64) float64 { return sum / float64(r.seconds) }

// mostOutcomes is the most that the survey's clients may bring on average in as long a time.
func (r *survey) mostOutcomes() float64 { return r.outcomes + chanceErrors*r.noise() }

// excess is how far an amount is above what was wanted, or below it if negative. The
// outcome may lag by anything up to a settle, so any part of the lead is on target too.
func excess(counted, wanted, lead float64) float64 {
	low, high := min(wanted, wanted+lead), max(wanted, wanted+lead)
	return counted - min(max(counted, low), high)
}

// nearest returns the yield closest to the given one that explains the outcomes,
// give or take a number of standard errors.
func (r *survey) nearest(yield, errors float64) float64 {
	slack := errors * r.noise()
	if r.fewest > 0 {
		yield = min(yield, (r.outcomes+slack)/r.fewest)
	}
	return max(yield, (r.outcomes-slack)/r.most)
}
