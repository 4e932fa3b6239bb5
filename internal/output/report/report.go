// Package report presents a run's result and figures, as JSON for programs and
// as text for people.
package report

import (
	"math"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const formatVersion = 1

// Report is a run as `simload report -json` prints it, through encoding/json.
// Its lists and maps are never nil.
type Report struct {
	FormatVersion int         `json:"format_version"`
	Run           string      `json:"run"`
	Simulation    string      `json:"simulation"`
	Seed          int64       `json:"seed"`
	Phase         state.Phase `json:"phase"`
	// StartedAt is nil if the run's clock never started.
	StartedAt *time.Time   `json:"started_at"`
	DurationS float64      `json:"duration_s"`
	Result    state.Result `json:"result"`
	Reason    string       `json:"reason"`
	// Window is set if the figures and DurationS are those of a part of the run.
	Window *Window `json:"window,omitempty"`
	// Halt is set if a command halted the run.
	Halt       *state.Halt              `json:"halt,omitempty"`
	Gaps       []Gap                    `json:"gaps"`
	Breaches   []Breach                 `json:"breaches"`
	Faults     []Fault                  `json:"faults,omitempty"`
	Revisions  []Revision               `json:"revisions"`
	Metrics    metrics.Summary          `json:"metrics"`
	Thresholds map[string]state.Verdict `json:"thresholds"`
	Invariants map[string]state.Verdict `json:"invariants"`
	// InvariantResults are the grounds for Invariants.
	InvariantResults []Invariant `json:"findings"`
	// Guardrails has the verdict on each, and GuardrailResults the grounds.
	Guardrails       map[string]state.Verdict `json:"guardrails"`
	GuardrailResults []Guardrail              `json:"guardrail_results"`
	Coverage         metrics.Coverage         `json:"coverage"`
	Problems         []metrics.Problem        `json:"problems"`
	Notes            []Note                   `json:"notes"`
	// Forecast is nil if the run had none, and in the report of a window.
	Forecast *Forecast `json:"forecast,omitempty"`

	// judgements are the grounds for Thresholds, which the text shows.
	judgements []state.ThresholdResult
}

// Window is the part of a run that a report's figures cover. Its result and its
// thresholds remain those of the whole run.
type Window struct {
	AfterS float64 `json:"after_s"`
	UntilS float64 `json:"until_s"`
	// Exact is false if it is not what was asked for, because that is no longer kept by the second.
	Exact bool `json:"exact"`
}

func (w *Window) sentence() string {
	bound := func(s float64) string {
		return value.FormatDuration(time.Duration(math.Round(s*1000)) * time.Millisecond)
	}
	sentence := "The figures are from " + bound(w.AfterS) + " to " + bound(w.UntilS)
	if !w.Exact {
		sentence += ", the nearest that the history keeps"
	}
	return sentence + ". The verdict and the thresholds are the whole run's."
}

// Gap is a stretch of the run in which load was not sent or not counted.
type Gap struct {
	AtS    float64 `json:"at_s"`
	ForS   float64 `json:"for_s"`
	Reason string  `json:"reason"`
}

// Revision is an apply that changed the run while it was going.
type Revision struct {
	AtS     float64        `json:"at_s"`
	Changes []state.Change `json:"changes"`
}

// New returns the report of a run, given all that was recorded in it.
func New(run *state.Run, tally *metrics.Set) Report {
	r := Report{
		FormatVersion: formatVersion,
		Run:           run.ID, Simulation: run.Simulation, Seed: run.Seed, Phase: run.Phase,
		DurationS: Seconds(run.Elapsed), Result: run.Result, Reason: run.Reason,
		Gaps: []Gap{}, Breaches: []Breach{}, Revisions: []Revision{},
		Metrics:    tally.Summarize(run.Elapsed, run.Declared),
		Thresholds: map[string]state.Verdict{}, Invariants: map[string]state.Verdict{},
		Problems:   tally.Problems(),
		judgements: run.Thresholds,
	}
	r.Coverage = tally.Coverage(run.Declared)
	r.Faults = NewFaults(run)
	r.addFindings(run.Invariants, run.Phase)
	r.addGuardrails(run)
	r.Notes = notes(&r.Metrics, r.Problems, run.Declared.Unpaced)
	r.Notes = append(r.Notes, targetNotes(run.Targets)...)
	r.Forecast = newForecast(run, &r.Metrics)
	if run.Stop != nil {
		r.Halt = run.Stop.Request
	}
	if !run.StartedAt.IsZero() {
		r.StartedAt = new(run.StartedAt.UTC())
	}
	for _, g := range run.Gaps {
		r.Gaps = append(r.Gaps, Gap{Seconds(g.At), Seconds(g.For), g.Reason})
	}
	for _, b := range run.Breaches {
		r.Breaches = append(r.Breaches, NewBreach(b))
	}
	for _, v := range run.Revisions {
		r.Revisions = append(r.Revisions, Revision{Seconds(v.At), append([]state.Change{}, v.Changes...)})
	}
	for _, j := range run.Thresholds {
		r.Thresholds[j.Name] = j.Verdict
	}
	return r
}

// Seconds is a time as JSON gives it: to the millisecond.
func Seconds(d time.Duration) float64 {
	return float64(d.Round(time.Millisecond).Milliseconds()) / 1000
}
