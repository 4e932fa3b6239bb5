// Package tz finds time zones by name, the same on every machine.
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
