package forecast

import (
	"fmt"
	"math"
	"slices"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// This file decides how much evidence (a past run or a rehearsal) is valid at the planned load, to within 25%.

const (
	// maxGrowthSkew is how much more one population may have grown than another, if they can depend on each other.
	maxGrowthSkew = 1.1
	// Up to nearGrowth times the measured load, an estimate is close enough even if the target was saturated.
	// Beyond farGrowth, a run says nothing about the target's speed.
	nearGrowth, farGrowth = 1.2, 4
	// In between, the target must have so few requests in flight that one worker would do, or the clients must spend
	// almost none of their time waiting for it.
	maxInFlight, maxWaitingShare = 0.75, 0.05
	// maxTimeChange is the share of the clients' time that may depend on a guess at the target's speed.
	maxTimeChange = 0.15
	// guessedSeconds is how long an action may really take, if no mock gives its latency.
	guessedSeconds = 0.1
)

// level returns a population's mean and peak planned load, in clients or in arrivals per second.
func (l *load) level() state.LoadLevel {
	end := min(l.end, maxTime)
	return state.LoadLevel{Mean: l.areaBy(end) / max(end.Seconds(), negligible), Peak: l.curve.Peak(l.end)}
}

// pastLevel returns a population's load in the last run, and the area under it.
func (f *forecaster) pastLevel(p *population) (level state.LoadLevel, area float64) {
	run, record := f.Past.Run, f.Past.Metrics.Sessions(p.Name)
	area = record.Wanted - record.Denied
	if p.Model == program.Open {
		area = float64(record.Started)
	}
	if planned, known := run.Forecast.Levels[p.Name]; known && ranToCompletion(run) && p.Target == nil {
		return planned, area
	}
	mean := area / run.Elapsed.Seconds()
	return state.LoadLevel{Mean: mean, Peak: mean}, area
}

// growth is the lowest and the highest of some ratios of planned load to measured load.
type growth struct{ low, high float64 }

func emptyGrowth() growth { return growth{math.Inf(1), 0} }

// with widens the range to include a ratio. It ignores an unknown one, such as 0/0.
func (g growth) with(ratio float64) growth {
	if math.IsNaN(ratio) {
		return g
	}
	return growth{min(g.low, ratio), max(g.high, ratio)}
}

func (g growth) uneven() bool { return g.high > g.low*maxGrowthSkew }

// loadChange says how the planned load of a group differs from that of its last runs.
type loadChange struct {
	// overall is the range over all populations, and even is set if they have all grown by about the same factor.
	overall growth
	even    bool
	// complete is set if every simulation has a last run, and those ran at the same time.
	complete bool
}

func measureChange(group []*forecaster) loadChange {
	means, peaks, areas := emptyGrowth(), emptyGrowth(), emptyGrowth()
	complete := true
	for _, f := range group {
		if f.Past == nil {
			complete = false
			continue
		}
		complete = complete && f.Past.Run.StartedAt.Sub(group[0].Past.Run.StartedAt).Abs() < minElapsed
		for _, p := range f.populations {
			past, area := f.pastLevel(p)
			planned := p.level()
			means, peaks = means.with(planned.Mean/past.Mean), peaks.with(planned.Peak/past.Peak)
			areas = areas.with(p.area().value / area)
		}
	}
	overall := growth{min(means.low, peaks.low), max(means.high, peaks.high)}
	return loadChange{overall, !means.uneven() && !peaks.uneven() && !areas.uneven(), complete}
}

// validity is how much of one population's evidence is valid at the planned load.
type validity int

const (
	validAll    validity = iota
	validCounts          // the attempts per session are valid, but not how long a session takes
	validNone
)

// validateEvidence returns the validity of each population's evidence, and a note on each that is not fully valid. f
// must have been created while all of the evidence still counted as valid.
func (f *forecaster) validateEvidence(change loadChange) (result map[string]validity, notes []string) {
	result = map[string]validity{}
	g, even := growth{1, 1}, true
	if f.basis == state.FromLastRun {
		g, even = change.overall, change.even
	}
	for _, p := range f.populations {
		var why string
		switch o := p.observed; {
		case o == nil:
			continue
		case p.queues.takes() && p.taker == nil && (!change.complete || !even):
			result[p.Name] = validNone
			why = "how it waits for its queues can be known only from a run with the same proportions"
		case !even && p.dependsOnOthers():
			result[p.Name] = validNone
			why = "it may depend on the other populations, which were in other proportions in the last run"
		case p.taker != nil && (p.Model == program.Closed || p.observedWaiting() > maxWaitingShare*o.busySeconds()):
			result[p.Name] = validCounts // the length of its sessions includes waits, so the queue model finds its speed
			continue
		case f.basis == state.FromRehearsal && o.guessedShare(f.Simulation.Actions) > maxTimeChange:
			result[p.Name], why = validCounts, "its speed depends on actions whose latency no mock gives"
		case !o.keepsSpeed(g, f.Past):
			result[p.Name], why = validCounts, "the target's speed was measured under too different a load"
		case !o.lengthKnown:
			result[p.Name], why = validCounts, "too few of its sessions were seen to tell how long they take"
		default:
			continue
		}
		notes = append(notes, fmt.Sprintf("Some figures of population.%s are not estimated: %s.", p.Name, why))
	}
	return result, notes
}

// keepsSpeed reports whether the population's sessions will take about as long after the load has changed.
// It assumes the worst case: a saturated target, whose latency rises and falls with the load.
func (o *observation) keepsSpeed(g growth, past *PastRun) bool {
	if o.figures.Latency.Mean == nil || g == (growth{1, 1}) {
		return true
	}
	// As shares of the clients' time: waiting is spent on the target, and saved is what a lower load could save.
	var waiting, saved float64
	for _, a := range o.figures.Action {
		if d := a.Latency; d.Mean != nil {
			perMs := float64(a.Count) / 1000 / o.busySeconds()
			waiting += perMs * *d.Mean
			saved += perMs * (*d.Mean - max(*d.Min, min(g.low, 1)**d.Mean))
		}
	}
	if saved > maxTimeChange {
		return false
	}
	hasSpareCapacity := o.inFlight(past)*g.high <= maxInFlight || waiting*g.high <= maxWaitingShare
	return g.high <= nearGrowth || g.high <= farGrowth && hasSpareCapacity
}

// inFlight returns the mean number of requests that the last run had in flight.
func (o *observation) inFlight(past *PastRun) float64 {
	if o.summary.Latency.Mean == nil {
		return 0
	}
	return float64(o.summary.Count) * *o.summary.Latency.Mean / 1000 / past.Run.Elapsed.Seconds()
}

// guessedShare returns the share of the clients' time that the actions without a mocked latency may add.
func (o *observation) guessedShare(actions []*program.Action) float64 {
	guessed := map[string]bool{}
	var sent float64
	for _, a := range actions {
		if a.Provider != nil && a.Mock.Latency == nil && !a.HeldOpen && !guessed[a.Name] {
			guessed[a.Name] = true
			sent += o.sent(a.Name)
		}
	}
	return sent * guessedSeconds / o.busySeconds()
}

// dependsOnOthers reports whether what a population's clients do can depend on other populations through the target.
func (p *population) dependsOnOthers() bool {
	// The choices of a taker that keeps nothing of the replies follow from its values.
	choosesByValue := p.taker != nil && p.queues.beforeTake.isKnown() && !p.keepsReplies()
	inSession := withCalled(sessionBehaviors(p.Population))
	for _, b := range behaviorsOf(p.Population) {
		mayChoose := choosesByValue && slices.Contains(inSession, b)
		if slices.ContainsFunc(b.Steps, waitsForTarget) || !mayChoose && slices.ContainsFunc(b.Steps, choosesByResponse) {
			return true
		}
	}
	return p.Target != nil // its outcome is counted over all populations
}

// keepsReplies reports whether a client's state can hold something of a reply, or of a shared client.
func (p *population) keepsReplies() bool {
	readsReply := func(update program.StateUpdate) bool { return update.Value.Uses()&(expr.Result|expr.Shared) != 0 }
	return slices.ContainsFunc(actionsIn(behaviorsOf(p.Population)), func(a *program.Action) bool {
		return slices.ContainsFunc(a.Set, readsReply)
	})
}

// putsByReply reports whether the replies may decide if an action puts a value.
func (p *population) putsByReply(a *program.Action) bool {
	return slices.ContainsFunc(a.AllPuts(), func(put program.Put) bool {
		uses := put.Value.Uses()
		return a.OnMessage != nil || uses&(expr.Result|expr.Shared) != 0 || uses&expr.State != 0 && p.keepsReplies()
	})
}

// waitsForTarget reports whether a step has a wait block or a stream.
func waitsForTarget(step *program.Step) bool {
	isStream := func(a *program.Action) bool { return a.OnMessage != nil }
	hasStream := func(entry program.DoEntry) bool { return slices.ContainsFunc(entry.Actions, isStream) }
	return step.Wait != nil || slices.ContainsFunc(step.Do, hasStream)
}

// choosesByResponse checks one step, without the behaviors that it calls.
func choosesByResponse(step *program.Step) bool {
	deciding := []*expr.Expr{step.Think}
	for _, b := range step.Branches {
		deciding = append(deciding, b.When, b.Percent)
	}
	for _, item := range step.Do {
		for _, a := range item.Actions {
			deciding = append(deciding, a.When, a.Percent, a.ForEach)
		}
	}
	return slices.ContainsFunc(deciding, func(x *expr.Expr) bool {
		return x != nil && x.Uses()&(expr.State|expr.Let|expr.Result|expr.Shared) != 0
	})
}

// behaviorsOf returns every behavior that a population's clients can run.
func behaviorsOf(p *program.Population) []*program.Behavior {
	return withCalled(append(sessionBehaviors(p), clientBehaviors(p.Client)...))
}

func sessionBehaviors(p *program.Population) (behaviors []*program.Behavior) {
	for _, m := range p.Mix {
		behaviors = append(behaviors, m.Behavior)
	}
	return behaviors
}

// clientBehaviors returns on_start, on_stop and those of the background blocks. Some may be nil.
func clientBehaviors(c *program.Client) []*program.Behavior {
	behaviors := []*program.Behavior{c.OnStart, c.OnStop}
	for _, b := range c.Backgrounds {
		behaviors = append(behaviors, b.Do)
	}
	return behaviors
}

// withCalled returns the behaviors that are not nil, and all that they call.
func withCalled(behaviors []*program.Behavior) (all []*program.Behavior) {
	for ; len(behaviors) > 0; behaviors = behaviors[1:] {
		if behaviors[0] == nil || slices.Contains(all, behaviors[0]) {
			continue
		}
		all = append(all, behaviors[0])
		for _, step := range behaviors[0].Steps {
			for _, item := range step.Do {
				behaviors = append(behaviors, item.Behavior)
			}
		}
	}
	return all
}
