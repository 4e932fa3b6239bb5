package planner

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/state"
)

const forcesReplacement = "forces replacement"

// replaceRequested is the reason line for a replacement that Desired.Replace asks for.
var replaceRequested = line{action: Update, name: "-replace", note: forcesReplacement}

// run is a simulation's latest run, with what is wanted of it. Its CurrentRun is zero if there never was a run.
type run struct {
	CurrentRun
	request
	// live is set if the run can still be changed in place.
	live    bool
	elapsed time.Duration
}

// request is what is desired of a simulation, and when.
type request struct {
	name    string
	want    Simulation
	replace []string
	// changedEnv names the environment variables that have new values.
	changedEnv []string
	now        time.Time
}

// restarted returns a run that would start now.
func (r run) restarted() run { return run{request: r.request} }

func latestRun(c Current, req request) run {
	latest, ok := c.Simulations[req.name]
	r := run{CurrentRun: latest, request: req}
	if !ok {
		return r
	}
	// A halt applies even if the run's record does not show it yet.
	if c.Halted && !state.Phase(r.Phase).Ended() {
		r.Phase = string(state.Halted)
	}
	phase := state.Phase(r.Phase)
	r.live = !phase.Ended() && phase != state.Draining
	if !r.StartedAt.IsZero() {
		r.elapsed = max(req.now.Sub(r.StartedAt), 0)
	}
	return r
}

// age returns a text such as "running for 12m".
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

func diffSimulation(want *Simulation, r run) (line, bool) {
	switch {
	case want == nil && !r.live:
		return line{}, false
	case want == nil:
		return line{action: Delete, value: r.age(), children: diffPopulations(&Simulation{}, r)}, true
	case !r.live:
		return newRun(want, r), true
	}
	if reasons := r.replacementReasons(want); len(reasons) > 0 {
		return replacedRun(want, r, reasons), true
	}
	parts := slices.Concat(
		diffOwnSettings(want, r),
		diffPopulations(want, r),
		diffDefinitions(r.Applied.Definitions, want.Definitions),
	)
	return line{action: Update, value: r.age(), children: parts}, len(parts) > 0
}

// sendsTo is the name of the line that shows a simulation's old and new endpoints.
const sendsTo = "sends to"

// replacementReasons returns a line for each reason why a live run cannot be changed in place.
func (r run) replacementReasons(want *Simulation) []line {
	reasons := slices.Concat(
		compareEndpoints(r.Applied.Endpoints, want.Endpoints).lines(sendsTo, forcesReplacement),
		diffValue("seed", seedText(r.Applied.Seed), seedText(want.Seed), forcesReplacement),
	)
	if sharesAny(r.replace, simulationAddresses(r.name)) {
		reasons = append(reasons, replaceRequested)
	}
	return reasons
}

func newRun(want *Simulation, r run) line {
	ln := line{action: Create, value: "runs " + want.length()}
	if want.Duration != nil && !want.EndsWithSessions {
		ln.value = "runs for " + want.length()
	}
	switch state.Phase(r.Phase) {
	case state.Finished:
		ln.warning = "A new run: the last one finished."
	case state.Halted:
		ln.warning = "A new run: the last one was halted."
	case state.Draining:
		ln.warning = "A new run, after the drain: the last one is still draining."
	case state.Lost:
		ln.warning = "Drift: the last run was lost, as its agent died. This is a new run."
	default:
	}
	if want.Seed != nil {
		ln.children = append(ln.children, line{action: Create, name: "seed", value: seedText(want.Seed)})
	}
	ln.children = slices.Concat(ln.children, diffSettings("", nil, want.Settings),
		diffSettings("params.", nil, want.Params),
		diffPopulations(want, r.restarted()), runWideLines(want.Definitions))
	return ln
}

func replacedRun(want *Simulation, r run, reasons []line) line {
	// The new run starts at time 0, so elapsed is left out here.
	own := diffOwnSettings(want, run{CurrentRun: r.CurrentRun, request: r.request})
	parts := slices.Concat(reasons, dropRunNotes(own))
	for _, name := range sortedUnion(want.Populations, r.Applied.Populations) {
		old, next := lookup(r.Applied.Populations, name), lookup(want.Populations, name)
		var ln line
		if next == nil {
			ln = deletedPopulation(name, old, r)
		} else {
			ln = newPopulation(next, r.restarted())
		}
		if old != nil && next != nil {
			ln.action = Replace
		}
		parts = append(parts, asPopulation(name, ln))
	}
	return line{
		action: Replace, value: r.age(),
		warning:  "This run drains, then a new one starts from the beginning.",
		children: append(parts, dropRunNotes(diffDefinitions(r.Applied.Definitions, want.Definitions))...),
	}
}

