package report

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// Forecast is the one that was last applied, with what each action really did.
type Forecast struct {
	state.Forecast
	Action map[string]ForecastAndActual `json:"action"`
	// Caveat says why the run cannot be held to it.
	Caveat string `json:"caveat,omitempty"`
}

// ForecastAndActual is an action's forecast beside its actual figures.
type ForecastAndActual struct {
	state.ActionForecast
	ActualCount     int64   `json:"actual_count"`
	ActualPerSecond float64 `json:"actual_per_second"`
	// OffBy is (forecast − actual) / actual, of the counts of a whole run.
	OffBy *float64 `json:"off_by"`
}

// newForecast returns nil if nothing was known of any action, and no note says why.
func newForecast(run *state.Run, m *metrics.Summary) *Forecast {
	if run.Forecast == nil {
		return nil
	}
	f := &Forecast{Forecast: run.Forecast.Figures, Action: map[string]ForecastAndActual{}, Caveat: caveat(run)}
	for name, e := range f.Forecast.Action {
		o := ForecastAndActual{ActionForecast: e, ActualCount: m.Action[name].Count, ActualPerSecond: m.Action[name].PerSecond}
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

// hasFigure reports whether there is anything to set beside the actual figures. f may be nil.
func (f *Forecast) hasFigure() bool {
	if f == nil {
		return false
	}
	for _, o := range f.Action {
		if o.Count != nil || !f.Counted && o.PeakPerSecond != nil {
			return true
		}
	}
	return false
}

func caveat(run *state.Run) string {
	switch {
	case len(run.Revisions) > 0:
		return "The forecast is that of the last change to the run."
	case !run.Forecast.Figures.Counted:
		return ""
	case !run.Phase.Ended():
		return "The forecast is for the whole run, which is still going."
	case run.Stop != nil || run.Phase != state.Finished:
		return "The forecast is for the whole run, which was cut short."
	}
	return ""
}

func (f *Forecast) header() []string {
	if f.Counted {
		return []string{"forecast", "actual", "off by", "basis"}
	}
	return []string{"forecast peak/s", "actual mean/s", "basis"}
}

func (f *Forecast) cells(o ForecastAndActual) []string {
	expected, basis, actual := o.PeakPerSecond, o.PeakBasis, []string{termfmt.Number(o.ActualPerSecond)}
	if f.Counted {
		expected, basis, actual = o.Count, o.CountBasis, []string{termfmt.Count(o.ActualCount), "-"}
	}
	if o.OffBy != nil {
		actual[1] = fmt.Sprintf("%+.1f%%", *o.OffBy*100)
	}
	text := "-"
	if expected != nil {
		text = basis.Prefix() + termfmt.Number(*expected)
	}
	return append(append([]string{text}, actual...), strings.ReplaceAll(cmp.Or(string(basis), "not known"), "_", " "))
}

func (p *page) forecast(f *Forecast) {
	if !f.hasFigure() {
		return
	}
	p.table(table{header: append([]string{"Forecast"}, f.header()...), rows: byName(f.Action, f.cells)})
	if f.Caveat != "" {
		p.hang("  ", f.Caveat, p.Faint)
	}
}

func (m *markdown) forecast(f *Forecast) {
	if !f.hasFigure() {
		return
	}
	m.line("\n| Forecast | " + strings.Join(f.header(), " | ") + " |")
	m.line("|---|" + strings.Repeat("--:|", len(f.header())))
	for _, row := range byName(f.Action, f.cells) {
		m.line("| " + strings.ReplaceAll(code(row[0]), "|", `\|`) + " | " + strings.Join(row[1:], " | ") + " |")
	}
	if f.Caveat != "" {
		m.line("\n" + f.Caveat)
	}
}
