// Package forecast says what a run will send, and how many clients and pool
// items it will need. A figure is exact where the configuration decides it, else
// scaled from an earlier run or a rehearsal, else unknown.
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

// Input is a simulation, and what else is known of it.
type Input struct {
	Simulation *program.Simulation
	// Start is the zero of the run's clock, for curves that follow a wall clock.
	Start time.Time
	// Running is the run that the simulation is applied to, if it is under way.
	Running *state.Run
	// Past is the run that Choose chose, if any, and SkippedRunNote what else it said.
	Past           *PastRun
	SkippedRunNote string
	// Unusable counts each pool's spent and quarantined items.
	Unusable map[string]int
	// Getenv and Abandon are for the rehearsal, as in its options.
	Getenv   func(name string) (string, bool)
	Canceled func() bool
}

// Compute returns a simulation's forecast. It turns to evidence for what the configuration leaves
// open, and gives no figure where the evidence does not hold at the planned load.
func Compute(in Input) *state.RunForecast {
	sim, w := in.Simulation, newWalker(in.Simulation)
	o := &state.RunForecast{BehaviorDigest: conduct(sim), ProvidersDigest: providersDigest(sim)}
	f := newForecaster(in, w, nil)
	f.fill(o)
	var seen *evidence
	var notes []string
	if f.open {
		notes = append(notes, in.SkippedRunNote)
	}
	if past := in.Past; past != nil {
		summary := past.Tally.Summarize(past.Run.Elapsed, past.Run.Declared)
		seen = &evidence{basis: state.FromLastRun, summary: summary, tally: past.Tally, joins: past.Run.Forecast.Joins}
	} else if f.open {
		var note string
		seen, note = rehearse(in, w)
		notes = append(notes, note)
	}
	if seen != nil {
		var doubts []string
		seen.relied, doubts = newForecaster(in, w, seen).weigh()
		f = newForecaster(in, w, seen)
		f.fill(o)
		if f.open {
			notes = append(notes, doubts...)
		}
	}
	if in.Past != nil && f.used {
		o.Figures.Run = in.Past.Run.ID
		if !in.Past.Run.Phase.Ended() {
			notes = append(notes, "That run is still going.")
		}
	}
	o.Figures.Notes = slices.DeleteFunc(append(notes, o.Figures.Notes...), func(note string) bool { return note == "" })
	return o
}

type forecaster struct {
	Input
	basis       state.Basis
	populations []*population
	profiles    []profile
	// sure is 1, or unknown if a limit will hold the load back.
	sure figure
	// sureOfCounts is unset if faults will change them.
	sureOfCounts bool
	notes        []string
	// open is set once a figure is left unknown, and used once one has taken evidence.
	open, used bool
}

func newForecaster(in Input, w *walker, seen *evidence) *forecaster {
	f, sim := &forecaster{Input: in, sure: exactly(1)}, in.Simulation
	if seen != nil {
		f.basis = seen.basis
	}
	var loads []*load
	for _, spec := range sim.Populations {
		p := &population{
			grace: sim.Grace, seen: seen.of(spec, sim.Grace),
			onStart: w.pass(spec.Client.OnStart), session: w.session(spec), polls: w.polls(spec.Client), onStop: w.pass(spec.Client.OnStop),
		}
		p.load = newLoad(sim, spec, in.Start, p.session, p.seen)
		f.populations, loads = append(f.populations, p), append(loads, p.load)
	}
	if sim.EndsWithPopulations {
		endTogether(loads)
	}
	var from time.Duration
	if in.Running != nil {
		from = in.Running.Elapsed
	}
	var together bool
	if f.profiles, together = profiles(f.populations, from); !together {
		f.notes = append(f.notes, "Peaks are upper bounds: each population is taken at its own.")
	}
	f.checkRoom()
	return f
}

func (f *forecaster) publish(x figure) (*float64, state.Basis) {
	f.open, f.used = f.open || !x.known(), f.used || x.known() && x.estimated
	return x.publish(f.basis)
}

func (f *forecaster) fill(o *state.RunForecast) {
	out := state.Forecast{Action: map[string]state.ActionForecast{}}
	end := f.duration()
	if out.Counted = f.Running == nil && (f.Simulation.Ends() || f.Simulation.Limits.MaxDuration > 0); end.known() || out.Counted {
		out.DurationS, _ = f.publish(end)
	}
	demands, total := f.demands()
	f.sureOfCounts = !faulty(f.Simulation.Faults, end.value)
	if !f.sureOfCounts {
		f.notes = append(f.notes,
			"Faults will change the counts, which are known after apply. Peaks are those without a fault.")
	}
	if _, rate := f.sum(total); f.Simulation.Limits.MaxPerSecond > 0 && rate.value > f.Simulation.Limits.MaxPerSecond*(1+negligible) {
		f.holdBack("The load asks for %s actions/s, and max_per_second allows %s.", termfmt.Number(rate.value), termfmt.Number(f.Simulation.Limits.MaxPerSecond))
	}
	out.Pool = f.pools(demands, out.Counted)
	out.ActionForecast = f.expect(total, out.Counted)
	for action, parts := range demands {
		out.Action[action] = f.expect(parts, out.Counted)
	}
	out.PeakClients, out.ClientsBasis = f.publish(f.peakClients(func(*population) bool { return true }))
	out.Now, out.Notes = present(f.Running), f.notes
	o.Figures, o.Joins, o.Levels = out, map[string]float64{}, map[string]state.LoadLevel{}
	for _, p := range f.populations {
		o.Levels[p.Name] = p.level()
		if p.Model == program.Closed {
			o.Joins[p.Name] = p.joins().or(about(p.curve.Peak(p.end))).value
		}
	}
}

