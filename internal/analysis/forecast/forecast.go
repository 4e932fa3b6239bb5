// Package forecast predicts what a run will send, and how many clients and pool items it will need.
// A figure is exact if the configuration determines it. Otherwise it is scaled from evidence,
// which is an earlier run or a rehearsal, and if there is no valid evidence it is unknown.
package forecast

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// Input is a simulation, and what else is known about it.
type Input struct {
	Simulation *program.Simulation
	// Start is when the run starts, for curves that follow the time of day.
	Start time.Time
	// Running is the run in progress that the simulation is applied to, if any.
	Running *state.Run
	// Past is the run that ChoosePastRun chose, if any, and SkippedRunNote is the note that it returned.
	Past           *PastRun
	SkippedRunNote string
	// Unusable counts each pool's spent and quarantined items.
	Unusable map[string]int
	// Getenv and Canceled are passed on in rehearsal.Options.
	Getenv   func(name string) (string, bool)
	Canceled func() bool
}

// Compute returns a simulation's forecast. It first uses the configuration alone. If there is evidence,
// it then checks how much of that is valid at the planned load, and computes the figures again with it.
func Compute(in Input) *state.RunForecast {
	sim, an := in.Simulation, newAnalyzer(in.Simulation)
	result := &state.RunForecast{BehaviorDigest: behaviorDigest(sim), ProvidersDigest: providersDigest(sim)}
	f := newForecaster(in, an, nil)
	f.fill(result)
	var ev *evidence
	var notes []string
	if f.hasUnknown {
		notes = append(notes, in.SkippedRunNote)
	}
	if past := in.Past; past != nil {
		summary := past.Metrics.SummarizeSent(past.Run.Elapsed, past.Run.Declared)
		ev = &evidence{basis: state.FromLastRun, summary: summary, recorded: past.Metrics, joins: past.Run.Forecast.Joins}
	} else if f.hasUnknown {
		var note string
		ev, note = rehearse(in, an)
		notes = append(notes, note)
	}
	if ev != nil {
		var invalidNotes []string
		ev.validity, invalidNotes = newForecaster(in, an, ev).validateEvidence()
		f = newForecaster(in, an, ev)
		f.fill(result)
		if f.hasUnknown {
			notes = append(notes, invalidNotes...)
		}
	}
	if in.Past != nil && f.usedEvidence {
		result.Figures.Run = in.Past.Run.ID
		if !in.Past.Run.Phase.Ended() {
			notes = append(notes, "That run is still going.")
		}
	}
	notes = append(notes, result.Figures.Notes...)
	result.Figures.Notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	return result
}

// forecaster computes the figures once, with or without evidence.
type forecaster struct {
	Input
	basis       state.Basis
	populations []*population
	profiles    []profile
	// limitCertainty multiplies counts and rates: it is 1, or unknown (NaN) if a limit will throttle the load.
	limitCertainty figure
	// countsValid is false if faults will change the counts.
	countsValid bool
	notes       []string
	// hasUnknown is set once a figure is output as unknown, and usedEvidence once any is output as an estimate.
	hasUnknown, usedEvidence bool
}

func newForecaster(in Input, an *analyzer, ev *evidence) *forecaster {
	f, sim := &forecaster{Input: in, limitCertainty: exact(1)}, in.Simulation
	if ev != nil {
		f.basis = ev.basis
	}
	for _, spec := range sim.Populations {
		p := &population{
			grace: sim.Grace, observed: ev.observe(spec, sim.Grace), onStart: an.behavior(spec.Client.OnStart),
			session: an.session(spec), background: an.background(spec.Client), onStop: an.behavior(spec.Client.OnStop),
		}
		p.load = newLoad(sim, spec, in.Start, p.session, p.observed)
		f.populations = append(f.populations, p)
	}
	if sim.EndsWithPopulations {
		endTogether(f.populations)
	}
	var from time.Duration
	if in.Running != nil {
		from = in.Running.Elapsed
	}
	var aligned bool
	f.profiles, aligned = newProfiles(f.populations, from)
	if !aligned {
		f.notes = append(f.notes, "Peaks are upper bounds: they assume that all populations peak at the same time.")
	}
	f.checkClientLimits()
	return f
}

