package traffic

import (
	"time"

	"github.com/simload/simload/internal/base/tz"
)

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
