// Package tz looks up time zones, with the same result on every machine, and their offsets from UTC.
package tz

import (
	"fmt"
	"time"
	_ "time/tzdata" // so that an agent needs no zone files
)

// Load returns the time zone of an IANA name, such as "America/Chicago".
func Load(name string) (*time.Location, error) {
	// "Local" would differ from agent to agent.
	if zone, err := time.LoadLocation(name); err == nil && name != "" && name != "Local" {
		return zone, nil
	}
	return nil, fmt.Errorf("there is no time zone named %q", name)
}

// Offset returns how far t's zone is ahead of UTC at t.
func Offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// NextChange returns a time after t until which t's offset from UTC stays the same, or the zero time for "forever".
func NextChange(t time.Time) time.Time {
	_, end := t.ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		// Where a zone follows a rule and not a list of changes, ZoneBounds ends a leap year a day early.
		return end.Add(24 * time.Hour)
	}
	return end
}
