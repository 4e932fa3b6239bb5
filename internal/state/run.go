package state

import (
	"slices"
	"time"
)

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

// A run may last for months, and its record is written every second.
const (
	// maxGaps is the most gaps that one agent lists for a run.
	maxGaps = 100
	// maxRevisions is the most revisions that a run lists.
	maxRevisions = 100
)

// WithGap adds a gap. Past maxGaps the last one grows to take it in, so that no
// gap is ever passed off as a sound stretch.
func WithGap(gaps []Gap, g Gap) []Gap {
	if len(gaps) < maxGaps {
		return append(gaps, g)
	}
	last := &gaps[len(gaps)-1]
	last.For, last.Reason = g.At+g.For-last.At, "too many gaps to list fell in this stretch"
	return gaps
}

// WithRevision adds a revision, and drops the oldest past maxRevisions.
func WithRevision(revisions []Revision, r Revision) []Revision {
	return append(slices.Delete(revisions, 0, max(len(revisions)+1-maxRevisions, 0)), r)
}

// EndedBefore reports whether a run was over by a time.
func (r *Run) EndedBefore(t time.Time) bool {
	return r.Phase.Ended() && r.CreatedAt.Before(t) && r.StartedAt.Add(r.Elapsed).Before(t)
}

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

// SearchStep makes a run one step of a search: one population is held at a plain level.
type SearchStep struct {
	Population string `json:"population"`
	// Level is in clients, or in arrivals for each `per` of the population.
	Level float64       `json:"level"`
	Hold  time.Duration `json:"hold_ns"`
	// Judged is the part of the run that every threshold reads. With it, a run
	// can be judged where no provider is at hand to compile the simulation.
	Judged Window `json:"judged"`
}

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

// TargetStatus is how a population with a target is doing.
type TargetStatus struct {
	Outcome string `json:"outcome"`
	// Wanted is the rate asked for now. PerMinute is the one last measured, and
	// is nil until there is one.
	Wanted    float64  `json:"wanted_per_minute"`
	PerMinute *float64 `json:"per_minute"`
	// Reached tells that the target has been met since the last apply.
	Reached bool `json:"reached"`
	// OutOfReach says why the target cannot be met at present, if it cannot.
	OutOfReach string `json:"out_of_reach,omitempty"`
	// Missed is all the time for which it was out of reach, and Cause the latest reason.
	Missed time.Duration `json:"missed_ns,omitempty"`
	Cause  string        `json:"cause,omitempty"`

	Attainment Attainment `json:"attainment,omitzero"`
}

// Attainment is how well a target has been met: since it first was, or else at the latest number of clients.
type Attainment struct {
	Met bool `json:"met,omitempty"`
	// Fallen is set if the target's curve fell far below its peak before it was met. The amounts then include the peak.
	Fallen bool `json:"fallen,omitempty"`
	// TooHigh is the time for which the target was out of reach and the rate below it.
	TooHigh time.Duration `json:"too_high_ns,omitempty"`
	// Wanted and Counted are amounts of the outcome. Slack is the difference that
	// steering may leave, and Variance that of Counted.
	Wanted   float64 `json:"wanted"`
	Counted  float64 `json:"counted"`
	Slack    float64 `json:"slack"`
	Variance float64 `json:"variance"`
	// Lead is what reading a curve ahead adds to Counted if the outcome comes at once. It is negative on a fall.
	Lead float64 `json:"lead,omitempty"`
}

// Restart sets the amounts back to zero.
func (a *Attainment) Restart() { *a = Attainment{Met: a.Met, TooHigh: a.TooHigh} }
