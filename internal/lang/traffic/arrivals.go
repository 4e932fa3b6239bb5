package traffic

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/simload/simload/internal/state"
)

// maxArrivals bounds every count of arrivals, so that no rate can overflow an int64.
const maxArrivals = 1 << 62

// segmentRetention is how long a finished segment is kept, for an agent that takes over its arrivals.
const segmentRetention = time.Minute

// Arrivals is a cursor over the arrivals of one population. Arrival k, from 0, is due when the integral of the rate
// reaches k+½, so times never drift and totals do not depend on how often the cursor is read. Poisson spacing moves the
// same number of arrivals to random positions along that integral.
type Arrivals struct {
	// segments ends with the current one. Earlier ones are kept, so that their arrivals keep their times after a Change.
	segments []segment
	next     int64
	due      time.Duration
	// spacing applies from the next Change.
	spacing spacing
}

// spacing is how arrivals are spread in time. The zero value spaces them evenly.
type spacing struct {
	poisson bool
	seed    uint64
}

// segment is the part of a run from one Change to the next, under one curve.
type segment struct {
	curve     *Curve
	from, end time.Duration
	// offset is the run's integral minus the curve's own, in arrivals.
	offset float64
	// first and limit are the numbers of arrivals due by from and by end, counted from the run's start.
	first, limit int64
	spacing      spacing
	// process places the arrivals on the curve's own integral. It is nil for even spacing.
	process *poissonProcess
}

// toleranceFor returns the float error allowed in an integral of this size, in arrivals. Without it 0.7/s for 45 s,
// which computes to just under 31½, would lose an arrival.
func toleranceFor(area float64) float64 { return min(1e-12*max(area, 1), 1e-3) }

// evenCount returns the number of evenly spaced arrivals due by t: ⌊offset + ∫₀ᵗ rate dt + ½⌋.
func (s *segment) evenCount(t time.Duration) int64 {
	area := s.curve.Integral(t)
	return int64(min(math.Floor(s.offset+area+0.5+toleranceFor(area)), maxArrivals))
}

// setEnd sets the segment's end, and its limit under even spacing.
func (s *segment) setEnd(end time.Duration) {
	s.end = max(min(end, Never-1), s.from)
	s.limit = s.evenCount(s.end)
}

// begin initialises a new segment, whose first arrival has the given number. An earlier Poisson segment may have had
// more or fewer arrivals than the rate's integral. A Poisson segment makes up that difference by its end, but at most
// doubles its own arrivals. An evenly spaced segment could do so only in a burst, so it ignores the difference.
func (s *segment) begin(number int64, end time.Duration, afterPoisson bool) {
	if afterPoisson && !s.spacing.poisson {
		s.offset += float64(number - s.evenCount(s.from))
	}
	s.setEnd(end)
	if ownArrivals := s.limit - s.evenCount(s.from); s.spacing.poisson && s.limit-number-ownArrivals > ownArrivals {
		s.limit = number + 2*ownArrivals
	}
	s.first, s.limit = number, max(s.limit, number)
	s.initProcess()
}

func (s *segment) initProcess() {
	if s.spacing.poisson {
		low := s.curve.Integral(s.from)
		s.process = newPoissonProcess(s.spacing.seed, s.first, s.limit, low, min(s.curve.Integral(s.end), low+maxArrivals))
	}
}

// Segment returns the current segment, from which another cursor can number arrivals in the same way.
func (a *Arrivals) Segment() *state.ArrivalSegment {
	s := a.current()
	return &state.ArrivalSegment{From: s.from, End: s.end, Offset: s.offset, First: s.first, Limit: s.limit}
}

// Restore continues from the Segment of a cursor that has the same curve and spacing.
func (a *Arrivals) Restore(saved *state.ArrivalSegment) {
	a.segments = []segment{{
		curve: a.current().curve, spacing: a.spacing,
		from: saved.From, end: saved.End, offset: saved.Offset, first: saved.First, limit: saved.Limit,
	}}
	a.current().initProcess()
	a.MoveTo(saved.First)
}

// CountBefore returns how many arrivals are due before t.
func (a *Arrivals) CountBefore(t time.Duration) int64 {
	return binarySearch(a.segments[0].first, a.current().limit, func(k int64) bool { return a.dueAt(k) >= t })
}

// NewArrivals returns a cursor at the first arrival. Arrivals are due up to and including end, which may be Never.
func NewArrivals(perSecond *Curve, end time.Duration) *Arrivals {
	a := &Arrivals{segments: []segment{{curve: perSecond}}}
	a.segments[0].setEnd(end)
	a.MoveTo(0)
	return a
}

// TotalArrivals returns the number of arrivals that NewArrivals(perSecond, end) yields.
func TotalArrivals(perSecond *Curve, end time.Duration) int64 {
	return NewArrivals(perSecond, end).current().limit
}

// Peek returns the next arrival. Its time is Never when there are no more.
func (a *Arrivals) Peek() (number int64, due time.Duration) { return a.next, a.due }

