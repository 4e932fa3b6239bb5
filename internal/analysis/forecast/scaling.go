package forecast

import (
	"fmt"
	"math"
	"slices"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// This file decides which evidence holds at the planned load. Its margins keep an estimate within 25%.

const (
	// unevenGrowth is how much more one population may have grown than another, if they can depend on each other.
	unevenGrowth = 1.1
	// Up to nearGrowth times the measured load, even a target that was at its limit leaves an estimate near enough.
	// Beyond farGrowth, a run says nothing of the target's speed.
	nearGrowth, farGrowth = 1.2, 4
	// In between, the target must have so few requests in flight that one worker would do,
	// or the clients must spend next to none of their time on it.
	mostInFlight, mostWaiting = 0.75, 0.05
	// mostTimeChange is the share of the clients' time that a guess at the target's speed may decide.
	mostTimeChange = 0.15
	// guessedSeconds is how long an action may really take, if no mock gives its latency.
	guessedSeconds = 0.1
)

// level is a population's planned load, in clients or in arrivals a second.
func (l *load) level() state.LoadLevel {
	end := min(l.end, farthest)
	return state.LoadLevel{Mean: l.areaBy(end) / max(end.Seconds(), negligible), Peak: l.curve.Peak(l.end)}
}

// pastLevel is a population's load in the last run, and the area under it.
func (f *forecaster) pastLevel(p *population) (level state.LoadLevel, area float64) {
	run, record := f.Past.Run, f.Past.Tally.Sessions(p.Name)
	area = record.Wanted - record.Denied
	if p.Model == program.Open {
		area = float64(record.Started)
	}
	if planned, known := run.Forecast.Levels[p.Name]; known && ranItsCourse(run) && p.Target == nil {
		return planned, area
	}
	mean := area / run.Elapsed.Seconds()
	return state.LoadLevel{Mean: mean, Peak: mean}, area
}

// growth is the range of some ratios of the planned load to the measured one.
type growth struct{ low, high float64 }

func noGrowth() growth { return growth{math.Inf(1), 0} }

// with leaves out a ratio that is unknown, as that of no load to none is.
func (g growth) with(ratio float64) growth {
	if math.IsNaN(ratio) {
		return g
	}
	return growth{min(g.low, ratio), max(g.high, ratio)}
}

func (g growth) uneven() bool { return g.high > g.low*unevenGrowth }

// growth also reports whether the populations have grown alike.
func (f *forecaster) growth() (all growth, alike bool) {
	means, peaks, areas := noGrowth(), noGrowth(), noGrowth()
	for _, p := range f.populations {
		was, area := f.pastLevel(p)
		now := p.level()
		means, peaks = means.with(now.Mean/was.Mean), peaks.with(now.Peak/was.Peak)
		areas = areas.with(p.area().value / area)
	}
	all = growth{min(means.low, peaks.low), max(means.high, peaks.high)}
	return all, !means.uneven() && !peaks.uneven() && !areas.uneven()
}

// reliance is how much of one population's evidence holds.
type reliance int

const (
	onAll reliance = iota
	// onCounts leaves out how fast its sessions go.
	onCounts
	onNothing
)

// weigh finds what holds of the evidence that f has taken in full, by population. The notes say what does not.
func (f *forecaster) weigh() (relied map[string]reliance, notes []string) {
	relied = map[string]reliance{}
	g, alike := growth{1, 1}, true
	if f.basis == state.FromLastRun {
		g, alike = f.growth()
	}
	for _, p := range f.populations {
		var why string
		switch s := p.seen; {
		case s == nil:
			continue
		case !alike && reacts(p.Population):
			relied[p.Name] = onNothing
			why = "it may depend on the other populations, which were in other proportions in the last run"
		case f.basis == state.FromRehearsal && s.guessedShare(f.Simulation.Actions) > mostTimeChange:
			relied[p.Name], why = onCounts, "its speed depends on actions whose latency no mock gives"
		case !s.keepsSpeed(g, f.Past):
			relied[p.Name], why = onCounts, "the target's speed was measured under too different a load"
		case !s.steady:
			relied[p.Name], why = onCounts, "too few of its sessions were seen to tell how long they take"
		default:
			continue
		}
		notes = append(notes, fmt.Sprintf("Some figures of population.%s are not estimated: %s.", p.Name, why))
	}
	return relied, notes
}

// keepsSpeed reports whether the population's sessions will take about as long after the load has grown.
// At worst the target was at its limit, so that its latency goes up and down with the load.
func (s *sighting) keepsSpeed(g growth, past *PastRun) bool {
	if s.figures.Latency.Mean == nil || g == (growth{1, 1}) {
		return true
	}
	// waiting is the share of the clients' time that went to the target,
	// and saved is what a lower load could take from it.
	var waiting, saved float64
	for _, a := range s.figures.Action {
		if d := a.Latency; d.Mean != nil {
			perMs := float64(a.Count) / 1000 / s.busySeconds()
			waiting += perMs * *d.Mean
			saved += perMs * (*d.Mean - max(*d.Min, min(g.low, 1)**d.Mean))
		}
	}
	if saved > mostTimeChange {
		return false
	}
	inFlight := float64(s.summary.Count) * *s.summary.Latency.Mean / 1000 / past.Run.Elapsed.Seconds()
	hasRoom := inFlight*g.high <= mostInFlight || waiting*g.high <= mostWaiting
	return g.high <= nearGrowth || g.high <= farGrowth && hasRoom
}

// guessedShare is the share of the clients' time that the actions without a mocked latency may add.
func (s *sighting) guessedShare(actions []*program.Action) float64 {
	guessed := map[string]bool{}
	var sent float64
	for _, a := range actions {
		if a.Provider != nil && a.Mock.Latency == nil && !a.HeldOpen && !guessed[a.Name] {
			guessed[a.Name] = true
			sent += s.sent(a.Name)
		}
	}
	return sent * guessedSeconds / s.busySeconds()
}

// reacts reports whether what a population's clients do can depend on the target's answers.
func reacts(p *program.Population) bool {
	behaviors := []*program.Behavior{p.Client.OnStart, p.Client.OnStop}
	for _, m := range p.Mix {
		behaviors = append(behaviors, m.Behavior)
	}
	for _, b := range p.Client.Backgrounds {
		behaviors = append(behaviors, b.Do)
	}
	for i := 0; i < len(behaviors); i++ {
		if behaviors[i] == nil {
			continue
		}
		for _, step := range behaviors[i].Steps {
			if stepReacts(step) {
				return true
			}
			for _, item := range step.Do {
				if !slices.Contains(behaviors, item.Behavior) {
					behaviors = append(behaviors, item.Behavior)
				}
			}
		}
	}
	return p.Target != nil // its outcome is counted over all populations
}

// stepReacts leaves out the behaviors that the step calls.
func stepReacts(s *program.Step) bool {
	deciding := []*expr.Expr{s.Think}
	for _, b := range s.Branches {
		deciding = append(deciding, b.When, b.Percent)
	}
	for _, item := range s.Do {
		for _, a := range item.Actions {
			if a.OnMessage != nil {
				return true
			}
			deciding = append(deciding, a.When, a.Percent, a.ForEach)
		}
	}
	return s.Wait != nil || slices.ContainsFunc(deciding, func(x *expr.Expr) bool {
		return x != nil && x.Uses()&(expr.State|expr.Let|expr.Result|expr.Shared) != 0
	})
}
