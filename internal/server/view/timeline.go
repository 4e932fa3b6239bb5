package view

import (
	"math"
	"strconv"
)

// Column is a list of figures. NaN is no figure, and null in JSON.
type Column []float64

// MarshalJSON writes null for what JSON has no number for.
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

// Timeline is a run over time, in columns that are all as long as AtS. A point
// for which no agent has spoken is null in each, and so is a time without samples.
type Timeline struct {
	// AtS is where each point begins, and WidthS how much it covers. Old points
	// may be wider than StepS, when only their minutes or hours are kept.
	AtS    Column  `json:"at_s"`
	WidthS Column  `json:"width_s"`
	StepS  float64 `json:"step_s"`

	PerSecond       Column `json:"per_second"`
	FailedPerSecond Column `json:"failed_per_second"`
	// ErrorRate is from 0 to 1.
	ErrorRate Column `json:"error_rate"`
	Latency   Spread `json:"latency_ms"`
	Service   Spread `json:"service_ms"`
	Lag       Spread `json:"lag_ms"`

	Populations map[string]Load `json:"populations"`
	// Outcomes are by the minute.
	Outcomes map[string]Column `json:"outcomes"`
	Actions  map[string]Action `json:"actions"`
}

// Spread is percentiles over time, each from the merged histograms of its point. Max is
// exact, and the others at most 0.8% too high; an Action's is at most 3.2% too high.
type Spread struct {
	P50 Column `json:"p50"`
	P95 Column `json:"p95"`
	P99 Column `json:"p99"`
	Max Column `json:"max"`
}

// Action is the little that is kept of each action over time.
type Action struct {
	PerSecond       Column `json:"per_second"`
	FailedPerSecond Column `json:"failed_per_second"`
	P95             Column `json:"p95_ms"`
}

// The units of a Load.
const (
	Clients  = "clients"
	Arrivals = "arrivals/s"
)

// Load is what was asked of a population, and what it did.
type Load struct {
	// Unit is that of Wanted, Actual and Ahead: Clients or Arrivals.
	Unit   string `json:"unit"`
	Wanted Column `json:"wanted"`
	Actual Column `json:"actual"`
	// Clients is the same as Actual, unless that is in arrivals.
	Clients Column `json:"clients"`
	Ahead   Ahead  `json:"ahead"`
}

// Ahead is the load still to come, in straight lines between points of its own.
// It is empty once the run is ending, and for a population with a target or total_sessions.
type Ahead struct {
	AtS    Column `json:"at_s"`
	Wanted Column `json:"wanted"`
}