// demands returns each action's, and those of all actions together, by population.
func (f *forecaster) demands() (byAction map[string][]demand, total []demand) {
	byAction, total = map[string][]demand{}, make([]demand, len(f.populations))
	var rare, contradicted []string
	for i, p := range f.populations {
		for _, action := range f.Simulation.Declared.Actions[p.Name] {
			best := p.demand(action)
			given := best
			if f.basis == state.FromLastRun && p.contradicted(action) {
				contradicted, given = append(contradicted, action), unknownDemand()
			} else if best.estimated() && p.seen != nil && !p.seenEnough(action) {
				rare, given = append(rare, action), best.exactPart()
			}
			if byAction[action] == nil {
				byAction[action] = make([]demand, len(f.populations))
			}
			byAction[action][i] = given
			if p.isSlight(action) {
				given = best
			}
			total[i] = total[i].plus(given)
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

func present(run *state.Run) *state.CurrentLoad {
	if run == nil {
		return nil
	}
	now := &state.CurrentLoad{PerSecond: run.Live.PerSecond}
	for _, level := range run.Populations {
		now.Clients += level.Active
	}
	return now
}

// duration leaves out the drain.
func (f *forecaster) duration() figure {
	sim := f.Simulation
	end, ends := sim.End, exactly(1)
	if sim.EndsWithPopulations {
		end = 0
		for _, p := range f.populations {
			end, ends = max(end, p.end), ends.times(p.ends)
		}
	} else if sim.Limits.MaxDuration > 0 {
		end = min(end, sim.Limits.MaxDuration)
	}
	if end > farthest {
		return exactly(unknown)
	}
	return exactly(end.Seconds()).times(ends)
}

// sum takes demands by population.
func (f *forecaster) sum(parts []demand) (count, rate figure) {
	var terms []term
	for i, d := range parts {
		scale := f.populations[i].scale
		count = count.plus(d.count)
		terms = append(terms, term{d.rate.times(scale), f.profiles[i].load}, term{d.perJoin.times(scale), f.profiles[i].joins})
	}
	return count.times(f.sure), peak(terms).times(f.sure)
}

func (f *forecaster) expect(parts []demand, counted bool) (e state.ActionForecast) {
	count, rate := f.sum(parts)
	if counted && f.sureOfCounts {
		e.Count, e.CountBasis = f.publish(count)
	}
	// What is sent only as clients leave has no rate that the curves decide.
	if rate.value != 0 || count.value == 0 {
		e.PeakPerSecond, e.PeakBasis = f.publish(rate)
	}
	return e
}

func (f *forecaster) peakClients(among func(*population) bool) figure {
	var terms []term
	for i, p := range f.populations {
		if among(p) {
			terms = append(terms, term{p.scale.times(figure{1, p.Model == program.Open}), f.profiles[i].present})
		}
	}
	return peak(terms).whole()
}

func (f *forecaster) holdBack(format string, args ...any) {
	f.sure, f.notes = exactly(unknown), append(f.notes, fmt.Sprintf(format, args...)+" What gets through is known after apply.")
}

// checkRoom looks for arrivals that would find none. Even sessions of nothing but their think times can fill it.
func (f *forecaster) checkRoom() {
	for _, p := range f.populations {
		if p.Model == program.Closed {
			continue
		}
		clients := f.peakClients(func(other *population) bool { return other == p }).or(about(p.thinkers()))
		room, limit := p.MaxClients, "max_clients"
		if all := f.Simulation.Limits.MaxClients; all > 0 {
			room = min(room, all)
		}
		if p.Pool != nil && f.usable(p.Pool) < room {
			room, limit = f.usable(p.Pool), "pool."+p.Pool.Name
		}
		if clients.value > float64(room) {
			f.holdBack("population.%s needs about %s clients at once, and %s has room for %s.", p.Name, termfmt.Number(clients.whole().value), limit, termfmt.Count(int64(room)))
		}
	}
}

func (f *forecaster) usable(pool *program.Pool) int {
	return max(len(pool.Keys)-f.Unusable[pool.Name], 0)
}

// pools needs the items that are held at once, or all that are ever used if they are not reused.
func (f *forecaster) pools(demands map[string][]demand, counted bool) map[string]state.PoolNeed {
	pools, used := map[string]*program.Pool{}, map[string]figure{}
	for _, p := range f.populations {
		if p.Pool != nil {
			pools[p.Pool.Name], used[p.Pool.Name] = p.Pool, used[p.Pool.Name].plus(p.clients())
		}
	}
	taken, done := map[string]bool{}, map[string]bool{}
	for _, a := range f.Simulation.Actions {
		if len(a.Take) == 0 || done[a.Name] {
			continue
		}
		count, _ := f.sum(demands[a.Name])
		if done[a.Name] = true; demands[a.Name] == nil {
			count = exactly(unknown) // it is not sent, and so not counted
		}
		for _, pool := range a.Take {
			pools[pool.Name], used[pool.Name], taken[pool.Name] = pool, used[pool.Name].plus(count), true
		}
	}
	needs := map[string]state.PoolNeed{}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		need, needed := state.PoolNeed{Has: f.usable(pools[name])}, exactly(unknown)
		if !pools[name].Reuse && counted {
			if needed = used[name].whole(); needed.value > float64(need.Has) {
				f.holdBack("pool.%s will run out.", name)
			}
		} else if pools[name].Reuse && !taken[name] {
			needed = f.peakClients(func(p *population) bool { return p.Pool != nil && p.Pool.Name == name })
		}
		need.Needed, need.Basis = f.publish(needed)
		needs[name] = need
	}
	return needs
}
