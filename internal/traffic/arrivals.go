package traffic

import (
	"math"
	"time"
)

// mostArrivals bounds every count, so that no rate can overflow one.
const mostArrivals = 1 << 62

// Arrivals is a cursor over the arrivals of one population. Arrival k, from 0,
// is due when the integral of the rate reaches k+½, so times never drift and
// totals do not depend on how often the cursor is asked.
type Arrivals struct {
	// stretches ends with the one in force. Earlier ones stay only while they
	// have arrivals to yield, which so keep their due times across a Change.
	stretches []stretch
	next      int64
	due       time.Duration
}

// stretch is the part of a run, from one Change to the next, under one curve.
type stretch struct {
	curve     *Curve
	from, end time.Duration
	// offset is the run's integral less the curve's own, in arrivals.
	offset float64
	// limit is the number of arrivals due by end, counted from the run's start.
	limit int64
}

// slack is the float error forgiven in an integral of this size, in arrivals:
// without it 0.7/s for 45 s, which computes to just under 31½, would lose one.
func slack(area float64) float64 { return min(1e-12*max(area, 1), 1e-3) }

// endAt sets the stretch's end, and with it its limit:
//
//	limit = ⌊offset + ∫₀ᵉⁿᵈ rate dt + ½⌋
func (s *stretch) endAt(end time.Duration) {
	s.end = max(min(end, Never-1), s.from)
	area := s.curve.Integral(s.end)
	s.limit = int64(min(math.Floor(s.offset+area+0.5+slack(area)), mostArrivals))
}

// NewArrivals returns a cursor at the first arrival. None is due after end,
// which may be Never; one due exactly at end is included.
func NewArrivals(perSecond *Curve, end time.Duration) *Arrivals {
	a := &Arrivals{stretches: []stretch{{curve: perSecond}}}
	a.stretches[0].endAt(end)
	a.moveTo(0)
	return a
}

// Total returns the number of arrivals that NewArrivals(perSecond, end) yields.
func Total(perSecond *Curve, end time.Duration) int64 {
	return NewArrivals(perSecond, end).last().limit
}

// Peek returns the next arrival. Its time is Never when there are no more.
func (a *Arrivals) Peek() (number int64, due time.Duration) { return a.next, a.due }

// Advance moves past the next arrival, if there is one.
func (a *Arrivals) Advance() {
	if a.due != Never {
		a.moveTo(a.next + 1)
	}
}

// SkipTo moves past the arrivals due before t, without walking them.
func (a *Arrivals) SkipTo(t time.Duration) (skipped int64) {
	if a.due >= t {
		return 0
	}
	from := a.next
	a.moveTo(first(from, a.last().limit, func(k int64) bool { return a.dueAt(k) >= t }))
	return a.next - from
}

// Change takes a new rate and end from now on, keeping the integral so far.
// The new curve is read on the run's clock, not from its own beginning.
func (a *Arrivals) Change(now time.Duration, perSecond *Curve, end time.Duration) {
	old := a.last()
	now = max(now, old.from)
	if old.curve.Equal(perSecond) && now <= min(old.end, end) {
		old.endAt(end)
	} else {
		old.endAt(min(now, old.end))
		s := stretch{curve: perSecond, from: now}
		s.offset = old.offset + old.curve.Integral(old.end) - perSecond.Integral(now)
		s.endAt(end)
		s.limit = max(s.limit, old.limit)
		a.stretches = append(a.stretches, s)
	}
	a.moveTo(a.next)
}

func (a *Arrivals) last() *stretch { return &a.stretches[len(a.stretches)-1] }

func (a *Arrivals) moveTo(k int64) {
	for len(a.stretches) > 1 && k >= a.stretches[0].limit {
		a.stretches = a.stretches[1:]
	}
	a.next, a.due = k, a.dueAt(k)
}

// dueAt solves offset + ∫₀ᵗ rate dt = k + ½ for t.
func (a *Arrivals) dueAt(k int64) time.Duration {
	for i := range a.stretches {
		if s := &a.stretches[i]; k < s.limit {
			area := float64(k) + 0.5 - s.offset
			return min(max(s.curve.reach(area, slack(area)), s.from), s.end)
		}
	}
	return Never
}