// output converts a figure for the forecast, and records whether it was unknown or an estimate.
func (f *forecaster) output(x figure) (*float64, state.Basis) {
	f.hasUnknown = f.hasUnknown || !x.known()
	f.usedEvidence = f.usedEvidence || x.isEstimate()
	return x.output(f.basis)
}

func (f *forecaster) fill(result *state.RunForecast) {
	sim, end := f.Simulation, f.duration()
	out := state.Forecast{Action: map[string]state.ActionForecast{}}
	out.HasTotals = f.Running == nil && (sim.Ends() || sim.Limits.MaxDuration > 0)
	if end.known() || out.HasTotals {
		out.DurationS, _ = f.output(end)
	}
	demands, total := f.demands()
	f.countsValid = !faultsChangeCounts(sim.Faults, end.value)
	if !f.countsValid {
		f.notes = append(f.notes,
			"Faults will change the counts, which are known after apply. Peaks are those without a fault.")
	}
	if _, rate := f.sum(total); sim.Limits.MaxPerSecond > 0 && rate.value > sim.Limits.MaxPerSecond*(1+negligible) {
		f.noteLimit("The load asks for %s actions/s, and max_per_second allows %s.",
			termfmt.Number(rate.value), termfmt.Number(sim.Limits.MaxPerSecond))
	}
	out.Pool = f.poolNeeds(demands, out.HasTotals)
	out.ActionForecast = f.actionForecast(total, out.HasTotals)
	for action, parts := range demands {
		out.Action[action] = f.actionForecast(parts, out.HasTotals)
	}
	out.PeakClients, out.ClientsBasis = f.output(f.peakClients(func(*population) bool { return true }))
	out.Notes = f.notes
	if run := f.Running; run != nil {
		out.Now = &state.CurrentLoad{PerSecond: run.Live.PerSecond, Clients: run.Level().Active}
	}
	result.Figures, result.Joins, result.Levels = out, map[string]float64{}, map[string]state.LoadLevel{}
	for _, p := range f.populations {
		result.Levels[p.Name] = p.level()
		if p.Model == program.Closed {
			result.Joins[p.Name] = p.joins().or(estimate(p.curve.Peak(p.end))).value
		}
	}
}

// demands returns how much is sent of each action, and of all together. The slices are indexed by population.
func (f *forecaster) demands() (byAction map[string][]demand, total []demand) {
	byAction, total = map[string][]demand{}, make([]demand, len(f.populations))
	var rare, contradicted []string
	for i, p := range f.populations {
		for _, action := range f.Simulation.Declared.Actions[p.Name] {
			best := p.demand(action)
			reported := best
			if f.basis == state.FromLastRun && p.isContradicted(action) {
				contradicted = append(contradicted, action)
				reported = unknownDemand()
			} else if best.isEstimate() && p.observed != nil && !p.hasEnoughSamples(action) {
				rare = append(rare, action)
				reported = best.exactPart()
			}
			if byAction[action] == nil {
				byAction[action] = make([]demand, len(f.populations))
			}
			byAction[action][i] = reported
			if p.isMinor(action) {
				reported = best
			}
			total[i] = total[i].plus(reported)
		}
	}
	f.noteActions("Too few of these were seen to estimate from: %s.", rare)
	f.noteActions("Failures changed how often the last run sent these, so they have no figure: %s.", contradicted)
	return byAction, total
}

func (f *forecaster) noteActions(format string, actions []string) {
	if len(actions) > 0 {
		slices.Sort(actions)
		f.notes = append(f.notes, fmt.Sprintf(format, strings.Join(slices.Compact(actions), ", ")))
	}
}

// duration returns the run's length in seconds, without the drain.
func (f *forecaster) duration() figure {
	sim := f.Simulation
	end, endCertainty := sim.End, exact(1)
	if sim.EndsWithPopulations {
		end = 0
		for _, p := range f.populations {
			end, endCertainty = max(end, p.end), endCertainty.times(p.endCertainty)
		}
	} else if sim.Limits.MaxDuration > 0 {
		end = min(end, sim.Limits.MaxDuration)
	}
	if end > maxTime {
		return exact(unknown)
	}
	return exact(end.Seconds()).times(endCertainty)
}

