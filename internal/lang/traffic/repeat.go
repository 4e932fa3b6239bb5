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

// Repeat returns the curve played forever; c must have a length. If zone is not nil, StartingAt aligns the result with
// that zone's wall clock. Until then, the run starts at the beginning of the curve.
func (c *Curve) Repeat(zone *time.Location) *Curve {
	return newRepeating(&Curve{knots: c.knots}, zone, []span{{}})
}

// newRepeating returns a repeating curve. It keeps spans, and fills in their areas.
func newRepeating(cycle *Curve, zone *time.Location, spans []span) *Curve {
	last := cycle.knots[len(cycle.knots)-1]
	l := &repetition{cycle: cycle, length: last.At, area: last.area, zone: zone, spans: spans}
	for i := 1; i < len(spans); i++ {
		spans[i].area = l.integralIn(spans[i-1], spans[i].from)
	}
	return &Curve{knots: cycle.knots, endless: true, repeat: l}
}

// Repeats reports whether the curve repeats, and the zone that it follows, if any.
func (c *Curve) Repeats() (repeats bool, zone *time.Location) {
	if c.repeat == nil {
		return false, nil
	}
	return true, c.repeat.zone
}

// spanAt returns the span that holds t ≥ 0, and when it ends.
func (l *repetition) spanAt(t time.Duration) (span, time.Duration) {
	i := sort.Search(len(l.spans), func(i int) bool { return l.spans[i].from > t })
	return l.spans[i-1], l.endOf(i - 1)
}

func (l *repetition) endOf(i int) time.Duration {
	if i+1 == len(l.spans) {
		return Never
	}
	return l.spans[i+1].from
}

// position returns how many cycles have ended in s by t, and how far t is into the next.
func (l *repetition) position(s span, t time.Duration) (cycles int64, phase time.Duration) {
	phase = (t-s.from)%l.length + s.phase
	return int64((t-s.from)/l.length + phase/l.length), phase % l.length
}

func (l *repetition) at(t time.Duration) float64 {
	s, _ := l.spanAt(t)
	_, phase := l.position(s, t)
	return l.cycle.At(phase)
}

func (l *repetition) integralIn(s span, t time.Duration) float64 {
	cycles, phase := l.position(s, t)
	return s.area + max(0, float64(cycles)*l.area+(l.cycle.Integral(phase)-l.cycle.Integral(s.phase)))
}

func (l *repetition) inverseIntegral(area, tolerance float64) time.Duration {
	if l.area == 0 {
		return Never
	}
	i := max(sort.Search(len(l.spans), func(i int) bool { return l.spans[i].area >= area-tolerance })-1, 0)
	s := l.spans[i]
	area += l.cycle.Integral(s.phase) - s.area
	cycles := max(math.Ceil((area-tolerance)/l.area)-1, 0)
	if cycles >= float64((Never-s.from)/l.length) {
		return l.endOf(i)
	}
	whole := s.from + time.Duration(cycles)*l.length
	rest := l.cycle.inverseIntegral(min(area-cycles*l.area, l.area), tolerance) - s.phase
	return max(whole+min(rest, l.endOf(i)-whole), s.from)
}

func (l *repetition) nextLevel(t time.Duration) time.Duration {
	if l.cycle.NextLevel(0) >= l.length {
		return Never
	}
	// Each iteration moves to the next change of level, the end of the cycle or the end of the span.
	for level := roundClients(l.at(t)); t != Never; {
		s, end := l.spanAt(t)
		_, phase := l.position(s, t)
		t += min(min(l.cycle.NextLevel(phase), l.length)-phase, end-t)
		if roundClients(l.at(t)) != level {
			break
		}
	}
	return t
}

func (l *repetition) peak(until time.Duration) (peak float64) {
	for i, s := range l.spans {
		if s.from > until {
			break
		}
		played := min(l.endOf(i), until) - s.from
		if played >= l.length {
			return l.cycle.Peak(l.length)
		}
		to := s.phase + played
		peak = max(peak, l.cycle.At(s.phase), l.cycle.At(to))
		if to >= l.length {
			peak = max(peak, l.cycle.Peak(to-l.length))
		}
		for _, k := range l.cycle.knots[l.cycle.knotIndex(s.phase)+1 : l.cycle.knotIndex(to)+1] {
			peak = max(peak, k.Value)
		}
	}
	return peak
}

func (l *repetition) equal(other *repetition) bool {
	if l == nil || other == nil {
		return l == other
	}
	sameZone := (l.zone == nil) == (other.zone == nil) && l.zone.String() == other.zone.String()
	return sameZone && slices.Equal(l.spans, other.spans)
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
	l := c.repeat
	if l == nil || l.zone == nil {
		return c
	}
	start = start.In(l.zone)
	hour, minute, second := start.Clock()
	wall := time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(start.Nanosecond())
	if l.length%week == 0 {
		wall += time.Duration((start.Weekday()+6)%7) * day
	}
	spans := []span{{phase: wall % l.length}}
	offset := tz.Offset(start)
	for at := tz.NextChange(start); !at.IsZero() && at.Sub(start) != Never; at = tz.NextChange(at) {
		if next := tz.Offset(at); next != offset {
			from := at.Sub(start)
			_, phase := l.position(spans[len(spans)-1], from)
			phase += next - offset
			spans = append(spans, span{from: from, phase: (phase%l.length + l.length) % l.length})
			offset = next
		}
	}
	return newRepeating(l.cycle, l.zone, spans)
}
