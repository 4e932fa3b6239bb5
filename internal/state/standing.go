package state

import "time"

// Checkpoint is what a coordinator's successor needs of a run besides its figures.
type Checkpoint struct {
	// StartSequence is a place in the history that none of the run's samples precedes,
	// and Sequence that of the last one which the record has taken in.
	StartSequence uint64 `json:"before,omitempty"`
	Sequence      uint64 `json:"sequence,omitempty"`
	// Held is how long guardrails have frozen the curves.
	Held time.Duration `json:"held_ns,omitempty"`
	// Misses count, by guardrail, the times running that it had no answer.
	Misses map[string]int `json:"strikes,omitempty"`
	// Controllers are by population, as of a revision and the start of a second.
	Controllers map[string]ControllerState `json:"lessons,omitempty"`
	Revision    int                        `json:"revision,omitempty"`
	Second      int64                      `json:"second,omitempty"`
}

// ControllerState is what has been learnt while steering a population to its target.
type ControllerState struct {
	Generation int `json:"generation,omitempty"`
	// Clock is the time on the target's curve.
	Clock time.Duration `json:"clock_ns"`
	// Yield is in outcomes for each client-second. Proven and Ceiling are in clients.
	Yield   float64 `json:"yield"`
	Proven  float64 `json:"proven"`
	Ceiling int     `json:"ceiling,omitempty"`
}
