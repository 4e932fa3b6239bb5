// Package traffic computes how much load is due, when and where: curves and their integrals, ramps, arrival times, each
// agent's share of them, and the areas that clients come from. Times are durations since the start of a run.
package traffic

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"
)

// Never is the time of an event that does not happen.
const Never = time.Duration(math.MaxInt64)

// Point is a curve's value at one time.
type Point struct {
	At    time.Duration
	Value float64
}

// Curve is a number that changes over time, in straight lines between points. Two points at one time are a jump, and
// the later one holds at that time. A Curve is immutable, and its lookups are O(log n) in the number of points.
type Curve struct {
	knots []knot // never empty; the first is at 0
	// endless is set if the curve has no end: it repeats, or its last value holds forever.
	endless bool
	// repeat is set if the curve repeats. knots then describes one cycle.
	repeat *repetition
}

// knot is a point of a curve, with values precomputed for lookups.
type knot struct {
	Point
	area       float64 // the integral up to here, in value·seconds
	peak       float64 // the highest value up to here
	nextChange int     // the next knot with a different Level, or len(knots)
}

// NewCurve returns the curve through points, which is 0 before the first and
// after the last. Values must be finite and not negative.
func NewCurve(points []Point) *Curve {
	points = slices.Clone(points)
	slices.SortStableFunc(points, func(a, b Point) int { return cmp.Compare(a.At, b.At) })
	if len(points) == 0 {
		points = []Point{{}}
	} else if first := points[0].At; first > 0 {
		points = slices.Insert(points, 0, Point{}, Point{At: first})
	}
	return &Curve{knots: knotsOf(points)}
}

// Constant returns a curve that is v at all times and has no end.
func Constant(v float64) *Curve {
	return &Curve{knots: knotsOf([]Point{{Value: v}}), endless: true}
}

func knotsOf(points []Point) []knot {
	knots := make([]knot, 0, len(points))
	for i, p := range points {
		// Skip a point that a jump hides: the curve neither arrives at it nor leaves from it.
		if i+1 < len(points) && points[i+1].At == p.At && (i == 0 || points[i-1].At == p.At) {
			continue
		}
		k := knot{Point: p, peak: p.Value}
		if len(knots) > 0 {
			last := knots[len(knots)-1]
			k.area = last.area + trapezoid(last.Point, p)
			k.peak = max(last.peak, p.Value)
		}
		knots = append(knots, k)
	}
	nextChange := len(knots)
	for i := len(knots) - 1; i >= 0; i-- {
		knots[i].nextChange = nextChange
		if i > 0 && roundClients(knots[i-1].Value) != roundClients(knots[i].Value) {
			nextChange = i
		}
	}
	return knots
}

// trapezoid is the area under the line from a to b:
//
//	area [value·s] = (a + b)/2 [value] × Δt [s]
func trapezoid(a, b Point) float64 {
	return (a.Value + b.Value) / 2 * (b.At - a.At).Seconds()
}

// interpolate returns the value at t on the line from a to b, for a.At ≤ t < b.At.
func interpolate(a, b Point, t time.Duration) float64 {
	return a.Value + (b.Value-a.Value)*(float64(t-a.At)/float64(b.At-a.At))
}

// knotIndex returns the index of the last knot at or before t, for t ≥ 0.
func (c *Curve) knotIndex(t time.Duration) int {
	return sort.Search(len(c.knots), func(i int) bool { return c.knots[i].At > t }) - 1
}

// At returns the value at t.
func (c *Curve) At(t time.Duration) float64 {
	t = max(t, 0)
	if c.repeat != nil {
		return c.repeat.at(t)
	}
	i := c.knotIndex(t)
	switch k := c.knots[i]; {
	case i+1 < len(c.knots):
		return interpolate(k.Point, c.knots[i+1].Point, t)
	case c.endless || t == k.At:
		return k.Value
	}
	return 0
}

// Integral returns the area under the curve over [0, t], in value·seconds.
func (c *Curve) Integral(t time.Duration) float64 {
	t = max(t, 0)
	if c.repeat != nil {
		s, _ := c.repeat.spanAt(t)
		return c.repeat.integralIn(s, t)
	}
	i := c.knotIndex(t)
	k := c.knots[i]
	if i+1 == len(c.knots) && !c.endless {
		return k.area
	}
	return k.area + trapezoid(k.Point, Point{t, c.At(t)})
}

// inverseIntegral returns the first time at which the integral is area, or Never. A knot whose integral is within
// tolerance of area counts, so that float error cannot push the time across a part where the curve is 0.
func (c *Curve) inverseIntegral(area, tolerance float64) time.Duration {
	if c.repeat != nil {
		return c.repeat.inverseIntegral(area, tolerance)
	}
	i := sort.Search(len(c.knots), func(i int) bool { return c.knots[i].area >= area-tolerance })
	if i == len(c.knots) {
		last := c.knots[i-1]
		if !c.endless || last.Value == 0 {
			return Never
		}
		return addSeconds(last.At, (area-last.area)/last.Value)
	}
	b := c.knots[i]
	if i == 0 || b.area <= area {
		return b.At
	}
	// From knot a, with value v and slope s [value/s], the area A is covered after x seconds, where v·x + s·x²/2 = A. This
	// form of the root does not cancel when s is small:
	//
	//	x = 2A / (v + √(v² + 2sA))
	a := c.knots[i-1]
	rest, v := area-a.area, a.Value
	slope := (b.Value - v) / (b.At - a.At).Seconds()
	return min(b.At, addSeconds(a.At, 2*rest/(v+math.Sqrt(max(0, v*v+2*slope*rest)))))
}

