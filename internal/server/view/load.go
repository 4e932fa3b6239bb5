package view

import (
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

const (
	unitClients, unitArrivals = "clients", "arrivals/s"
	// futurePoints is how many evenly spaced points a FutureLoad has.
	futurePoints = 200
	// A run without an end is drawn as far into the future as it has already run, and at least minFuture.
	minFuture = time.Minute
)

// loadPlan is the load that the latest apply asks of a run, shifted by the time that guardrails have paused its curves.
type loadPlan struct {
	run *state.Run
	sim *program.Simulation // may be nil
	// validFrom is when the last apply or hold took effect. Only the samples know what was wanted before then.
	validFrom time.Duration
	// now is where the timeline ends. hasFuture is set if the run will go on after that.
	now       time.Duration
	hasFuture bool
}

func newLoadPlan(run *state.Run, sim *program.Simulation, now time.Duration) *loadPlan {
	p := &loadPlan{run: run, sim: sim, now: now}
	for _, r := range run.Revisions {
		p.validFrom = max(p.validFrom, r.At+time.Second)
	}
	for _, b := range run.Breaches {
		if b.OnBreach == state.OnBreachHold && b.Until == 0 { // still holding
			p.validFrom = traffic.Never
		} else if b.OnBreach == state.OnBreachHold {
			p.validFrom = max(p.validFrom, b.Until+time.Second)
		}
	}
	return p
}

// end returns the latest time at which the load is due to stop, assuming no further hold.
func (p *loadPlan) end() time.Duration {
	if p.run.SearchStep != nil && p.run.SearchStep.Judged.Until > 0 {
		return p.run.SearchStep.Judged.Until
	} else if p.sim == nil || p.run.SearchStep != nil {
		return traffic.Never
	}
	end := p.sim.End
	if end != traffic.Never {
		end += p.run.Checkpoint.Held
	}
	if longest := p.sim.Limits.MaxDuration; longest > 0 {
		end = min(end, longest)
	}
	return end
}

// models says which models a population has had in the run.
func (p *loadPlan) models(name string) (open, closed bool) {
	declared := &p.run.Declared
	open, closed = slices.Contains(declared.Open, name), slices.Contains(declared.Closed, name)
	if !open && !closed { // the first release did not store them
		open = orZero(p.population(name)).Model == program.Open
		closed = !open
	}
	return open, closed
}

// population returns nil if the latest apply has no population of that name.
func (p *loadPlan) population(name string) *program.Population {
	for _, pop := range orZero(p.sim).Populations {
		if pop.Name == name {
			return pop
		}
	}
	return nil
}

// curve returns a population's planned load. It is nil if that has another model, or is decided at run time.
func (p *loadPlan) curve(name string, model program.Model) *traffic.Curve {
	pop := p.population(name)
	if pop == nil || pop.Model != model {
		return nil
	}
	_, zone := pop.Load.Repeats()
	if pop.Target != nil || pop.TotalSessions > 0 || p.run.SearchStep != nil || zone != nil && p.run.StartedAt.IsZero() {
		return nil
	}
	return pop.Load.StartingAt(p.run.StartedAt).Delay(p.run.Checkpoint.Held)
}

// load returns a population's size in each slot of the timeline.
func (p *loadPlan) load(name string, slots []slot) Load {
	open, closed := p.models(name)
	switch {
	case !open:
		return p.closedLoad(name, slots)
	case !closed:
		return p.openLoad(name, slots, func(pop metrics.PopulationPoint) int64 { return pop.Started })
	}
	latest := p.closedLoad(name, slots)
	other := p.openLoad(name, slots, func(pop metrics.PopulationPoint) int64 { return pop.Open.Started })
	if orZero(p.population(name)).Model == program.Open {
		latest, other = other, latest
	}
	latest.OtherModel = &other
	return latest
}

// populationColumn returns a figure of a population for each slot.
func populationColumn(name string, slots []slot, figure func(slot, metrics.PopulationPoint) float64) Column {
	return newColumn(slots, func(s slot) float64 { return figure(s, orZero(s.Populations[name])) })
}

func (s slot) meanClients(clientSeconds int64) float64 {
	return roundFigure(float64(clientSeconds) / float64((s.to-s.from)/time.Second))
}

func newLoad(unit, name string, slots []slot) Load {
	clients := func(s slot, pop metrics.PopulationPoint) float64 { return s.meanClients(pop.Active) }
	return Load{Unit: unit, Clients: populationColumn(name, slots, clients)}
}

// closedLoad takes Wanted from the samples, which reflect every apply, hold and target. In gaps it takes the curve.
func (p *loadPlan) closedLoad(name string, slots []slot) Load {
	l := newLoad(unitClients, name, slots)
	l.Actual = populationColumn(name, slots, func(s slot, pop metrics.PopulationPoint) float64 {
		return s.meanClients(pop.Active - pop.Open.Active)
	})
	l.Wanted = populationColumn(name, slots, func(s slot, pop metrics.PopulationPoint) float64 {
		return s.meanClients(pop.Desired - pop.Open.Desired)
	})
	p.followCurve(&l, p.curve(name, program.Closed), slots, p.inGap)
	return l
}

// openLoad takes Wanted from the curve since the last apply or hold, and before that from the samples.
func (p *loadPlan) openLoad(name string, slots []slot, started func(metrics.PopulationPoint) int64) Load {
	l := newLoad(unitArrivals, name, slots)
	l.Actual = populationColumn(name, slots, func(s slot, pop metrics.PopulationPoint) float64 {
		return s.rate(started(pop))
	})
	l.Wanted = populationColumn(name, slots, func(s slot, pop metrics.PopulationPoint) float64 {
		if pop.Open.Wanted > 0 {
			return roundFigure(pop.Open.Wanted / (s.to - s.from).Seconds())
		}
		return s.rate(started(pop) + pop.Dropped)
	})
	p.followCurve(&l, p.curve(name, program.Open), slots, func(slot) bool { return true })
	return l
}

// followCurve sets a load's future from its curve, if it has one, and Wanted in the slots that are selected.
func (p *loadPlan) followCurve(l *Load, curve *traffic.Curve, slots []slot, selected func(slot) bool) {
	if curve == nil {
		return
	}
	l.Ahead = p.future(curve)
	// A stop came during the last slot that wanted any load. The curve does not apply from that slot on.
	stopSlot := len(slots)
	if p.run.Stop != nil {
		for stopSlot--; stopSlot > 0 && (math.IsNaN(l.Wanted[stopSlot]) || l.Wanted[stopSlot] == 0); {
			stopSlot--
		}
	}
	for i, s := range slots {
		if i < stopSlot && s.from >= p.validFrom && selected(s) {
			area := curve.Integral(min(s.to, p.end())) - curve.Integral(min(s.from, p.end()))
			l.Wanted[i] = roundFigure(area / (s.to - s.from).Seconds())
		}
	}
}

func (p *loadPlan) inGap(s slot) bool {
	overlaps := func(g state.Gap) bool { return g.At < s.to && g.At+g.For > s.from }
	return s.point == nil || slices.ContainsFunc(p.run.Gaps, overlaps)
}

// future samples a curve evenly. If it has few points, both sides of each are sampled too, to catch short spikes.
func (p *loadPlan) future(curve *traffic.Curve) (load FutureLoad) {
	end := p.end()
	if end == traffic.Never {
		end = p.now + max(p.now, minFuture)
	}
	if !p.hasFuture || end <= p.now {
		return load
	}
	times := []time.Duration{end - time.Millisecond}
	for i := range time.Duration(futurePoints) {
		times = append(times, p.now+(end-p.now)/futurePoints*i)
	}
	if corners := curve.Points(); len(corners) <= futurePoints {
		for _, corner := range corners {
			times = append(times, corner.At-time.Millisecond, corner.At)
		}
	}
	for i := range times {
		times[i] = times[i].Truncate(time.Millisecond)
	}
	slices.Sort(times)
	for _, at := range slices.Compact(times) {
		if p.now <= at && at < end {
			load.AtS, load.Wanted = append(load.AtS, report.Seconds(at)), append(load.Wanted, roundFigure(curve.At(at)))
		}
	}
	return load
}
