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
	// IsLeftAsItIs is set if the plan does not cover the simulation, so that Running may follow another configuration.
	IsLeftAsItIs bool
	// Past is the run that ChoosePastRun chose, if any, and SkippedRunNote is the note that it returned.
	Past           *PastRun
	SkippedRunNote string
	// Unusable counts each pool's spent and quarantined items.
	Unusable map[string]int
	// Getenv and Canceled are passed on in rehearsal.Options.
	Getenv   func(name string) (string, bool)
	Canceled func() bool
}

// forecaster computes the figures once, with or without evidence.
type forecaster struct {
	*member
	// basis is that of the member's own evidence.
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

func newForecaster(m *member, queues *network) *forecaster {
	f, sim, an := &forecaster{member: m, limitCertainty: exact(1)}, m.Simulation, m.analyzer
	if m.evidence != nil {
		f.basis = m.evidence.basis
	}
	for _, spec := range sim.Populations {
		p := &population{
			grace: sim.Grace, observed: m.evidence.observe(spec, sim.Grace), onStart: an.behavior(spec.Client.OnStart),
			session: an.session(spec), background: an.background(spec.Client), onStop: an.behavior(spec.Client.OnStop),
			queues: queues.uses[spec],
		}
		if m.evidence != nil {
			p.measured = m.evidence.summary.Population[spec.Name]
		}
		if p.queues.takes() && p.queues.isModeled {
			p.taker = &taker{population: p, in: f}
		}
		p.load = newLoad(sim, spec, m.Start, p.session, p.observed)
		f.populations = append(f.populations, p)
	}
	if sim.EndsWithPopulations {
		endTogether(f.populations)
	}
	return f
}

func (f *forecaster) takers() (takers []*taker) {
	for _, p := range f.populations {
		if p.taker != nil {
			takers = append(takers, p.taker)
		}
	}
	return takers
}

// isThrottled reports whether fill has found that a limit or a fault will change the load.
func (f *forecaster) isThrottled() bool { return !f.limitCertainty.known() || !f.countsValid }

func (f *forecaster) sampleProfiles() {
	var aligned bool
	f.profiles, aligned = newProfiles(f.populations, f.clock(0))
	if !aligned {
		f.notes = append(f.notes, "Peaks are upper bounds: they assume that all populations peak at the same time.")
	}
}

// output converts a figure for the forecast, and records whether it was unknown or an estimate.
func (f *forecaster) output(x figure) (*float64, state.Basis) {
	f.hasUnknown = f.hasUnknown || !x.known()
	f.usedEvidence = f.usedEvidence || x.isEstimate()
	if f.source == nil {
		return x.output("")
	}
	return x.output(f.source.evidence.basis)
}

// fill computes the member's result. The queue model must have been solved.
func (f *forecaster) fill() {
	f.sampleProfiles()
	f.checkClientLimits()
	sim, result, end := f.Simulation, f.result, f.duration()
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
	doubted := map[doubt][]string{}
	for i, p := range f.populations {
		for _, action := range f.Simulation.Declared.Actions[p.Name] {
			reported, doubt := f.reportedDemand(p, action)
			doubted[doubt] = append(doubted[doubt], action)
			if byAction[action] == nil {
				byAction[action] = make([]demand, len(f.populations))
			}
			byAction[action][i] = reported
			if p.isMinor(action) {
				reported = p.demand(action)
			}
			total[i] = total[i].plus(reported)
		}
	}
	f.noteActions("Too few of these were seen to estimate from: %s.", doubted[tooRare])
	f.noteActions("Failures changed how often the last run sent these, so they have no figure: %s.", doubted[contradicted])
	return byAction, total
}

// doubt is why the best figures of an action are not reported.
type doubt int

const (
	noDoubt doubt = iota
	tooRare
	contradicted
)

// reportedDemand is population.demand, less what the evidence does not support.
func (f *forecaster) reportedDemand(p *population, action string) (demand, doubt) {
	best := p.demand(action)
	switch {
	case p.taker != nil && p.queues.isHeldUp(action): // taker.perTake makes the same checks
	case f.basis == state.FromLastRun && p.isContradicted(action):
		return unknownDemand(), contradicted
	case best.isEstimate() && p.observed != nil && !p.hasEnoughSamples(action):
		return best.exactPart(), tooRare
	}
	return best, noDoubt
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
		terms = append(terms, term{d.rate.times(certainty), sampled.load}, term{d.perJoin.times(certainty), sampled.joins},
			term{d.perTake, sampled.takes})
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
		if p.taker != nil {
			clients = clients.or(estimate(0)).plus(estimate(p.taker.fewestWaiting()))
		}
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