// addSeconds returns t plus seconds, to the nearest nanosecond, or Never if that overflows.
func addSeconds(t time.Duration, seconds float64) time.Duration {
	if nanos := math.Round(seconds * 1e9); nanos < float64(Never-t) {
		return t + time.Duration(nanos)
	}
	return Never
}

// End returns the time of the last point, or Never and false if there is no end.
func (c *Curve) End() (time.Duration, bool) {
	if c.endless {
		return Never, false
	}
	return c.knots[len(c.knots)-1].At, true
}

// Peak returns the highest value over [0, until].
func (c *Curve) Peak(until time.Duration) float64 {
	if c.repeat != nil {
		return c.repeat.peak(max(until, 0))
	}
	return max(c.knots[c.knotIndex(max(until, 0))].peak, c.At(until))
}

// Scale returns the curve with every value multiplied by f.
func (c *Curve) Scale(f float64) *Curve {
	points := c.Points()
	for i := range points {
		points[i].Value *= f
	}
	if r := c.repeat; r != nil {
		return newRepeating(&Curve{knots: knotsOf(points)}, r.zone, slices.Clone(r.spans))
	}
	return &Curve{knots: knotsOf(points), endless: c.endless}
}

// Points returns a copy of the curve's points: one, at 0, for a constant, and one cycle's for a repeating curve.
func (c *Curve) Points() []Point {
	points := make([]Point, len(c.knots))
	for i, k := range c.knots {
		points[i] = k.Point
	}
	return points
}

// Equal reports whether the two curves have the same points, end and repeats.
func (c *Curve) Equal(other *Curve) bool {
	return c == other || c.endless == other.endless && slices.Equal(c.knots, other.knots) && c.repeat.equal(other.repeat)
}

func roundClients(v float64) int { return int(min(math.Round(v), math.MaxInt32)) }

// Level returns the number of clients wanted at t: At(t) rounded, halves up.
func (c *Curve) Level(t time.Duration) int { return roundClients(c.At(t)) }

// NextLevelChange returns the first time after t at which Level differs, or Never.
func (c *Curve) NextLevelChange(t time.Duration) time.Duration {
	t = max(t, 0)
	if c.repeat != nil {
		return c.repeat.nextLevelChange(t)
	}
	level := c.Level(t)
	for i := c.knotIndex(t) + 1; i < len(c.knots); i++ {
		if roundClients(c.knots[i].Value) == level {
			i = c.knots[i].nextChange
			if i == len(c.knots) {
				break
			}
		}
		// A line is monotonic, so once its level has changed it stays changed.
		a, b := c.knots[i-1].Point, c.knots[i].Point
		differs := func(t time.Duration) bool { return roundClients(interpolate(a, b, t)) != level }
		at := binarySearch(max(a.At, t+1), b.At, differs)
		// A jump at b may return to the same level.
		if at > t && c.Level(at) != level {
			return at
		}
	}
	if end, _ := c.End(); level != 0 && end != Never {
		return end + 1
	}
	return Never
}

// binarySearch returns the least x in [lo, hi) for which the monotonic test holds, or hi.
func binarySearch[T ~int64](lo, hi T, holds func(T) bool) T {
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
	return addSeconds(r.Start, float64(k)/r.PerSecond)
}

// stepsBy counts the steps at or before t. A search, unlike the inverse of step's formula, keeps Level and
// NextLevelChange in agreement to the nanosecond.
func (r Ramp) stepsBy(t time.Duration) int64 {
	if t >= r.End() && t >= r.Start {
		return r.steps()
	}
	// The formula gives the step to within rounding error, and a short search makes it exact.
	later := func(k int64) bool { return r.step(k) > t }
	guess := int64((t - r.Start).Seconds() * r.PerSecond)
	if guess >= 0 && guess+2 < r.steps() && !later(guess) && later(guess+2) {
		return binarySearch(guess+1, guess+2, later)
	}
	return binarySearch(0, r.steps(), later)
}

// Level returns the number of clients wanted at t.
func (r Ramp) Level(t time.Duration) int {
	if r.To < r.From {
		return r.From - int(r.stepsBy(t))
	}
	return r.From + int(r.stepsBy(t))
}

// NextLevelChange returns the first time after t at which Level differs, or Never.
func (r Ramp) NextLevelChange(t time.Duration) time.Duration {
	if k := r.stepsBy(t); k < r.steps() {
		return r.step(k)
	}
	return Never
}

// End returns the time of the last step, from which Level is To.
func (r Ramp) End() time.Duration { return r.step(max(r.steps()-1, 0)) }

// MaxBetween returns the highest value in [from, to), for drawing. A repeating curve is sampled, so its narrowest
// spikes may be missed.
func (c *Curve) MaxBetween(from, to time.Duration) float64 {
	const samples = 64
	high := max(c.At(from), c.At(max(to-1, from)))
	if c.repeat != nil {
		for i := range time.Duration(samples) {
			high = max(high, c.At(from+(to-from)/samples*i))
		}
		return high
	}
	for _, p := range c.knots {
		if p.At > from && p.At < to {
			high = max(high, p.Value)
		}
	}
	return high
}

// Delay returns the curve after a pause of d: its value at t is the original's at t − d. A curve that follows a wall
// clock is not delayed.
func (c *Curve) Delay(d time.Duration) *Curve {
	switch r := c.repeat; {
	case d == 0 || c.endless && (r == nil || r.zone != nil):
		return c
	case r != nil:
		return newRepeating(r.cycle, nil, []span{{phase: (r.length - d%r.length) % r.length}})
	}
	points := c.Points()
	for i := range points {
		points[i].At += d
	}
	return NewCurve(points)
}
