// Package cron says when a cron line fires, and turns each firing into one
// order. It reads no clock.
package cron

import (
	"errors"
	"time"

	"github.com/simload/simload/internal/base/tz"
)

// maxShift is the largest change of the clocks that cron takes for daylight saving.
const maxShift = 3 * time.Hour

// Next returns the first firing that is later than after, in the time zone, which is UTC if empty.
//
// Daylight saving is treated as cron(8) does. A line whose minute or hour starts with * fires whenever
// the zone's clock shows a time that it matches. Any other fires at the end of the gap for the times
// that the clocks skip, and only the first time round for those that they repeat.
func Next(text, timezone string, after time.Time) (time.Time, error) {
	l, err := parse(text)
	if err != nil {
		return time.Time{}, err
	}
	zone := time.UTC
	if timezone != "" {
		if zone, err = tz.Load(timezone); err != nil {
			return time.Time{}, err
		}
	}
	from := after.Truncate(time.Second).Add(time.Second).In(zone)
	for limit := from.AddDate(longestWaitYears, 0, 0); from.Before(limit); {
		earliest := from.UTC().Add(offset(from))
		if l.fixedTime {
			earliest = firstUnseen(from)
		}
		clock, found := l.firstMatch(earliest)
		if !found {
			break
		}
		at, change := clock.Add(-offset(from)).In(zone), nextChange(from)
		if at.Before(from) {
			return from, nil // the clocks have just skipped it
		}
		if change.IsZero() || at.Before(change) {
			return at, nil
		}
		from = change
	}
	return time.Time{}, errors.New("no date matches it, so it would never fire")
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// firstUnseen returns the earliest time that the zone's clock has not reached before t, as if that were UTC.
// That is what it shows at t, except at the end of a gap and while it repeats an hour.
func firstUnseen(t time.Time) time.Time {
	clock := t.UTC().Add(offset(t))
	change, _ := t.ZoneBounds()
	if change.IsZero() {
		return clock
	}
	earlier := offset(change.Add(-time.Second))
	reached := change.UTC().Add(earlier)
	if (offset(t)-earlier).Abs() <= maxShift && (t.Equal(change) || reached.After(clock)) {
		return reached
	}
	return clock
}

// nextChange returns an instant after t until which its offset holds, or zero if it always will.
func nextChange(t time.Time) time.Time {
	_, end := t.ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		// On the last day of a leap year, the time package gives that day's start.
		return end.Add(24 * time.Hour)
	}
	return end
}

// Layout is how a firing is written for people.
const Layout = "Mon 2006-01-02 15:04:05 MST"

// Upcoming returns the next three firings, or as many as there are.
func Upcoming(line, timezone string, after time.Time) (firings []time.Time) {
	for range 3 {
		next, err := Next(line, timezone, after)
		if err != nil {
			break
		}
		firings, after = append(firings, next), next
	}
	return firings
}
