package state

import "time"

// Phase is where a run is in its life.
type Phase string

// The phases of a run. The last three are final.
const (
	Starting Phase = "starting"
	Running  Phase = "running"
	// Holding is running with every curve frozen by a guardrail.
	Holding  Phase = "holding"
	Draining Phase = "draining"
	Finished Phase = "finished"
	Halted   Phase = "halted"
	Lost     Phase = "lost"
)

// Active reports whether a run has started, and is neither draining nor over.
func (p Phase) Active() bool { return p == Running || p == Holding }

// DefaultRoute names the clients that no route takes, in a simulation that has routes.
const DefaultRoute = "default"

// MaxBackoff is the most that a client pauses after an attempt that did not reach the target.
const MaxBackoff = 3 * time.Second

// Ended reports whether the phase is final.
func (p Phase) Ended() bool { return p == Finished || p == Halted || p == Lost }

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

// Level is the sum over the run's populations.
func (r *Run) Level() (sum Level) {
	for _, level := range r.Populations {
		sum = sum.Plus(level)
	}
	return sum
}

// Plus adds up two levels.
func (l Level) Plus(other Level) Level {
	return Level{l.Desired + other.Desired, l.Active + other.Active}
}

// Run is the coordinator's record of one start-to-stop of a simulation.
type Run struct {
	ID         string `json:"id"`
	Simulation string `json:"simulation"`
	Seed       int64  `json:"seed"`
	Phase      Phase  `json:"phase"`
	// CreatedAt is when the run was applied.
	CreatedAt time.Time `json:"created_at"`
	// Config is the digest of the sources that it was last applied from.
	Config string `json:"config"`
	// SearchStep is set for a run of a search.
	SearchStep *SearchStep `json:"trial,omitempty"`
	// Forecast is as last applied, or nil.
	Forecast *RunForecast `json:"outlook,omitempty"`
	// StartedAt is the zero of the run's clock; it is unset while starting.
	StartedAt time.Time `json:"started_at,omitzero"`
	// Elapsed is the time that the figures cover, the drain included.
	Elapsed time.Duration `json:"elapsed_ns"`

	Result Result `json:"result"`
	// Reason says in a few words why the run ended, or failed.
	Reason     string            `json:"reason,omitempty"`
	Thresholds []ThresholdResult `json:"thresholds,omitempty"`
	Invariants []InvariantResult `json:"invariants,omitempty"`
	Gaps       []Gap             `json:"gaps,omitempty"`
	Revisions  []Revision        `json:"revisions,omitempty"`
	// FaultStats are by the process whose proxies counted them, and then by fault.
	FaultStats map[string]map[string]FaultStats `json:"tolls,omitempty"`

	Declared    Declared         `json:"declared"`
	Populations map[string]Level `json:"populations,omitempty"`

	// Epoch is the term of the coordinator that wrote the record, and Seen the store's clock at the write.
	Epoch int64     `json:"epoch"`
	Seen  time.Time `json:"-"`
	// Assignments are by agent.
	Assignments map[string]Assignment `json:"hands,omitempty"`
	Sharing     Sharing               `json:"sharing,omitzero"`
	// Revision is the one that every agent has reached, and Settled tells that
	// the load is where that revision puts it.
	Revision int      `json:"revision"`
	Settled  bool     `json:"settled"`
	Breaches []Breach `json:"breaches,omitempty"`
	// Guardrails holds the latest reading of each, by name.
	Guardrails []GuardrailStatus `json:"guardrails,omitempty"`
	// TargetClients holds the clients that the coordinator asks of each population with a target.
	TargetClients map[string]int `json:"steered,omitempty"`
	// Targets says how each of those populations is doing.
	Targets map[string]TargetStatus `json:"targets,omitempty"`
	// Stop is set when something other than its own end is stopping the run.
	Stop     *Stop         `json:"stop,omitempty"`
	Live     Live          `json:"live"`
	Position CurvePosition `json:"course,omitzero"`

	Checkpoint Checkpoint `json:"standing,omitzero"`
}

// Live is the few figures that a line of progress shows.
type Live struct {
	// Count, Failed, Unanswered and FailedStarts cover the whole run.
	Count        int64 `json:"count"`
	Failed       int64 `json:"failed"`
	Unanswered   int64 `json:"unanswered"`
	FailedStarts int64 `json:"failed_starts"`
	// Awaiting tells that some request is waiting for its answer.
	Awaiting bool `json:"awaiting,omitempty"`
	// Problem is a message for the most frequent kind of error.
	Problem string `json:"problem,omitempty"`
	// PerSecond and P99Millis cover the last whole second.
	PerSecond int64    `json:"per_second"`
	P99Millis *float64 `json:"p99_ms"`
}