func diffOwnSettings(want *Simulation, r run) []line {
	old := r.Applied
	duration := diffValue("duration", old.length(), want.length(), "")
	if len(duration) > 0 && want.Duration != nil && r.elapsed > 0 && *want.Duration <= r.elapsed {
		duration[0].warning = "That time has already passed, so the run will drain."
	}
	return slices.Concat(
		duration,
		diffValue("grace", value.FormatDuration(old.Grace), value.FormatDuration(want.Grace), ""),
		diffSettings("", old.Settings, want.Settings),
		diffSettings("params.", old.Params, want.Params),
		diffVariables(old.Variables, want.Variables),
		envChangeLines(r.changedEnv, changedUnderLoad),
	)
}

func seedText(seed *int64) string {
	if seed == nil {
		return "drawn for each run"
	}
	return strconv.FormatInt(*seed, 10)
}

// length returns a text such as "1h" or "until destroyed".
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

// Schedule starts a run at each firing of a cron line.
type Schedule struct {
	Cron     string        `json:"cron"`
	Timezone string        `json:"timezone,omitempty"`
	Announce time.Duration `json:"announce_ns,omitempty"`
}

func (s *Schedule) settings() []Setting {
	if s == nil {
		return nil
	}
	var settings settingList
	settings.add(true, "cron", s.Cron)
	settings.add(s.Timezone != "", "timezone", s.Timezone)
	settings.add(s.Announce > 0, "announce", value.FormatDuration(s.Announce))
	return settings
}

// diffScheduled is diffSimulation for a simulation that may have a schedule, or have one in force ("armed").
func diffScheduled(want *Simulation, r run, c Current) (line, bool) {
	applied, armed := c.Armed[r.name]
	var next *Schedule
	if want != nil {
		next = want.Schedule
	}
	ln, changed := diffSimulation(want, r)
	switch {
	case r.live && next != nil && ln.action == Replace:
		ln.warning = "This run drains, and the next starts at the next firing."
	case r.live:
	case next != nil && armed:
		armed := run{CurrentRun: CurrentRun{Applied: applied}, request: r.request}
		ln, changed = diffNextFiring(want, armed)
	case next != nil:
		ln.value, ln.warning = "at each firing, "+ln.value, ""
		if slices.Contains(c.LostSchedules, r.name) {
			ln.warning = "Drift: the schedule was lost with its agent. This arms it again."
		}
	case armed && want == nil:
		ln, changed = line{action: Delete, value: "scheduled"}, true
	case armed:
		ln.warning = "Without its schedule, it runs now."
	}
	parts := diffSettings("schedule.", applied.Schedule.settings(), next.settings())
	ln.children = append(parts, ln.children...)
	return ln, changed || len(parts) > 0
}

// diffNextFiring compares a simulation with what its schedule would run next. That is a new run, so no load jumps.
func diffNextFiring(want *Simulation, armed run) (line, bool) {
	armed.live, armed.replace = true, nil
	wouldReplace := armed.replacementReasons(want)
	armed.Applied.Seed, armed.Applied.Endpoints = want.Seed, want.Endpoints
	ln, _ := diffSimulation(want, armed)
	ln.value, ln.children = "scheduled", dropRunNotes(append(wouldReplace, ln.children...))
	return ln, len(ln.children) > 0
}

// dropRunNotes removes the notes and warnings that apply only to a run under way.
func dropRunNotes(lines []line) []line {
	for i := range lines {
		ln := &lines[i]
		ln.warning, ln.children = "", dropRunNotes(ln.children)
		if strings.HasPrefix(ln.note, valueChanged) {
			ln.note = valueChanged
		} else {
			ln.note = ""
		}
	}
	return lines
}

// firingsText lists a simulation's next firings, one a line.
func firingsText(name string, firings []time.Time) string {
	lines := []string{"Next firings of " + simulationAddress(name) + ":"}
	for _, at := range firings {
		lines = append(lines, at.Format(cron.Layout))
	}
	return strings.Join(lines, "\n      ")
}