// SetSpacing chooses the spacing from the next Change on. The same seed and changes give the same times.
func (a *Arrivals) SetSpacing(poisson bool, seed uint64) {
	a.spacing = spacing{}
	if poisson {
		a.spacing = spacing{poisson, seed}
	}
}

// Change switches to a new rate and end from now on, keeping the integral so far. The new curve's times count from the
// start of the run, not from now.
func (a *Arrivals) Change(now time.Duration, perSecond *Curve, end time.Duration) {
	old := a.current()
	now, end = max(now, old.from), min(end, Never-1)
	for len(a.segments) > 1 && a.next >= a.segments[0].limit && a.segments[0].end < now-segmentRetention {
		a.segments = a.segments[1:]
	}
	same := old.spacing == a.spacing && old.curve.Equal(perSecond)
	switch {
	case same && old.process != nil && end == old.end:
	case same && old.process == nil && now <= min(old.end, end):
		old.setEnd(end)
	default:
		a.endSegment(now)
		s := segment{curve: perSecond, from: now, spacing: a.spacing}
		s.offset = old.offset + old.curve.Integral(old.end) - perSecond.Integral(now)
		s.begin(old.limit, end, old.process != nil)
		a.segments = append(a.segments, s)
	}
	a.MoveTo(a.next)
}

// endSegment ends the current segment at now, unless it has ended already.
func (a *Arrivals) endSegment(now time.Duration) {
	s := a.current()
	if s.process == nil {
		s.setEnd(min(now, s.end))
		return
	}
	s.limit = binarySearch(s.first, s.limit, func(k int64) bool { return a.dueAt(k) > now })
	s.end = min(now, s.end)
}

func (a *Arrivals) current() *segment { return &a.segments[len(a.segments)-1] }

// MoveTo puts the cursor at the arrival of that number, which may be an earlier one.
func (a *Arrivals) MoveTo(k int64) { a.next, a.due = k, a.dueAt(k) }

// dueAt solves offset + ∫₀ᵗ rate dt = k + ½ for t, or uses k's position in the Poisson process.
func (a *Arrivals) dueAt(k int64) time.Duration {
	i := len(a.segments) - 1
	for i > 0 && k < a.segments[i-1].limit {
		i--
	}
	s := &a.segments[i]
	switch {
	case k >= s.limit:
		return Never
	case k < s.first:
		return s.from
	}
	area := float64(k) + 0.5 - s.offset
	if s.process != nil {
		area = s.process.at(k)
	}
	return min(max(s.curve.inverseIntegral(area, toleranceFor(area)), s.from), s.end)
}

// poissonProcess is a Poisson process with a known count: that many uniform draws over a range, sorted. The middle one
// of n sorted uniforms has a beta distribution, and those on either side of it are sorted uniforms again. So any draw
// is found in O(log n) halvings, each seeded by its own number, whatever was read before. Read in order, each draw
// costs one halving.
type poissonProcess struct {
	seed uint64
	// path holds the nested intervals from the whole range down to the one that was last read.
	path   []interval
	source *rand.PCG
	random *rand.Rand
}

// interval holds the draws strictly between low and high, and the middle one of them.
type interval struct{ low, middle, high arrival }

type arrival struct {
	number int64
	at     float64
}

// newPoissonProcess spreads the arrivals numbered [first, limit) over the range from low to high.
func newPoissonProcess(seed uint64, first, limit int64, low, high float64) *poissonProcess {
	s := &poissonProcess{seed: seed, source: rand.NewPCG(0, 0)}
	s.random = rand.New(s.source)
	if first < limit {
		s.path = []interval{s.halve(arrival{first - 1, low}, arrival{limit, high})}
	}
	return s
}

// at returns the position of arrival k, which must belong to the process.
func (s *poissonProcess) at(k int64) float64 {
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

// halve draws the middle arrival. If `a` exponential intervals come before it and `b` after it:
//
//	share of the range = Γ(a) / (Γ(a) + Γ(b))
func (s *poissonProcess) halve(low, high arrival) interval {
	k := low.number + (high.number-low.number)/2
	// The multiplication gives consecutive numbers unrelated seeds.
	s.source.Seed(s.seed, uint64(k)*0x9e3779b97f4a7c15)
	before, after := s.gamma(k-low.number), s.gamma(high.number-k)
	return interval{low, arrival{k, min(low.at+(high.at-low.at)*(before/(before+after)), high.at)}, high}
}

// gamma draws the sum of n ≥ 1 exponentials, by Marsaglia and Tsang's method.
func (s *poissonProcess) gamma(n int64) float64 {
	// Above this n, all but one sample in 10⁷ would be accepted, and rounding error swamps the test.
	const alwaysAcceptAbove = 1e6
	d := float64(n) - 1.0/3
	for {
		x := s.random.NormFloat64()
		v := 1 + x/math.Sqrt(9*d)
		v = v * v * v
		if v > 0 && (n > alwaysAcceptAbove || math.Log(s.random.Float64()) < x*x/2+d*(1-v+math.Log(v))) {
			return d * v
		}
	}
}
