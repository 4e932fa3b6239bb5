// Package view reads a run or a workspace from the store, and builds the JSON document that the dashboard and the
// HTML report draw. Read and Reader return a Run; NewWorkspace returns a Workspace.
//
// Lists and maps are never nil. Names, messages and conditions are untrusted text. Of a configuration's evaluated
// values, a view has only the load, the hosts, and what an apply changed, with secrets masked.
package view

import (
	"math"
	"strconv"

	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

// Run is everything that a page shows of one run. Times are in seconds on the run's clock.
type Run struct {
	// Report holds every figure that has no time axis, as `report -json` prints it.
	Report report.Report `json:"report"`
	// EndS is when the run is due to end. It is nil if the run is ending, has ended, or has no end.
	EndS *float64 `json:"end_s"`
	// Window is nil for the whole run.
	Window      *report.Window `json:"window"`
	Thresholds  []Threshold    `json:"thresholds"`
	Guardrails  []Guardrail    `json:"guardrails"`
	Timeline    Timeline       `json:"timeline"`
	Marks       []Mark         `json:"marks"`
	Percentiles Percentiles    `json:"percentiles"`
	Graphs      []Graph        `json:"graphs"`
}

// Threshold is a threshold's verdict, with the figures behind it.
type Threshold struct {
	Name      string        `json:"name"`
	Verdict   state.Verdict `json:"verdict"`
	Condition string        `json:"condition"`
	// AfterS and UntilS are the threshold's own window; 0 means no bound.
	AfterS  float64           `json:"after_s"`
	UntilS  float64           `json:"until_s"`
	Figures []FormattedFigure `json:"figures"`
	Error   string            `json:"error"`
}

// FormattedFigure is a figure that a condition read.
type FormattedFigure struct {
	state.Figure
	// Formatted is the value, rounded for display.
	Formatted string `json:"shown"`
}

// Guardrail is a guardrail's verdict, with its latest evaluation.
type Guardrail struct {
	Name      string             `json:"name"`
	Condition string             `json:"condition"`
	Response  state.BreachAction `json:"response"`
	// Verdict and Summary cover the whole run. They are empty if the run's record does not determine them.
	Verdict state.Verdict `json:"verdict"`
	Summary string        `json:"summary"`
	// Holds is nil until there is enough data to evaluate the condition.
	Holds   *bool             `json:"holds"`
	Figures []FormattedFigure `json:"figures"`
	// Margin is the unused share of the limit, negative beyond it. It is nil unless the condition is a comparison.
	Margin   *float64 `json:"margin"`
	Breaches int      `json:"breaches"`
	// Error is why the condition could not be evaluated.
	Error string `json:"error"`
}

// Mark is an event to draw on the time axis.
type Mark struct {
	// Kind is "apply", "breach", "fault", "gap" or "halt". A page must also draw kinds that it does not know.
	Kind string  `json:"kind"`
	AtS  float64 `json:"at_s"`
	// ForS is 0 for an instant.
	ForS  float64 `json:"for_s"`
	Label string  `json:"label"`
	// Details are the values that an apply changed, or the causes of a breach.
	Details []string `json:"details,omitempty"`
}

// Percentiles are whole distributions, in milliseconds. Each column is as long as Percent, or empty without samples.
type Percentiles struct {
	// Percent rises from 0 to 100, in steps that suit an axis of 1/(100-p). It has 50, 90, 95, 99 and 99.9.
	Percent []float64 `json:"percent"`
	Latency Column    `json:"latency_ms"`
	Service Column    `json:"service_ms"`
	// Actions holds each action's latency.
	Actions map[string]Column `json:"actions"`
}

// Graph is one behavior's steps and transitions, with how often each was taken. The first node is the start.
type Graph struct {
	Behavior string `json:"behavior"`
	Nodes    []Node `json:"nodes"`
	Edges    []Edge `json:"edges"`
}

// Node is a step, or where a behavior starts or ends.
type Node struct {
	// ID is unique in its graph.
	ID string `json:"id"`
	// Kind is "start", "step", "end" or "fail".
	Kind string `json:"kind"`
	// Label is lines of source text, the name first.
	Label []string `json:"label"`
	// Calls names the behaviors that a step calls.
	Calls []string `json:"calls"`
	// Count is nil if it was not counted.
	Count *int64 `json:"count"`
}

// Edge is a transition between two nodes, by their ids.
type Edge struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Kind is "start", "branch", "next", "on_failure", "on_timeout", "fail", or "uncaught" for a failure that no
	// on_failure took.
	Kind  string `json:"kind"`
	Label string `json:"label"`
	// Count is nil if it was not counted, and 0 if it was never taken.
	Count *int64 `json:"count"`
	// Removed is set if an apply removed the edge while the run was in progress.
	Removed bool `json:"removed"`
}

