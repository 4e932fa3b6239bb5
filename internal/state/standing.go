package state

import "time"

// Standing is what a coordinator's successor needs of a run besides its figures.
type Standing struct {
	// Before is a place in the history that none of the run's samples precedes,
	// and Sequence that of the last one which the record has taken in.
	Before   uint64 `json:"before,omitempty"`
	Sequence uint64 `json:"sequence,omitempty"`
	// Held is how long guardrails have frozen the curves.
	Held time.Duration `json:"held_ns,omitempty"`
	// Strikes count, by guardrail, the times running that it had no answer.
	Strikes map[string]int `json:"strikes,omitempty"`
	// Lessons are by population, as of a revision and the start of a second.
	Lessons  map[string]Lesson `json:"lessons,omitempty"`
	Revision int               `json:"revision,omitempty"`
	Second   int64             `json:"second,omitempty"`
}

// Lesson is what has been learnt while steering a population to its target.
type Lesson struct {
	Generation int `json:"generation,omitempty"`
	// Clock is the time on the target's curve.
	Clock time.Duration `json:"clock_ns"`
	// Yield is in outcomes for each client-second. Proven and Ceiling are in clients.
	Yield   float64 `json:"yield"`
	Proven  float64 `json:"proven"`
	Ceiling int     `json:"ceiling,omitempty"`
}
