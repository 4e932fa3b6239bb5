package planner

import (
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/state"
)

const forcesReplacement = "forces replacement"

// requested is the reason for a replacement that Desired.Replace asks for.
var requested = item{action: Update, name: "-replace", note: forcesReplacement}

// run is a simulation's latest run at the moment of planning. Its Running is
// zero if there never was one.
type run struct {
	CurrentRun
	occasion
	// live says that it can still be changed in place.
	live    bool
	elapsed time.Duration
}

// occasion is what is asked of a simulation, and when.
type occasion struct {
	name    string
	want    Simulation
	replace []string
	// changedEnv names the variables of env() that have new values.
	changedEnv []string
	now        time.Time
}

// fresh returns a run that would start now.
func (r run) fresh() run { return run{occasion: r.occasion} }

func observe(c Current, o occasion) run {
	latest, ok := c.Simulations[o.name]
	r := run{CurrentRun: latest, occasion: o}
	if !ok {
		return r
	}
	// The halt is in force even if the run's record has yet to catch up.
	if c.Halted && !state.Phase(r.Phase).Ended() {
		r.Phase = string(state.Halted)
	}
	phase := state.Phase(r.Phase)
	r.live = !phase.Ended() && phase != state.Draining
	if !r.StartedAt.IsZero() {
		r.elapsed = max(o.now.Sub(r.StartedAt), 0)
	}
	return r
}

// age is such as "running for 12m".
func (r run) age() string {
	if r.StartedAt.IsZero() {
		return r.Phase
	}
	unit := time.Second
	if r.elapsed >= 10*time.Minute {
		unit = time.Minute
	}
	return "running for " + value.FormatDuration(r.elapsed.Truncate(unit))
}

func diffSimulation(want *Simulation, r run) (item, bool) {
	switch {
	case want == nil && !r.live:
		return item{}, false
	case want == nil:
		return item{action: Delete, value: r.age(), parts: diffPopulations(&Simulation{}, r)}, true
	case !r.live:
		return newRun(want, r), true
	case seedText(want.Seed) != seedText(r.Applied.Seed), r.forced():
		return replacedRun(want, r), true
	}
	parts := slices.Concat(
		diffOwnSettings(want, r),
		diffPopulations(want, r),
		diffDefinitions(r.Applied.Definitions, want.Definitions),
	)
	return item{action: Update, value: r.age(), parts: parts}, len(parts) > 0
}

func (r run) forced() bool { return overlap(r.replace, simulationAddresses(r.name)) }

func newRun(want *Simulation, r run) item {
	it := item{action: Create, value: "runs " + want.length()}
	if want.Duration != nil && !want.EndsWithSessions {
		it.value = "runs for " + want.length()
	}
	switch state.Phase(r.Phase) {
	case state.Finished:
		it.warning = "A new run: the last one finished."
	case state.Halted:
		it.warning = "A new run: the last one was halted."
	case state.Draining:
		it.warning = "A new run, after the drain: the last one is still draining."
	case state.Lost:
		it.warning = "Drift: the last run was lost, as its agent died. This is a new run."
	default:
	}
	if want.Seed != nil {
		it.parts = append(it.parts, item{action: Create, name: "seed", value: seedText(want.Seed)})
	}
	it.parts = slices.Concat(it.parts, diffSettings("", nil, want.Settings), diffSettings("params.", nil, want.Params),
		diffPopulations(want, r.fresh()), governing(want.Definitions))
	return it
}

func replacedRun(want *Simulation, r run) item {
	reasons := changed("seed", seedText(r.Applied.Seed), seedText(want.Seed), forcesReplacement)
	if r.forced() {
		reasons = append(reasons, requested)
	}
	// The new run's clock starts again, so no duration has passed for it.
	parts := slices.Concat(reasons, diffOwnSettings(want, run{CurrentRun: r.CurrentRun, occasion: r.occasion}))
	for _, name := range union(want.Populations, r.Applied.Populations) {
		old, next := find(r.Applied.Populations, name), find(want.Populations, name)
		var it item
		if next == nil {
			it = deletedPopulation(name, old, r)
		} else if it = newPopulation(next, r.fresh()); old != nil {
			it.action = Replace
		}
		parts = append(parts, asPopulation(name, it))
	}
	return item{
		action: Replace, value: r.age(),
		warning: "This run drains, then a new one starts from the beginning.",
		parts:   append(parts, diffDefinitions(r.Applied.Definitions, want.Definitions)...),
	}
}

func diffOwnSettings(want *Simulation, r run) []item {
	old := r.Applied
	duration := changed("duration", old.length(), want.length(), "")
	if len(duration) > 0 && want.Duration != nil && r.elapsed > 0 && *want.Duration <= r.elapsed {
		duration[0].warning = "That time has already passed, so the run will drain."
	}
	return slices.Concat(
		duration,
		changed("grace", value.FormatDuration(old.Grace), value.FormatDuration(want.Grace), ""),
		diffSettings("", old.Settings, want.Settings),
		diffSettings("params.", old.Params, want.Params),
		changedVariables(r.changedEnv, changedUnderLoad),
	)
}

func seedText(seed *int64) string {
	if seed == nil {
		return "drawn for each run"
	}
	return strconv.FormatInt(*seed, 10)
}

// length is such as "1h" or "until destroyed".
func (s *Simulation) length() string {
	switch {
	case s.EndsWithSessions && s.Duration != nil:
		return "until total_sessions is reached, " + value.FormatDuration(*s.Duration) + " at most"
	case s.EndsWithSessions:
		return "until total_sessions is reached"
	case s.Duration == nil:
		return "until destroyed"
	}
	return value.FormatDuration(*s.Duration)
}