// Column is a list of figures. NaN means no data, and is null in JSON.
type Column []float64

// MarshalJSON writes null for NaN and infinities.
func (c Column) MarshalJSON() ([]byte, error) {
	text := append(make([]byte, 0, 8*len(c)+2), '[')
	for i, v := range c {
		if i > 0 {
			text = append(text, ',')
		}
		if math.IsNaN(v) || math.IsInf(v, 0) {
			text = append(text, "null"...)
		} else {
			text = strconv.AppendFloat(text, v, 'f', -1, 64)
		}
	}
	return append(text, ']'), nil
}

// Timeline is a run's figures over time, in columns that are all as long as AtS.
// A point is null if no agent reported it, and so is a percentile without samples.
type Timeline struct {
	// AtS is where each point begins, and WidthS how much it covers. Old points may be wider than StepS, when only their
	// minutes or hours are kept.
	AtS    Column  `json:"at_s"`
	WidthS Column  `json:"width_s"`
	StepS  float64 `json:"step_s"`

	PerSecond       Column `json:"per_second"`
	FailedPerSecond Column `json:"failed_per_second"`
	// ErrorRate is from 0 to 1.
	ErrorRate Column            `json:"error_rate"`
	Latency   PercentileColumns `json:"latency_ms"`
	Service   PercentileColumns `json:"service_ms"`
	Lag       PercentileColumns `json:"lag_ms"`
	Bytes     *ByteColumns      `json:"bytes_per_second"`

	Populations map[string]Load `json:"populations"`
	// Outcomes are counts per minute.
	Outcomes map[string]Column `json:"outcomes"`
	Actions  map[string]Action `json:"actions"`
	Queues   map[string]Queue  `json:"queues"`
}

// PercentileColumns is percentiles over time, each from the merged histograms of its point.
// Max is exact, and the others are at most 0.8% too high.
type PercentileColumns struct {
	P50 Column `json:"p50"`
	P95 Column `json:"p95"`
	P99 Column `json:"p99"`
	Max Column `json:"max"`
}

// Action is one action's figures over time. P95 is at most 3.2% too high.
type Action struct {
	PerSecond       Column `json:"per_second"`
	FailedPerSecond Column `json:"failed_per_second"`
	P95             Column `json:"p95_ms"`

	Bytes *ByteColumns `json:"bytes_per_second"`
}

// Queue is one queue's figures over time. AgeP95 is of the values that were taken, and is at most 3.2% too high.
type Queue struct {
	// Depth, Oldest and Waiting are as of each point's end.
	Depth   Column `json:"depth"`
	Oldest  Column `json:"oldest_ms"`
	Waiting Column `json:"waiting"`
	AgeP95  Column `json:"age_p95_ms"`

	PutPerSecond     Column `json:"put_per_second"`
	TakenPerSecond   Column `json:"taken_per_second"`
	DroppedPerSecond Column `json:"dropped_per_second"`
}

// ByteColumns are bytes a second over time. A timeline has nil instead if no provider counted them.
type ByteColumns struct {
	Sent     Column `json:"sent"`
	Received Column `json:"received"`
}

// Load is a population's planned and actual size over time.
type Load struct {
	// Unit is the unit of Wanted, Actual and Ahead: "clients" or "arrivals/s".
	Unit   string `json:"unit"`
	Wanted Column `json:"wanted"`
	Actual Column `json:"actual"`
	// Clients is the active clients. It equals Actual, unless Unit is arrivals.
	Clients Column     `json:"clients"`
	Ahead   FutureLoad `json:"ahead"`
	// OtherModel is the load in the other unit, if an apply has changed the population's model. Each of the two is 0
	// while the other is in force.
	OtherModel *Load `json:"other_model,omitempty"`
}

// FutureLoad is the planned load from now on, as points to join with straight lines. It is empty once the run is
// ending, and for a population with a target or total_sessions.
type FutureLoad struct {
	AtS    Column `json:"at_s"`
	Wanted Column `json:"wanted"`
}
