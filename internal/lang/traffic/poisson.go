package traffic

import (
	"math"
	"math/rand/v2"
)

// scatter is a Poisson process given its count: that many uniform draws over a
// range, in order. The middle one of n sorted uniforms has a beta distribution,
// and those on either side of it are sorted uniforms again. So any one is found
// in O(log n) halvings, each seeded by its own number, and does not depend on
// which were asked for before. Taken in order, each costs one halving.
type scatter struct {
	seed uint64
	// path leads from the whole range to the part that was last asked about.
	path   []part
	source *rand.PCG
	random *rand.Rand
}

// part holds the draws strictly between two known ones, and its middle one.
type part struct{ low, middle, high mark }

type mark struct {
	number int64
	at     float64
}

// newScatter spreads the numbers in [first, limit) over the range from low to high.
func newScatter(seed uint64, first, limit int64, low, high float64) *scatter {
	s := &scatter{seed: seed, source: rand.NewPCG(0, 0)}
	s.random = rand.New(s.source)
	if first < limit {
		s.path = []part{s.halve(mark{first - 1, low}, mark{limit, high})}
	}
	return s
}

// at returns the place of k, which must be one of the scatter's numbers.
func (s *scatter) at(k int64) float64 {
	for {
		switch p := &s.path[len(s.path)-1]; {
		case k <= p.low.number || k >= p.high.number:
			s.path = s.path[:len(s.path)-1]
		case k < p.middle.number:
			s.path = append(s.path, s.halve(p.low, p.middle))
		case k > p.middle.number:
			s.path = append(s.path, s.halve(p.middle, p.high))
		default:
			return p.middle.at
		}
	}
}

// halve draws the middle mark. With a gaps before it and b after, each exponential:
//
//	share of the range = Γ(a) / (Γ(a) + Γ(b))
func (s *scatter) halve(low, high mark) part {
	k := low.number + (high.number-low.number)/2
	// Neighbouring numbers are spread over the generator's states.
	s.source.Seed(s.seed, uint64(k)*0x9e3779b97f4a7c15)
	before, after := s.gamma(k-low.number), s.gamma(high.number-k)
	return part{low, mark{k, min(low.at+(high.at-low.at)*(before/(before+after)), high.at)}, high}
}

// gamma draws the sum of n ≥ 1 exponentials, by Marsaglia and Tsang's method.
func (s *scatter) gamma(n int64) float64 {
	// From here on all but one in 10⁷ would be accepted, and the test is lost in rounding.
	const sure = 1e6
	d := float64(n) - 1.0/3
	for {
		x := s.random.NormFloat64()
		v := 1 + x/math.Sqrt(9*d)
		if v = v * v * v; v > 0 && (n > sure || math.Log(s.random.Float64()) < x*x/2+d*(1-v+math.Log(v))) {
			return d * v
		}
	}
}
