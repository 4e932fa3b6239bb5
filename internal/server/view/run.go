// Package view gathers all that a page shows of a run or a workspace into one
// JSON document, which the dashboard and the single-file report both draw.
//
// Lists and maps are never nil. Names, messages and conditions are other
// people's text. Nothing is taken from a configuration's values but its load.
package view

import (
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

// Run is all that a page shows of one run. Times are in seconds on the run's clock.
type Run struct {
	// Report holds every figure that has no time axis, as `report -json` prints it.
	Report report.Report `json:"report"`
	// EndS is when the run is due to end. It is nil once it has, or if it has no end.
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

// Threshold is a verdict with its grounds.
type Threshold struct {
	Name      string        `json:"name"`
	Verdict   state.Verdict `json:"verdict"`
	Condition string        `json:"condition"`
	// AfterS and UntilS are its own window; 0 is no bound.
	AfterS  float64   `json:"after_s"`
	UntilS  float64   `json:"until_s"`
	Figures []Reading `json:"figures"`
	Error   string    `json:"error"`
}

// Reading is a figure that a condition read.
type Reading struct {
	state.Figure
	// Shown is its value, cut short for people.
	Shown string `json:"shown"`
}

func readings(figures []state.Figure, condition string) []Reading {
	all := make([]Reading, len(figures))
	for i, f := range figures {
		all[i] = Reading{f, f.Format(condition)}
	}
	return all
}

// Guardrail is the verdict on one, with its latest reading.
type Guardrail struct {
	Name      string             `json:"name"`
	Condition string             `json:"condition"`
	Response  state.BreachAction `json:"response"`
	// Verdict and Summary cover the whole run. They are empty if its record does not tell.
	Verdict state.Verdict `json:"verdict"`
	Summary string        `json:"summary"`
	// Holds is nil until there is enough to judge it by.
	Holds   *bool     `json:"holds"`
	Figures []Reading `json:"figures"`
	// Margin is the share of its limit that is left, negative past it. It is nil
	// unless the condition is a comparison.
	Margin   *float64 `json:"margin"`
	Breaches int      `json:"breaches"`
	// Error says why it could not be judged.
	Error string `json:"error"`
}

// The kinds of Mark. A page must draw others too.
const (
	markApply  = "apply"
	markBreach = "breach"
	markFault  = "fault"
	markGap    = "gap"
	markHalt   = "halt"
)

// Mark is something that happened, on the time axis.
type Mark struct {
	Kind string  `json:"kind"`
	AtS  float64 `json:"at_s"`
	// ForS is 0 for a moment.
	ForS  float64 `json:"for_s"`
	Label string  `json:"label"`
}

// Percentiles are whole distributions, in milliseconds. Each column is as long
// as Percent, or empty if it has no samples.
type Percentiles struct {
	// Percent rises from 0 to 100, in steps that suit an axis of 1/(100-p). It has 50, 90, 95, 99 and 99.9.
	Percent []float64 `json:"percent"`
	Latency Column    `json:"latency_ms"`
	Service Column    `json:"service_ms"`
	// Actions holds the latency of each.
	Actions map[string]Column `json:"actions"`
}

// Graph is one behavior, with its traffic. Its first node is its start.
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

// Edge is a way from one node to another, by their ids.
type Edge struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Kind is "start", "branch", "next", "on_failure", "on_timeout" or "fail".
	Kind  string `json:"kind"`
	Label string `json:"label"`
	// Count is nil if it was not counted, and 0 if it was never taken.
	Count *int64 `json:"count"`
}
