package traffic

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/simload/simload/internal/base/tz"
)

// loop lays a curve end to end, for good.
type loop struct {
	lap    *Curve
	length time.Duration
	area   float64 // of one lap
	// zone is nil for a curve that follows the run's clock.
	zone  *time.Location
	spans []span // never empty; the first is from 0
}

// span is a part of a run in which the clock that the curve follows is not reset.
type span struct {
	from time.Duration
	// phase is how far into a lap the curve is at from.
	phase time.Duration
	area  float64 // the integral up to from
}

// Repeat returns the curve played again and again; c must have a length. With a
// zone, which may be nil, From sets it on that zone's wall clock, and until then
// the run is taken to start where the curve does.
func (c *Curve) Repeat(zone *time.Location) *Curve {
	return looped(&Curve{knots: c.knots}, zone, []span{{}})
}

// looped fills in the areas of spans, which it keeps.
func looped(lap *Curve, zone *time.Location, spans []span) *Curve {
	last := lap.knots[len(lap.knots)-1]
	l := &loop{lap: lap, length: last.At, area: last.area, zone: zone, spans: spans}
	for i := 1; i < len(spans); i++ {
		spans[i].area = l.integralIn(spans[i-1], spans[i].from)
	}
	return &Curve{knots: lap.knots, endless: true, loop: l}
}

// Repeats reports whether the curve repeats, and the zone that it follows, if any.
func (c *Curve) Repeats() (repeats bool, zone *time.Location) {
	if c.loop == nil {
		return false, nil
	}
	return true, c.loop.zone
}

// spanAt returns the span that holds t ≥ 0, and when it ends.
func (l *loop) spanAt(t time.Duration) (span, time.Duration) {
	i := sort.Search(len(l.spans), func(i int) bool { return l.spans[i].from > t })
	return l.spans[i-1], l.endOf(i - 1)
}

func (l *loop) endOf(i int) time.Duration {
	if i+1 == len(l.spans) {
		return Never
	}
	return l.spans[i+1].from
}

// place returns how many laps have ended in s by t, and how far the next has come.
func (l *loop) place(s span, t time.Duration) (laps int64, phase time.Duration) {
	phase = (t-s.from)%l.length + s.phase
	return int64((t-s.from)/l.length + phase/l.length), phase % l.length
}

func (l *loop) at(t time.Duration) float64 {
	s, _ := l.spanAt(t)
	_, phase := l.place(s, t)
	return l.lap.At(phase)
}

func (l *loop) integralIn(s span, t time.Duration) float64 {
	laps, phase := l.place(s, t)
	return s.area + max(0, float64(laps)*l.area+(l.lap.Integral(phase)-l.lap.Integral(s.phase)))
}

func (l *loop) reach(area, slack float64) time.Duration {
	if l.area == 0 {
		return Never
	}
	i := max(sort.Search(len(l.spans), func(i int) bool { return l.spans[i].area >= area-slack })-1, 0)
	s := l.spans[i]
	area += l.lap.Integral(s.phase) - s.area
	laps := max(math.Ceil((area-slack)/l.area)-1, 0)
	if laps >= float64((Never-s.from)/l.length) {
		return l.endOf(i)
	}
	whole := s.from + time.Duration(laps)*l.length
	rest := l.lap.reach(min(area-laps*l.area, l.area), slack) - s.phase
	return max(whole+min(rest, l.endOf(i)-whole), s.from)
}

func (l *loop) nextLevel(t time.Duration) time.Duration {
	if l.lap.NextLevel(0) >= l.length {
		return Never
	}
	// Each turn goes to a change within the lap, the lap's end or the span's.
	for level := clients(l.at(t)); t != Never; {
		s, end := l.spanAt(t)
		_, phase := l.place(s, t)
		t += min(min(l.lap.NextLevel(phase), l.length)-phase, end-t)
		if clients(l.at(t)) != level {
			break
		}
	}
	return t
}

func (l *loop) peak(until time.Duration) (peak float64) {
	for i, s := range l.spans {
		if s.from > until {
			break
		}
		played := min(l.endOf(i), until) - s.from
		if played >= l.length {
			return l.lap.Peak(l.length)
		}
		to := s.phase + played
		peak = max(peak, l.lap.At(s.phase), l.lap.At(to))
		if to >= l.length {
			peak = max(peak, l.lap.Peak(to-l.length))
		}
		for _, k := range l.lap.knots[l.lap.before(s.phase)+1 : l.lap.before(to)+1] {
			peak = max(peak, k.Value)
		}
	}
	return peak
}

func (l *loop) equal(other *loop) bool {
	if l == nil || other == nil {
		return l == other
	}
	return (l.zone == nil) == (other.zone == nil) && l.zone.String() == other.zone.String() && slices.Equal(l.spans, other.spans)
}

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// FitsCalendar reports whether a curve of this length can follow a wall clock:
// it divides a day, or is whole days.
func FitsCalendar(length time.Duration) bool {
	return length > 0 && (day%length == 0 || length%day == 0)
}

// StartingAt returns the curve on the clock of a run that starts then. It is c itself
// unless c has a time zone. Such a curve begins at the local midnight before
// start, Monday's if it is whole weeks long, and follows the wall clock: an hour
// that the clock skips is not played, and one that it repeats is played twice.
func (c *Curve) StartingAt(start time.Time) *Curve {
	l := c.loop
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
	_, offset := start.Zone()
	for at := tz.NextChange(start); !at.IsZero() && at.Sub(start) != Never; at = tz.NextChange(at) {
		if _, next := at.Zone(); next != offset {
			from := at.Sub(start)
			_, phase := l.place(spans[len(spans)-1], from)
			phase += time.Duration(next-offset) * time.Second
			spans, offset = append(spans, span{from: from, phase: (phase%l.length + l.length) % l.length}), next
		}
	}
	return looped(l.lap, l.zone, spans)
}
