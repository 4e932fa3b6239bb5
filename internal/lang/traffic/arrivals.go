package traffic

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/simload/simload/internal/state"
)

// mostArrivals bounds every count, so that no rate can overflow one.
const mostArrivals = 1 << 62

// recall is how long the arrivals of an earlier curve keep their times, for an
// agent that takes them over.
const recall = time.Minute

// Arrivals is a cursor over the arrivals of one population. Arrival k, from 0,
// is due when the integral of the rate reaches k+½, so times never drift and
// totals do not depend on how often the cursor is asked. Poisson spacing moves
// the same number of arrivals to random places along that integral.
type Arrivals struct {
	// stretches ends with the one in force. Earlier ones stay for a while, so
	// that their arrivals keep their due times across a Change.
	stretches []stretch
	next      int64
	due       time.Duration
	// spacing is for the next Change.
	spacing spacing
}

// spacing is even when it is zero.
type spacing struct {
	poisson bool
	seed    uint64
}

// stretch is the part of a run, from one Change to the next, under one curve.
type stretch struct {
	curve     *Curve
	from, end time.Duration
	// offset is the run's integral less the curve's own, in arrivals.
	offset float64
	// first and limit are the numbers of arrivals due by from and by end, counted from the run's start.
	first, limit int64
	spacing      spacing
	// scatter places the arrivals on the curve's own integral; nil spaces them evenly.
	scatter *scatter
}

// slack is the float error forgiven in an integral of this size, in arrivals:
// without it 0.7/s for 45 s, which computes to just under 31½, would lose one.
func slack(area float64) float64 { return min(1e-12*max(area, 1), 1e-3) }

// evenBy returns the number of evenly spaced arrivals due by t:
//
//	⌊offset + ∫₀ᵗ rate dt + ½⌋
func (s *stretch) evenBy(t time.Duration) int64 {
	area := s.curve.Integral(t)
	return int64(min(math.Floor(s.offset+area+0.5+slack(area)), mostArrivals))
}

// endAt sets the stretch's end, and the limit that even spacing gives it.
func (s *stretch) endAt(end time.Duration) {
	s.end = max(min(end, Never-1), s.from)
	s.limit = s.evenBy(s.end)
}

// begin spaces a new stretch, whose first arrival has that number. Poisson
// spacing before it may have left the run ahead of its integral or behind it.
// More of the same makes that up by the end, though never by more than doubling
// what is left. Even spacing could do so only in a burst, and so lets it go.
func (s *stretch) begin(number int64, end time.Duration, afterPoisson bool) {
	if afterPoisson && !s.spacing.poisson {
		s.offset += float64(number - s.evenBy(s.from))
	}
	s.endAt(end)
	if s.spacing.poisson {
		if left := s.limit - s.evenBy(s.from); s.limit-number-left > left {
			s.limit = number + 2*left
		}
	}
	s.first, s.limit = number, max(s.limit, number)
	s.spread()
}

func (s *stretch) spread() {
	if s.spacing.poisson {
		low := s.curve.Integral(s.from)
		s.scatter = newScatter(s.spacing.seed, s.first, s.limit, low, min(s.curve.Integral(s.end), low+mostArrivals))
	}
}

// Segment returns what another cursor needs to number arrivals as this one does from the last Change on.
func (a *Arrivals) Segment() *state.ArrivalSegment {
	s := a.last()
	return &state.ArrivalSegment{From: s.from, End: s.end, Offset: s.offset, First: s.first, Limit: s.limit}
}

// Restore takes up the Stretch of a cursor that has the same curve and spacing.
func (a *Arrivals) Restore(m *state.ArrivalSegment) {
	a.stretches = []stretch{{curve: a.last().curve, from: m.From, end: m.End, offset: m.Offset, first: m.First, limit: m.Limit, spacing: a.spacing}}
	a.last().spread()
	a.MoveTo(m.First)
}

// CountBefore returns how many arrivals are due before t.
func (a *Arrivals) CountBefore(t time.Duration) int64 {
	return first(a.stretches[0].first, a.last().limit, func(k int64) bool { return a.dueAt(k) >= t })
}

// NewArrivals returns a cursor at the first arrival. None is due after end,
// which may be Never; one due exactly at end is included.
func NewArrivals(perSecond *Curve, end time.Duration) *Arrivals {
	a := &Arrivals{stretches: []stretch{{curve: perSecond}}}
	a.stretches[0].endAt(end)
	a.MoveTo(0)
	return a
}

// Total returns the number of arrivals that NewArrivals(perSecond, end) yields.
func Total(perSecond *Curve, end time.Duration) int64 {
	return NewArrivals(perSecond, end).last().limit
}

// Peek returns the next arrival. Its time is Never when there are no more.
func (a *Arrivals) Peek() (number int64, due time.Duration) { return a.next, a.due }

// SetSpacing chooses the spacing from the next Change on. Cursors with one seed and
// the same changes give the same times.
func (a *Arrivals) SetSpacing(poisson bool, seed uint64) {
	if a.spacing = (spacing{}); poisson {
		a.spacing = spacing{poisson, seed}
	}
}

// Change takes a new rate and end from now on, keeping the integral so far.
// The new curve is read on the run's clock, not from its own beginning.
func (a *Arrivals) Change(now time.Duration, perSecond *Curve, end time.Duration) {
	old := a.last()
	now, end = max(now, old.from), min(end, Never-1)
	for len(a.stretches) > 1 && a.next >= a.stretches[0].limit && a.stretches[0].end < now-recall {
		a.stretches = a.stretches[1:]
	}
	same := old.spacing == a.spacing && old.curve.Equal(perSecond)
	switch {
	case same && old.scatter != nil && end == old.end:
	case same && old.scatter == nil && now <= min(old.end, end):
		old.endAt(end)
	default:
		a.cut(now)
		s := stretch{curve: perSecond, from: now, spacing: a.spacing}
		s.offset = old.offset + old.curve.Integral(old.end) - perSecond.Integral(now)
		s.begin(old.limit, end, old.scatter != nil)
		a.stretches = append(a.stretches, s)
	}
	a.MoveTo(a.next)
}

// cut ends the last stretch by now.
func (a *Arrivals) cut(now time.Duration) {
	s := a.last()
	if s.scatter == nil {
		s.endAt(min(now, s.end))
		return
	}
	s.limit = first(s.first, s.limit, func(k int64) bool { return a.dueAt(k) > now })
	s.end = min(now, s.end)
}

func (a *Arrivals) last() *stretch { return &a.stretches[len(a.stretches)-1] }

// MoveTo puts the cursor at the arrival of that number, which may be an earlier one.
func (a *Arrivals) MoveTo(k int64) { a.next, a.due = k, a.dueAt(k) }

// dueAt solves offset + ∫₀ᵗ rate dt = k + ½ for t, or finds k's place in a scatter.
func (a *Arrivals) dueAt(k int64) time.Duration {
	i := len(a.stretches) - 1
	for i > 0 && k < a.stretches[i-1].limit {
		i--
	}
	s := &a.stretches[i]
	switch {
	case k >= s.limit:
		return Never
	case k < s.first:
		return s.from
	}
	area := float64(k) + 0.5 - s.offset
	if s.scatter != nil {
		area = s.scatter.at(k)
	}
	return min(max(s.curve.reach(area, slack(area)), s.from), s.end)
}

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
