package planner_test

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/state"
)

func TestTheForecastSaysInWordsWhatIsNotKnown(t *testing.T) {
	rate := state.ActionForecast{PeakPerSecond: new(20.0), PeakBasis: state.Exact}
	for want, f := range map[string]state.Forecast{
		"20 actions/s, ~3 clients.": {ActionForecast: rate, PeakClients: new(3.0),
			ClientsBasis: state.FromLastRun},
		"20 actions/s; clients are known after apply.":                 {ActionForecast: rate},
		"3 clients; actions/s are known after apply.":                  {PeakClients: new(3.0), ClientsBasis: state.Exact},
		"actions/s (now 7) and clients (now 2) are known after apply.": {Now: &state.CurrentLoad{PerSecond: 7, Clients: 2}},
		"actions/s and clients are known after apply; pool.p has 9, and its need is known after apply.": {
			Pool: map[string]state.PoolNeed{"p": {Has: 9}},
		},
	} {
		p := plan(t, cases["create"])
		p.Forecasts = map[string]state.Forecast{"chicago": f}
		if got := p.Text(false); !strings.Contains(strings.Join(strings.Fields(got), " "), "Forecast at peak: "+want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}
