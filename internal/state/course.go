package state

import "time"

// CurvePosition is where a run is on its curves. Its times are on their clock, which a hold stops.
type CurvePosition struct {
	// Outline is the wanted load over Length, in equal parts, from 0 to 255 at its peak. It
	// covers the whole run, or the present lap of one that repeats for ever. An endless, level run has none.
	Outline []byte        `json:"outline,omitempty"`
	Length  time.Duration `json:"length_ns,omitempty"`
	At      time.Duration `json:"at_ns,omitempty"`
	// Left is the time until the drain, and nil if no end is known. AtMost tells that it may come sooner.
	Left   *time.Duration `json:"left_ns,omitempty"`
	AtMost bool           `json:"at_most,omitempty"`
	// Arrivals has each open population's last whole second.
	Arrivals map[string]Arrivals `json:"arrivals,omitempty"`
}

// Arrivals are the sessions that a curve asked for in one second, and those that started.
type Arrivals struct {
	Wanted  float64 `json:"wanted"`
	Started int64   `json:"started"`
}
