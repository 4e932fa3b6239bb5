// Package schedule says when a cron line fires, and turns each firing into one
// order. It reads no clock.
package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/simload/simload/internal/tz"
)

var parser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// Next returns the first firing that is later than after, in the time zone, which
// is UTC if empty. Each time on the zone's clock fires once: one that the clocks
// skip at the end of the gap, and one that they repeat the first time round.
func Next(line, timezone string, after time.Time) (time.Time, error) {
	spec, err := parse(line)
	if err != nil {
		return time.Time{}, err
	}
	zone := time.UTC
	if timezone != "" {
		if zone, err = tz.Load(timezone); err != nil {
			return time.Time{}, err
		}
	}
	// The library drops skipped times and doubles repeated ones, so it is given
	// the zone's clock as if that were UTC.
	_, offset := after.In(zone).Zone()
	for clock := after.UTC().Add(time.Duration(offset) * time.Second); ; {
		if clock = spec.Next(clock); clock.IsZero() {
			return time.Time{}, errors.New("no date matches it, so it would never fire")
		}
		if at := firstReaching(clock, zone); at.After(after) {
			return at, nil
		}
	}
}

func parse(line string) (cron.Schedule, error) {
	switch line = strings.TrimSpace(line); {
	case strings.HasPrefix(line, "TZ=") || strings.HasPrefix(line, "CRON_TZ="):
		return nil, errors.New("the time zone goes in the timezone argument")
	case strings.HasPrefix(line, "@every"):
		return nil, errors.New(`@every names no time of day; write a line such as "*/15 * * * *"`)
	}
	spec, err := parser.Parse(line)
	if err != nil {
		return nil, fmt.Errorf(`%w; write minute, hour, day, month and weekday, such as "0 10 * * TUE"`, err)
	}
	return spec, nil
}

// firstReaching returns the first instant at which a zone's clocks show a time, or a later one.
func firstReaching(clock time.Time, zone *time.Location) time.Time {
	for from := clock.Add(-24 * time.Hour).In(zone); ; {
		_, offset := from.Zone()
		_, until := from.ZoneBounds()
		switch at := clock.Add(-time.Duration(offset) * time.Second).In(zone); {
		case at.Before(from):
			return from
		case !until.After(from) || at.Before(until):
			return at
		}
		from = until
	}
}
