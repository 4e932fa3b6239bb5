package state

import (
	"time"
)

// Phase is the stage of a run's lifecycle.
type Phase string

// The phases of a run. The last three are final.
const (
	Starting Phase = "starting"
	Running  Phase = "running"
	// Holding is running, with every curve paused by a guardrail.
	Holding  Phase = "holding"
	Draining Phase = "draining"
	Finished Phase = "finished"
	Halted   Phase = "halted"
	Lost     Phase = "lost"
)

// Active reports whether a run has started, and is neither draining nor over.
func (p Phase) Active() bool { return p == Running || p == Holding }

// Ended reports whether the phase is final.
func (p Phase) Ended() bool { return p == Finished || p == Halted || p == Lost }

// DefaultRoute is the route of the clients that match no other, in a simulation that has routes.
const DefaultRoute = "default"

// MaxBackoff is the longest that a client pauses after an attempt that did not reach the target.
const MaxBackoff = 3 * time.Second

// Gap is a period of a run in which load was not sent or not counted.
type Gap struct {
	At     time.Duration `json:"at_ns"`
	For    time.Duration `json:"for_ns"`
	Reason string        `json:"reason"`
}

// Level is the size of a population at one moment, in clients.
type Level struct {
	Desired int `json:"desired"`
	Active  int `json:"active"`
}

// Level returns the sum over the run's populations.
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

// Run is the observed state of one run of a simulation. The coordinator writes it; RunSpec is the desired state. JSON
// keys that differ from their fields, in this file, keep the spelling of stored format 1.
type Run struct {
	ID         string `json:"id"`
	Simulation string `json:"simulation"`
	Seed       int64  `json:"seed"`
	Phase      Phase  `json:"phase"`
	// Workspace is the name of the workspace. It is empty in a rehearsal, and in what the first release stored.
	Workspace string `json:"workspace,omitempty"`
	// CreatedAt is when the run was applied.
	CreatedAt time.Time `json:"created_at"`
	// Config is the digest of the sources that it was last applied from.
	Config string `json:"config"`
	// SearchStep is set for a run of a search.
	SearchStep *SearchStep  `json:"trial,omitempty"`
	Forecast   *RunForecast `json:"outlook,omitempty"` // of the last apply; may be nil
	// StartedAt is time 0 on the run's clock. It is unset in the phase Starting.
	StartedAt time.Time `json:"started_at,omitzero"`
	// Elapsed is the time that the metrics cover, including the drain.
	Elapsed time.Duration `json:"elapsed_ns"`

	Result Result `json:"result"`
	// Reason says in a few words why the run ended, or failed.
	Reason     string            `json:"reason,omitempty"`
	Thresholds []ThresholdResult `json:"thresholds,omitempty"`
	Invariants []InvariantResult `json:"invariants,omitempty"`
	Gaps       []Gap             `json:"gaps,omitempty"`
	Revisions  []Revision        `json:"revisions,omitempty"`
	// FaultStats are by agent process (Proxies.Process), and then by fault name.
	FaultStats map[string]map[string]FaultStats `json:"tolls,omitempty"`
	// Export has what all agents' OTLP exports have dropped of the run.
	Export ExportStatus `json:"export,omitzero"`

	Declared    Declared         `json:"declared"`
	Populations map[string]Level `json:"populations,omitempty"`

	// Epoch is the leader term in which the record was written, and Seen the store's clock at the write.
	Epoch       int64                 `json:"epoch"`
	Seen        time.Time             `json:"-"`
	Assignments map[string]Assignment `json:"hands,omitempty"` // by agent id
	Sharing     Sharing               `json:"sharing,omitzero"`
	// Queues are by name. They are empty with the embedded store, whose agent's engine holds the queues itself.
	Queues map[string]QueueStatus `json:"queues,omitempty"`
	// Revision is the spec revision that all agents have applied. Settled is set once the load has reached its level.
	Revision   int               `json:"revision"`
	Settled    bool              `json:"settled"`
	Breaches   []Breach          `json:"breaches,omitempty"`
	Guardrails []GuardrailStatus `json:"guardrails,omitempty"`
	// TargetClients is the size that the coordinator chose for each population with a target, and Targets its status.
	TargetClients map[string]int          `json:"steered,omitempty"`
	Targets       map[string]TargetStatus `json:"targets,omitempty"`
	// Stop is set if the run is being stopped from outside, and is not just reaching its planned end.
	Stop     *Stop         `json:"stop,omitempty"`
	Live     Live          `json:"live"`
	Position CurvePosition `json:"course,omitzero"`
	// QueueAccounts are by queue. For a queue without one, the samples say all there is.
	QueueAccounts map[string]QueueAccount `json:"queue_accounts,omitempty"`

	Checkpoint Checkpoint `json:"standing,omitzero"`
}

// Live holds the few figures that a progress line shows.
type Live struct {
	// Count, Failed, Unanswered and FailedStarts cover the whole run.
	Count        int64 `json:"count"`
	Failed       int64 `json:"failed"`
	Unanswered   int64 `json:"unanswered"`
	FailedStarts int64 `json:"failed_starts"`
	// Awaiting is set if some request is waiting for its response.
	Awaiting bool `json:"awaiting,omitempty"`
	// Problem is a message for the most frequent kind of error.
	Problem string `json:"problem,omitempty"`
	// PerSecond and P99Millis cover the last whole second.
	PerSecond int64    `json:"per_second"`
	P99Millis *float64 `json:"p99_ms"`

	Queues map[string]LiveQueue `json:"queues,omitempty"`
}

