// Package report turns a run's record and metrics into a Report, writes it in several formats, and compares two.
//
// The JSON format is Report itself. Each other format is a method on Report, in a file format_NAME.go, with an entry
// in the table of formats in internal/command/history. The HTML report is drawn by internal/server/dashboard.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const formatVersion = 1

// Report holds everything that the formats show of a run. Its JSON encoding is what `simload report -json` prints. Its
// lists and maps are never nil.
type Report struct {
	FormatVersion int         `json:"format_version"`
	Run           string      `json:"run"`
	Simulation    string      `json:"simulation"`
	Seed          int64       `json:"seed"`
	Phase         state.Phase `json:"phase"`
	Destination
	// StartedAt is nil if the run's clock never started.
	StartedAt *time.Time   `json:"started_at"`
	DurationS float64      `json:"duration_s"`
	Result    state.Result `json:"result"`
	Reason    string       `json:"reason"`
	// Window is set if the figures and DurationS cover only part of the run.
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
	// InvariantResults has the details behind Invariants. Its JSON key is public, and keeps an older word.
	InvariantResults []Invariant `json:"findings"`
	// Guardrails has the verdict on each, and GuardrailResults the details.
	Guardrails       map[string]state.Verdict `json:"guardrails"`
	GuardrailResults []Guardrail              `json:"guardrail_results"`
	Coverage         metrics.Coverage         `json:"coverage"`
	Problems         []metrics.Problem        `json:"problems"`
	Notes            []Note                   `json:"notes"`
	// Forecast is nil if the run had none, and in the report of a window.
	Forecast *Forecast `json:"forecast,omitempty"`

	// thresholdResults has the details behind Thresholds. The JSON leaves them out.
	thresholdResults []state.ThresholdResult
}

// New returns the report of a run, given the metrics recorded in it.
func New(run *state.Run, recorded *metrics.Set) Report {
	recorded = recorded.WithAccounts(run.QueueAccounts)
	r := Report{
		FormatVersion: formatVersion, Run: run.ID, Simulation: run.Simulation, Seed: run.Seed, Phase: run.Phase,
		Destination: Destination{run.Workspace, append([]string{}, run.Declared.Hosts...)},
		DurationS:   Seconds(run.Elapsed), Result: run.Result, Reason: run.Reason,
		Breaches: mapSlice(run.Breaches, NewBreach), Faults: NewFaults(run),
		Metrics: recorded.Summarize(run.Elapsed, run.Declared), Problems: recorded.Problems(),
		Coverage: recorded.Coverage(run.Declared), Thresholds: map[string]state.Verdict{}, thresholdResults: run.Thresholds,
	}
	r.addInvariants(run)
	r.addGuardrails(run)
	r.addNotes(run)
	sent := &r.Metrics // the forecast includes the actions that are counted apart
	if slices.ContainsFunc(slices.Collect(maps.Keys(sent.Apart)), metrics.IsApartAction) {
		sent = new(recorded.SummarizeSent(run.Elapsed, run.Declared))
	}
	r.Forecast = newForecast(run, sent)
	if run.Stop != nil {
		r.Halt = run.Stop.Request
	}
	if !run.StartedAt.IsZero() {
		r.StartedAt = new(run.StartedAt.UTC())
	}
	r.Gaps = mapSlice(run.Gaps, func(g state.Gap) Gap { return Gap{Interval{Seconds(g.At), Seconds(g.For)}, g.Reason} })
	r.Revisions = mapSlice(run.Revisions, NewRevision)
	for _, t := range run.Thresholds {
		r.Thresholds[t.Name] = t.Verdict
	}
	return r
}

// Seconds converts a duration to the unit of the JSON: seconds, rounded to the millisecond.
func Seconds(d time.Duration) float64 {
	return float64(d.Round(time.Millisecond).Milliseconds()) / 1000
}

// Destination is what a run was run against. It is empty in a rehearsal, and for a run of the first release.
type Destination struct {
	Workspace string `json:"workspace"`
	// Hosts are those of every apply and route, sorted.
	Hosts []string `json:"hosts"`
}

