package traffic

import (
	"math"
	"time"
)

// clients rounds v to a whole number of clients, halves up.
func clients(v float64) int {
	return int(min(math.Round(v), math.MaxInt32))
}

// Level returns the number of clients wanted at t: At(t) rounded, halves up.
func (c *Curve) Level(t time.Duration) int { return clients(c.At(t)) }

// NextLevel returns the first time after t at which Level differs, or Never.
func (c *Curve) NextLevel(t time.Duration) time.Duration {
	if t = max(t, 0); c.loop != nil {
		return c.loop.nextLevel(t)
	}
	level := c.Level(t)
	for i := c.before(t) + 1; i < len(c.knots); i++ {
		if clients(c.knots[i].Value) == level {
			if i = c.knots[i].turn; i == len(c.knots) {
				break
			}
		}
		// A line is monotonic, so once its level has changed it stays changed.
		a, b := c.knots[i-1].Point, c.knots[i].Point
		at := first(max(a.At, t+1), b.At, func(t time.Duration) bool { return clients(between(a, b, t)) != level })
		// At b itself a jump may lead straight back.
		if at > t && c.Level(at) != level {
			return at
		}
	}
	if end, _ := c.End(); level != 0 && end != Never {
		return end + 1
	}
	return Never
}

// first returns the least x in [lo, hi) for which the monotonic test holds, or hi.
func first[T ~int64](lo, hi T, holds func(T) bool) T {
	for lo < hi {
		if mid := lo + (hi-lo)/2; holds(mid) {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return hi
}

// Ramp moves a number of clients from one level to another, one at a time.
// The first step is at Start, and each next one 1/PerSecond later.
type Ramp struct {
	From, To int
	Start    time.Duration
	// PerSecond is in clients a second; 0 takes every step at Start.
	PerSecond float64
}

func (r Ramp) steps() int64 { return int64(max(r.To-r.From, r.From-r.To)) }

// step returns the time of step k, from 0:
//
//	t [s] = Start + k / PerSecond [1/s]
func (r Ramp) step(k int64) time.Duration {
	if r.PerSecond <= 0 {
		return r.Start
	}
	return after(r.Start, float64(k)/r.PerSecond)
}

// taken counts the steps at or before t. Searching step, rather than inverting
// its formula, keeps Level and NextLevel in agreement to the nanosecond.
func (r Ramp) taken(t time.Duration) int64 {
	if t >= r.End() && t >= r.Start {
		return r.steps()
	}
	// Arithmetic finds the step but for rounding, which the search settles.
	later := func(k int64) bool { return r.step(k) > t }
	if guess := int64((t - r.Start).Seconds() * r.PerSecond); guess >= 0 && guess+2 < r.steps() && !later(guess) && later(guess+2) {
		return first(guess+1, guess+2, later)
	}
	return first(0, r.steps(), later)
}

// Level returns the number of clients wanted at t.
func (r Ramp) Level(t time.Duration) int {
	if r.To < r.From {
		return r.From - int(r.taken(t))
	}
	return r.From + int(r.taken(t))
}

// NextLevel returns the first time after t at which Level differs, or Never.
func (r Ramp) NextLevel(t time.Duration) time.Duration {
	if k := r.taken(t); k < r.steps() {
		return r.step(k)
	}
	return Never
}

// End returns the time of the last step, from which Level is To.
func (r Ramp) End() time.Duration { return r.step(max(r.steps()-1, 0)) }