// maxGaps bounds the size of a run's record, which is written every second, possibly for months.
const maxGaps = 100

// WithGap appends a gap. At maxGaps it extends the last gap to cover the new one, so that no gap goes unreported.
func WithGap(gaps []Gap, g Gap) []Gap {
	if len(gaps) < maxGaps {
		return append(gaps, g)
	}
	last := &gaps[len(gaps)-1]
	last.For, last.Reason = g.At+g.For-last.At, "too many gaps to list fell in this period"
	return gaps
}

// EndedBefore reports whether a run was over by a time.
func (r *Run) EndedBefore(t time.Time) bool {
	return r.Phase.Ended() && r.CreatedAt.Before(t) && r.StartedAt.Add(r.Elapsed).Before(t)
}

// CurvePosition is a run's position on its load curves. Its times are on the curves' clock, which pauses in a hold.
type CurvePosition struct {
	// Outline samples the planned load evenly over Length, scaled so that the peak is 255. It covers the whole run, or the
	// current cycle of a run that repeats forever. It is empty for an endless run at a constant level.
	Outline []byte        `json:"outline,omitempty"`
	Length  time.Duration `json:"length_ns,omitempty"`
	At      time.Duration `json:"at_ns,omitempty"`
	// Left is the time until the drain, or nil if no end is known. AtMost is set if the drain may begin sooner.
	Left   *time.Duration `json:"left_ns,omitempty"`
	AtMost bool           `json:"at_most,omitempty"`
	// Arrivals covers the last full second, by open population.
	Arrivals map[string]Arrivals `json:"arrivals,omitempty"`
}

// Arrivals are the sessions that a curve asked for in one second, and those that started.
type Arrivals struct {
	Wanted  float64 `json:"wanted"`
	Started int64   `json:"started"`
}

// SearchStep makes a run one step of a search, in which one population is held at a constant level.
type SearchStep struct {
	Population string `json:"population"`
	// Level is in clients, or in arrivals for each `per` of the population.
	Level float64       `json:"level"`
	Hold  time.Duration `json:"hold_ns"`
	// Judged is the window that every threshold evaluates. It is stored so that the run can be judged on a machine that
	// lacks the providers to compile the simulation.
	Judged Window `json:"judged"`
}

// Checkpoint is the coordinator's internal state for a run, which a new leader needs in addition to the metrics.
type Checkpoint struct {
	// All of the run's samples come after StartSequence in the store. Sequence is the last one that the Run counts.
	StartSequence uint64 `json:"before,omitempty"`
	Sequence      uint64 `json:"sequence,omitempty"`
	// Held is the total time for which guardrails have paused the curves.
	Held time.Duration `json:"held_ns,omitempty"`
	// Misses counts, by guardrail, the consecutive evaluations that had no result.
	Misses map[string]int `json:"strikes,omitempty"`
	// Controllers size the populations with a target, by name. They are as of this Revision and this Second of the run.
	Controllers map[string]ControllerState `json:"lessons,omitempty"`
	Revision    int                        `json:"revision,omitempty"`
	Second      int64                      `json:"second,omitempty"`
}

// ControllerState holds the estimates of the controller that sizes a population to meet its target.
type ControllerState struct {
	Generation int `json:"generation,omitempty"`
	// Clock is the time on the target's curve.
	Clock time.Duration `json:"clock_ns"`
	// Yield is in outcomes per client-second. Proven is the most clients whose effect has been measured. Ceiling, if set,
	// is the number of clients beyond which more would not help.
	Yield   float64 `json:"yield"`
	Proven  float64 `json:"proven"`
	Ceiling int     `json:"ceiling,omitempty"`
}

// TargetStatus is the status of a population that is sized to meet a target rate of an outcome.
type TargetStatus struct {
	Outcome string `json:"outcome"`
	// Wanted is the current target rate. PerMinute is the last measured rate, or nil before the first measurement.
	Wanted    float64  `json:"wanted_per_minute"`
	PerMinute *float64 `json:"per_minute"`
	// Reached is set if the target has been met since the last apply.
	Reached bool `json:"reached"`
	// OutOfReach says why the target cannot be met at present, if it cannot.
	OutOfReach string `json:"out_of_reach,omitempty"`
	// Missed is the total time for which the target was out of reach, and Cause the latest reason.
	Missed time.Duration `json:"missed_ns,omitempty"`
	Cause  string        `json:"cause,omitempty"`

	Attainment Attainment `json:"attainment,omitzero"`
}

// Attainment measures how closely a target was met: since it was first met, or until then at the current size.
type Attainment struct {
	Met bool `json:"met,omitempty"`
	// Fallen is set if the target's curve fell far below its peak before it was met. The amounts below include the peak.
	Fallen bool `json:"fallen,omitempty"`
	// TooHigh is the time for which the target was out of reach and the rate below it.
	TooHigh time.Duration `json:"too_high_ns,omitempty"`
	// Wanted and Counted are amounts of the outcome. Slack is the difference between them that the controller tolerates,
	// and Variance is the variance of Counted.
	Wanted   float64 `json:"wanted"`
	Counted  float64 `json:"counted"`
	Slack    float64 `json:"slack"`
	Variance float64 `json:"variance"`
	// Lead is the excess in Counted that is due to the controller following the curve ahead of time, assuming that
	// outcomes are immediate. It is negative while the curve falls.
	Lead float64 `json:"lead,omitempty"`
}

// Restart begins a new measurement. It keeps only Met and TooHigh.
func (a *Attainment) Restart() { *a = Attainment{Met: a.Met, TooHigh: a.TooHigh} }
