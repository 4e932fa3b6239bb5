package view

import (
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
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

// curve returns a population's unit and its planned load. The curve is nil if the load is decided at run time.
func (p *loadPlan) curve(name string) (string, *traffic.Curve) {
	i := slices.IndexFunc(orZero(p.sim).Populations, func(pop *program.Population) bool { return pop.Name == name })
	if i < 0 {
		return unitClients, nil
	}
	pop, unit := p.sim.Populations[i], unitClients
	if pop.Model == program.Open {
		unit = unitArrivals
	}
	_, zone := pop.Load.Repeats()
	if pop.Target != nil || pop.TotalSessions > 0 || p.run.SearchStep != nil || zone != nil && p.run.StartedAt.IsZero() {
		return unit, nil
	}
	return unit, pop.Load.StartingAt(p.run.StartedAt).Delay(p.run.Checkpoint.Held)
}

// load returns a population's size in each slot of the timeline. Wanted normally comes from the samples, which reflect
// every apply, hold and target. It comes from the curve in gaps, and for arrivals, which are counted only later.
func (p *loadPlan) load(name string, slots []slot) Load {
	unit, curve := p.curve(name)
	meanClients := func(s slot, clientSeconds int64) float64 {
		return roundFigure(float64(clientSeconds) / float64((s.to-s.from)/time.Second))
	}
	l := Load{Unit: unit, Ahead: p.future(curve)}
	l.Clients = newColumn(slots, func(s slot) float64 { return meanClients(s, orZero(s.Populations[name]).Active) })
	l.Wanted = newColumn(slots, func(s slot) float64 { return meanClients(s, orZero(s.Populations[name]).Desired) })
	l.Actual = l.Clients
	if unit == unitArrivals {
		l.Actual = newColumn(slots, func(s slot) float64 { return s.rate(orZero(s.Populations[name]).Started) })
		l.Wanted = newColumn(slots, func(s slot) float64 {
			pop := orZero(s.Populations[name])
			return s.rate(pop.Started + pop.Dropped)
		})
	}
	// A stop came during the last slot that wanted any load. The curve does not apply from that slot on.
	stopSlot := len(slots)
	if p.run.Stop != nil {
		for stopSlot--; stopSlot > 0 && (math.IsNaN(l.Wanted[stopSlot]) || l.Wanted[stopSlot] == 0); {
			stopSlot--
		}
	}
	for i, s := range slots {
		if curve != nil && i < stopSlot && s.from >= p.validFrom && (unit == unitArrivals || p.inGap(s)) {
			area := curve.Integral(min(s.to, p.end())) - curve.Integral(min(s.from, p.end()))
			l.Wanted[i] = roundFigure(area / (s.to - s.from).Seconds())
		}
	}
	return l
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
	if curve == nil || !p.hasFuture || end <= p.now {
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
