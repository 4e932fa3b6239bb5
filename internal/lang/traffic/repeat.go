package traffic

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/simload/simload/internal/base/tz"
)

// repetition plays a curve again and again, forever.
type repetition struct {
	cycle  *Curve
	length time.Duration
	area   float64 // of one cycle
	// zone is nil for a curve that follows the run's clock.
	zone  *time.Location
	spans []span // never empty; the first is from 0
}

// span is a part of a run between two changes of the time zone's offset.
type span struct {
	from time.Duration
	// phase is how far into a cycle the curve is at from.
	phase time.Duration
	area  float64 // the integral up to from
}

// Repeat returns the curve played forever; c must end after time 0. If zone is not nil, StartingAt aligns the result
// with that zone's wall clock. Until then, the run starts at the beginning of the curve.
func (c *Curve) Repeat(zone *time.Location) *Curve {
	return newRepeating(&Curve{knots: c.knots}, zone, []span{{}})
}

// newRepeating returns a repeating curve. It keeps spans, and fills in their areas.
func newRepeating(cycle *Curve, zone *time.Location, spans []span) *Curve {
	last := cycle.knots[len(cycle.knots)-1]
	r := &repetition{cycle: cycle, length: last.At, area: last.area, zone: zone, spans: spans}
	for i := 1; i < len(spans); i++ {
		spans[i].area = r.integralIn(spans[i-1], spans[i].from)
	}
	return &Curve{knots: cycle.knots, endless: true, repeat: r}
}

// Repeats reports whether the curve repeats, and the zone that it follows, if any.
func (c *Curve) Repeats() (repeats bool, zone *time.Location) {
	if c.repeat == nil {
		return false, nil
	}
	return true, c.repeat.zone
}

// spanAt returns the span that holds t ≥ 0, and when it ends.
func (r *repetition) spanAt(t time.Duration) (span, time.Duration) {
	i := sort.Search(len(r.spans), func(i int) bool { return r.spans[i].from > t })
	return r.spans[i-1], r.endOf(i - 1)
}

func (r *repetition) endOf(i int) time.Duration {
	if i+1 == len(r.spans) {
		return Never
	}
	return r.spans[i+1].from
}

// position returns how many cycles have ended in s by t, and how far t is into the next.
func (r *repetition) position(s span, t time.Duration) (cycles int64, phase time.Duration) {
	phase = (t-s.from)%r.length + s.phase
	return int64((t-s.from)/r.length + phase/r.length), phase % r.length
}

func (r *repetition) at(t time.Duration) float64 {
	s, _ := r.spanAt(t)
	_, phase := r.position(s, t)
	return r.cycle.At(phase)
}

func (r *repetition) integralIn(s span, t time.Duration) float64 {
	cycles, phase := r.position(s, t)
	return s.area + max(0, float64(cycles)*r.area+(r.cycle.Integral(phase)-r.cycle.Integral(s.phase)))
}

func (r *repetition) inverseIntegral(area, tolerance float64) time.Duration {
	if r.area == 0 {
		return Never
	}
	i := max(sort.Search(len(r.spans), func(i int) bool { return r.spans[i].area >= area-tolerance })-1, 0)
	s := r.spans[i]
	area += r.cycle.Integral(s.phase) - s.area
	cycles := max(math.Ceil((area-tolerance)/r.area)-1, 0)
	if cycles >= float64((Never-s.from)/r.length) {
		return r.endOf(i)
	}
	cycleStart := s.from + time.Duration(cycles)*r.length
	rest := r.cycle.inverseIntegral(min(area-cycles*r.area, r.area), tolerance) - s.phase
	return max(cycleStart+min(rest, r.endOf(i)-cycleStart), s.from)
}

func (r *repetition) nextLevelChange(t time.Duration) time.Duration {
	if r.cycle.NextLevelChange(0) >= r.length {
		return Never
	}
	// Each iteration moves to the next change of level, the end of the cycle or the end of the span.
	for level := roundClients(r.at(t)); t != Never; {
		s, end := r.spanAt(t)
		_, phase := r.position(s, t)
		t += min(min(r.cycle.NextLevelChange(phase), r.length)-phase, end-t)
		if roundClients(r.at(t)) != level {
			break
		}
	}
	return t
}

func (r *repetition) peak(until time.Duration) (peak float64) {
	for i, s := range r.spans {
		if s.from > until {
			break
		}
		length := min(r.endOf(i), until) - s.from
		if length >= r.length {
			return r.cycle.Peak(r.length)
		}
		to := s.phase + length
		peak = max(peak, r.cycle.At(s.phase), r.cycle.At(to))
		if to >= r.length {
			peak = max(peak, r.cycle.Peak(to-r.length))
		}
		for _, k := range r.cycle.knots[r.cycle.knotIndex(s.phase)+1 : r.cycle.knotIndex(to)+1] {
			peak = max(peak, k.Value)
		}
	}
	return peak
}

func (r *repetition) equal(other *repetition) bool {
	if r == nil || other == nil {
		return r == other
	}
	sameZone := (r.zone == nil) == (other.zone == nil) && r.zone.String() == other.zone.String()
	return sameZone && slices.Equal(r.spans, other.spans)
}

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// FitsCalendar reports whether a curve of this length can follow a wall clock: it divides a day, or is whole days.
func FitsCalendar(length time.Duration) bool {
	return length > 0 && (day%length == 0 || length%day == 0)
}

// StartingAt returns the curve for a run that begins at start. That is c itself, unless c has a time zone. Such a curve
// begins at the local midnight before start (Monday's, if it is whole weeks long) and follows the wall clock: an hour
// that daylight saving skips is not played, and one that it repeats is played twice.
func (c *Curve) StartingAt(start time.Time) *Curve {
	r := c.repeat
	if r == nil || r.zone == nil {
		return c
	}
	start = start.In(r.zone)
	hour, minute, second := start.Clock()
	wall := time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(start.Nanosecond())
	if r.length%week == 0 {
		wall += time.Duration((start.Weekday()+6)%7) * day
	}
	spans := []span{{phase: wall % r.length}}
	offset := tz.Offset(start)
	for at := tz.NextChange(start); !at.IsZero() && at.Sub(start) != Never; at = tz.NextChange(at) {
		if next := tz.Offset(at); next != offset {
			from := at.Sub(start)
			_, phase := r.position(spans[len(spans)-1], from)
			phase += next - offset
			spans = append(spans, span{from: from, phase: (phase%r.length + r.length) % r.length})
			offset = next
		}
	}
	return newRepeating(r.cycle, r.zone, spans)
}
