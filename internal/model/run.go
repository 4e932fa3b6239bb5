package model

import (
	"time"
)

// Phase is where a run is in its life.
type Phase string

// The phases of a run. The last three are final.
const (
	Starting Phase = "starting"
	Running  Phase = "running"
	Draining Phase = "draining"
	Finished Phase = "finished"
	Halted   Phase = "halted"
	Lost     Phase = "lost"
)

// Ended reports whether the phase is final.
func (p Phase) Ended() bool { return p == Finished || p == Halted || p == Lost }

// Result is the verdict on a whole run.
type Result string

// The results of a run.
const (
	ResultRunning Result = "running"
	ResultPassed  Result = "passed"
	ResultFailed  Result = "failed"
	ResultStopped Result = "stopped"
)

// Verdict is the outcome of one threshold.
type Verdict string

// The verdicts on a threshold. NoData fails the run, as Failed does.
const (
	Passed Verdict = "passed"
	Failed Verdict = "failed"
	NoData Verdict = "no_data"
)

// Judgement is a threshold's verdict with the grounds for it.
type Judgement struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Condition is the threshold's source text.
	Condition string `json:"condition"`
	// Figures are those that the condition read, or why it could not be judged.
	Figures []Figure `json:"figures,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// Figure is one value under metrics, as JSON text.
type Figure struct {
	Path  string `json:"path"`
	Value string `json:"value"`
}

// Gap is a stretch of a run in which load was not sent or not counted.
type Gap struct {
	At     time.Duration `json:"at_ns"`
	For    time.Duration `json:"for_ns"`
	Reason string        `json:"reason"`
}

// Change is one line of the plan that led to a revision.
type Change struct {
	Address string `json:"address"`
	Action  string `json:"action"`
}

// Revision is an apply that changed a run while it was going.
type Revision struct {
	At      time.Duration `json:"at_ns"`
	Changes []Change      `json:"changes"`
}

// Level is the size of a population at one moment, in clients.
type Level struct {
	Desired int `json:"desired"`
	Active  int `json:"active"`
}

// Declared lists what a run's configuration names, so that a figure that never
// got a sample is reported as empty rather than left out.
type Declared struct {
	// Actions are listed by population, and Timings by action.
	Actions  map[string][]string `json:"actions"`
	Timings  map[string][]string `json:"timings,omitempty"`
	Outcomes []string            `json:"outcomes,omitempty"`
}

// Run is the coordinator's record of one start-to-stop of a simulation.
type Run struct {
	ID         string `json:"id"`
	Simulation string `json:"simulation"`
	Seed       int64  `json:"seed"`
	Phase      Phase  `json:"phase"`
	// StartedAt is the zero of the run's clock; it is unset while starting.
	StartedAt time.Time `json:"started_at,omitzero"`
	// Elapsed is the time that the figures cover, the drain included.
	Elapsed time.Duration `json:"elapsed_ns"`

	Result Result `json:"result"`
	// Reason says in a few words why the run ended, or failed.
	Reason     string      `json:"reason,omitempty"`
	Thresholds []Judgement `json:"thresholds,omitempty"`
	Gaps       []Gap       `json:"gaps,omitempty"`
	Revisions  []Revision  `json:"revisions,omitempty"`

	Declared    Declared         `json:"declared"`
	Populations map[string]Level `json:"populations,omitempty"`
}