// Where returns a text such as "workspace staging, against api.test:443", or "" if nothing was recorded.
func (d Destination) Where() string {
	switch {
	case d.Workspace == "":
		return ""
	case len(d.Hosts) == 0:
		return "workspace " + d.Workspace + "; its providers name no host"
	}
	return "workspace " + d.Workspace + ", against " + strings.Join(d.Hosts, ", ")
}

// Window is the part of a run that a report's figures cover. The result and the thresholds still cover the whole run.
type Window struct {
	AfterS float64 `json:"after_s"`
	UntilS float64 `json:"until_s"`
	// Exact is false if the window differs from the requested one, because older history is kept by the minute or hour.
	Exact bool `json:"exact"`
}

func (w *Window) describe() string {
	sentence := "The figures are from " + ExactDuration(w.AfterS) + " to " + ExactDuration(w.UntilS)
	if !w.Exact {
		sentence += ", the nearest that the history keeps"
	}
	return sentence + ". The verdict and the thresholds are the whole run's."
}

// Gap is an interval in which load was not sent or not counted.
type Gap struct {
	Interval
	Reason string `json:"reason"`
}

// Forecast is the forecast of the latest apply, with each action's actual figures added.
type Forecast struct {
	state.Forecast
	Action map[string]ForecastAndActual `json:"action"`
	// Caveat, if set, says why the actual counts are not comparable with the forecast.
	Caveat string `json:"caveat,omitempty"`
}

// ForecastAndActual is one action's forecast and its actual figures.
type ForecastAndActual struct {
	state.ActionForecast
	ActualCount     int64   `json:"actual_count"`
	ActualPerSecond float64 `json:"actual_per_second"`
	// OffBy is (forecast − actual) / actual. It is set only for the counts of a complete run.
	OffBy *float64 `json:"off_by"`
}

// newForecast returns nil if the forecast has neither a figure for any action nor a note.
func newForecast(run *state.Run, m *metrics.Summary) *Forecast {
	if run.Forecast == nil {
		return nil
	}
	f := &Forecast{Forecast: run.Forecast.Figures, Action: map[string]ForecastAndActual{}, Caveat: forecastCaveat(run)}
	for name, e := range f.Forecast.Action {
		o := ForecastAndActual{e, m.Action[name].Count, m.Action[name].PerSecond, nil}
		if e.Count != nil && o.ActualCount > 0 && f.Caveat == "" {
			o.OffBy = new(math.Round((*e.Count/float64(o.ActualCount)-1)*1e4) / 1e4)
		}
		f.Action[name] = o
	}
	if !f.hasFigure() && len(f.Notes) == 0 {
		return nil
	}
	return f
}

func (f *Forecast) hasFigure() bool {
	if f == nil {
		return false
	}
	for _, o := range f.Action {
		if o.Count != nil || !f.HasTotals && o.PeakPerSecond != nil {
			return true
		}
	}
	return false
}

func forecastCaveat(run *state.Run) string {
	switch {
	case len(run.Revisions) > 0:
		return "The forecast is that of the last change to the run."
	case !run.Forecast.Figures.HasTotals:
		return ""
	case !run.Phase.Ended():
		return "The forecast is for the whole run, which is still going."
	case run.Stop != nil || run.Phase != state.Finished:
		return "The forecast is for the whole run, which was cut short."
	}
	return ""
}

// Parse reads a saved JSON report, including the UTF-16 that PowerShell writes. The result is enough for Compare.
func Parse(data []byte) (r Report, err error) {
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		err = json.Unmarshal(data, &r)
	}
	const remedy = "save one with `simload report -json`"
	switch newer := state.CheckFormat("it", r.FormatVersion, formatVersion); {
	case newer != nil:
		return r, newer
	case err != nil:
		return r, fmt.Errorf("it is not a report (%w); %s", err, remedy)
	case r.FormatVersion < 1 || r.Run == "" || r.Metrics.Action == nil:
		return r, errors.New("it is not a report; " + remedy)
	}
	return r, nil
}