// sum adds up one demand for each population, and returns the total count and the peak rate.
func (f *forecaster) sum(parts []demand) (count, rate figure) {
	var terms []term
	for i, d := range parts {
		certainty, sampled := f.populations[i].certainty, f.profiles[i]
		count = count.plus(d.count)
		terms = append(terms, term{d.rate.times(certainty), sampled.load}, term{d.perJoin.times(certainty), sampled.joins})
	}
	return count.times(f.limitCertainty), peak(terms).times(f.limitCertainty)
}

func (f *forecaster) actionForecast(parts []demand, hasTotals bool) (e state.ActionForecast) {
	count, rate := f.sum(parts)
	if hasTotals && f.countsValid {
		e.Count, e.CountBasis = f.output(count)
	}
	// An action that is sent only in on_stop has a count, but no rate that follows from the curves.
	if rate.value != 0 || count.value == 0 {
		e.PeakPerSecond, e.PeakBasis = f.output(rate)
	}
	return e
}

func (f *forecaster) peakClients(include func(*population) bool) figure {
	var terms []term
	for i, p := range f.populations {
		if include(p) {
			terms = append(terms, term{p.certainty.times(figure{1, p.Model == program.Open}), f.profiles[i].clients})
		}
	}
	return peak(terms).ceil()
}

// noteLimit records that a limit will throttle the load, which makes counts and rates unknown.
func (f *forecaster) noteLimit(format string, args ...any) {
	f.limitCertainty = exact(unknown)
	f.notes = append(f.notes, fmt.Sprintf(format, args...)+" What gets through is known after apply.")
}

// checkClientLimits finds the open populations that need more clients at once than max_clients or their pool
// allows. Even without evidence, think times alone can show that.
func (f *forecaster) checkClientLimits() {
	for _, p := range f.populations {
		if p.Model == program.Closed {
			continue
		}
		clients := f.peakClients(func(other *population) bool { return other == p }).or(estimate(p.minClients()))
		capacity, limit := p.MaxClients, "max_clients"
		if overall := f.Simulation.Limits.MaxClients; overall > 0 {
			capacity = min(capacity, overall)
		}
		if p.Pool != nil && f.usableItems(p.Pool) < capacity {
			capacity, limit = f.usableItems(p.Pool), "pool."+p.Pool.Name
		}
		if clients.value > float64(capacity) {
			f.noteLimit("population.%s needs about %s clients at once, and %s has room for %s.",
				p.Name, termfmt.Number(clients.ceil().value), limit, termfmt.Count(int64(capacity)))
		}
	}
}

func (f *forecaster) usableItems(itemPool *program.Pool) int {
	return max(len(itemPool.Keys)-f.Unusable[itemPool.Name], 0)
}

// poolNeeds returns how many items each pool needs: the most held at once or, without reuse, all that are ever used.
func (f *forecaster) poolNeeds(demands map[string][]demand, hasTotals bool) map[string]state.PoolNeed {
	pools, used := map[string]*program.Pool{}, map[string]figure{}
	for _, p := range f.populations {
		if p.Pool != nil {
			pools[p.Pool.Name], used[p.Pool.Name] = p.Pool, used[p.Pool.Name].plus(p.totalClients())
		}
	}
	taken, done := map[string]bool{}, map[string]bool{}
	for _, a := range f.Simulation.Actions {
		if len(a.Take) == 0 || done[a.Name] {
			continue
		}
		count, _ := f.sum(demands[a.Name])
		done[a.Name] = true
		if demands[a.Name] == nil {
			count = exact(unknown) // the action sends nothing, so it has no demand to count
		}
		for _, itemPool := range a.Take {
			pools[itemPool.Name], used[itemPool.Name], taken[itemPool.Name] = itemPool, used[itemPool.Name].plus(count), true
		}
	}
	needs := map[string]state.PoolNeed{}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		need, needed := state.PoolNeed{Usable: f.usableItems(pools[name])}, exact(unknown)
		if !pools[name].Reuse && hasTotals {
			needed = used[name].ceil()
			if needed.value > float64(need.Usable) {
				f.noteLimit("pool.%s will run out.", name)
			}
		} else if pools[name].Reuse && !taken[name] {
			needed = f.peakClients(func(p *population) bool { return p.Pool != nil && p.Pool.Name == name })
		}
		need.Needed, need.Basis = f.output(needed)
		needs[name] = need
	}
	return needs
}
