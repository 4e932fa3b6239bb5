package forecast

import (
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/analysis/rehearsal"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// Mocks do not slow down under load, so a few clients show what any number would do.
const (
	fewClients  = 20
	fewArrivals = 1000
	// rehearsalWork is as in rehearsal.Options.MaxWork. At most two are played.
	rehearsalWork = 30_000
	// A rehearsal lasts for rehearsalLength, or for so many of the longest session.
	rehearsalLength   = 10 * time.Minute
	rehearsalSessions = 20
)

// rehearse returns nil if the mocks can tell nothing. The note is for either case.
func rehearse(in Input, w *walker) (e *evidence, note string) {
	sim := in.Simulation
	mocked, bare := splitByMock(sim)
	switch {
	case len(mocked) == 0:
		return nil, ""
	case sim.MissingMocks().HasErrors():
		return nil, "No rehearsal: a result that is read has no mock. `simload rehearse` shows which."
	}
	length := rehearsalLength
	for _, p := range sim.Populations {
		if mean, _ := w.session(p).length.spread(); mean*rehearsalSessions > length.Seconds() {
			length = time.Duration(min(mean*rehearsalSessions, farthest.Seconds()) * float64(time.Second))
		}
	}
	options := rehearsal.Options{MaxWork: rehearsalWork, Getenv: in.Getenv, Abandon: in.Canceled}
	small := miniature(sim, min(length, sim.End))
	result := rehearsal.Run(small, options)
	if shorter := result.Run.Elapsed / 2; result.Cut && result.Err == nil && shorter > 0 {
		small = miniature(sim, shorter)
		result = rehearsal.Run(small, options)
	}
	e = &evidence{basis: state.FromRehearsal, tally: result.Tally, joins: map[string]float64{}}
	e.summary = result.Tally.Summarize(result.Run.Elapsed, sim.Declared)
	switch {
	case result.Err != nil || result.Mistake != nil:
		return nil, "The rehearsal is passed over: an expression failed. `simload rehearse` shows which."
	case result.Cut && result.Run.Live.Count < rehearsalWork/4:
		return nil, "The rehearsal is passed over: it takes too long for a plan."
	}
	for _, p := range small.Populations {
		e.joins[p.Name] = p.Load.At(0)
	}
	if len(bare) > 0 {
		note = "In the rehearsal, these have no mock and take " + rehearsal.DefaultLatency.String() + ": " + strings.Join(bare, ", ") + "."
	}
	return e, note
}

func splitByMock(sim *program.Simulation) (mocked, bare []string) {
	for _, a := range sim.Actions {
		switch {
		case a.Mock != program.Mock{}:
			mocked = append(mocked, a.Name)
		case a.Provider != nil:
			bare = append(bare, a.Name)
		}
	}
	slices.Sort(bare)
	return mocked, slices.Compact(bare)
}

// miniature is a simulation at a small and steady load, with nothing that could stop it early.
func miniature(sim *program.Simulation, length time.Duration) *program.Simulation {
	small := *sim
	small.End, small.EndsWithPopulations = length, false
	small.Limits, small.Guardrails, small.Thresholds, small.Populations = program.Limits{}, nil, nil, nil
	for _, whole := range sim.Populations {
		p := *whole
		size := fewArrivals / length.Seconds()
		if p.Model == program.Closed {
			size = float64(min(p.PeakClients(sim.End), fewClients))
		}
		p.Load, p.Curve, p.Target, p.TotalSessions, p.SpawnRate = traffic.Constant(size), "", nil, 0, 0
		small.Populations = append(small.Populations, &p)
	}
	return &small
}
